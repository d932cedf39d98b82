//! What git needs in order to read inside a seal, where the user's home and the rest of the disk are absent.

use std::fs;
use std::path::{Path, PathBuf};

use crossdex_session::{Variables, Worktree};

use crate::files::top_of;
use crate::git::{Git, Settings};

/// Git follows no longer chain of borrowed object stores.
const DEEPEST_LENDER: usize = 5;
/// A submodule's name may have slashes, and it may have submodules.
const DEEPEST_MODULE: usize = 12;
/// They say who the user is, how files are read and where branches come from. None holds a secret, but
/// for a password in a URL. A `*` stands for any name.
const SHARED_SETTINGS: &str = "user.name user.email init.defaultbranch \
    core.repositoryformatversion core.bare core.worktree core.filemode core.symlinks core.ignorecase \
    core.precomposeunicode core.autocrlf core.eol core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.* \
    filter.lfs.clean filter.lfs.smudge filter.lfs.process filter.lfs.required lfs.repositoryformatversion \
    remote.*.url remote.*.fetch remote.*.promisor remote.*.partialclonefilter branch.*.remote branch.*.merge \
    submodule.active submodule.*.url submodule.*.active";

/// A workspace's repository, as a seal is to show it.
///
/// No file that an agent can write is believed, or it could have any repository shown to it.
#[derive(Default)]
pub struct GitView {
    /// The top of the user's checkout.
    pub checkout: Option<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Folders among those with nothing for this workspace: hooks, and the notes on other worktrees.
    pub hidden: Vec<PathBuf>,
    /// Git LFS writes here even as git only reads.
    pub scratch: Vec<PathBuf>,
    /// Each of the repository's config files, with the text that stands in for it.
    pub configs: Vec<(PathBuf, String)>,
    /// An index that does not miss the files which the seal leaves out, and its place.
    pub index: Option<(PathBuf, Vec<u8>)>,
    /// The text that stands in for the user's own config.
    pub users_config: String,
    /// The user's own list of ignored files.
    pub ignored: Option<String>,
}

impl GitView {
    /// That of a workspace, which may be in no repository.
    pub fn of(variables: &Variables, workspace: &Path, worktree: Option<&Worktree>) -> Self {
        let mut view = Self::default();
        let Ok(git) = Git::at(variables, Path::new("/"), None) else {
            return view;
        };
        view.users_config = shared_part(&git.settings) + "[safe]\ndirectory = *\n";
        view.ignored = git.settings.get("core.excludesfile").map(str::to_owned);
        let (git_dir, common_dir) = match (worktree, top_of(workspace)) {
            (Some(worktree), _) => {
                view.checkout = Some(worktree.repository.clone());
                view.readable.extend(
                    [worktree.root.clone()]
                        .into_iter()
                        .filter(|root| root != workspace),
                );
                view.readable.extend(unlinked(worktree.root.join(".git")));
                (worktree.git_dir.clone(), worktree.common_dir.clone())
            }
            (None, Some(top)) => {
                view.checkout = Some(top.to_owned());
                view.readable.extend(unlinked(top.join(".git")));
                match git_folders_of(top, workspace) {
                    Some(folders) => folders,
                    None => return view,
                }
            }
            (None, None) => return view,
        };
        if let (None, Some(top)) = (worktree, &view.checkout) {
            view.index = index_for_a_part(variables, top, &git_dir, workspace);
        }
        view.readable.extend([common_dir.clone(), git_dir.clone()]);
        view.hidden.extend(unlinked(common_dir.join("worktrees")));
        view.add_own_files(&git, &common_dir);
        if git_dir != common_dir {
            view.hidden.extend(unlinked(common_dir.join("modules")));
            view.add_own_files(&git, &git_dir);
        }
        view.add_modules(&git, &git_dir.join("modules"), DEEPEST_MODULE);
        view.add_lenders(workspace, &common_dir);
        view
    }

    fn add_own_files(&mut self, git: &Git, git_dir: &Path) {
        self.hidden.extend(unlinked(git_dir.join("hooks")));
        self.scratch.extend(unlinked(git_dir.join("lfs")));
        for file in ["config", "config.worktree"] {
            if let Some(file) = unlinked(git_dir.join(file)).filter(|file| file.is_file()) {
                let question = ["config", "--list", "--show-scope", "-z", "--file"].map(Path::new);
                let listed = git.feed(&[&question[..], &[&file]].concat(), b"");
                let settings = Settings::read(&listed.unwrap_or_default());
                self.configs.push((file, shared_part(&settings)));
            }
        }
    }

    fn add_modules(&mut self, git: &Git, folder: &Path, depth: usize) {
        if depth == 0 || unlinked(folder.to_owned()).is_none() {
            return;
        }
        for module in fs::read_dir(folder).into_iter().flatten().flatten() {
            let module = module.path();
            if unlinked(module.clone()).is_some() && module.join("HEAD").is_file() {
                self.add_own_files(git, &module);
                self.add_modules(git, &module.join("modules"), depth - 1);
            } else {
                self.add_modules(git, &module, depth - 1);
            }
        }
    }

    /// Adds the object stores that the repository borrows from.
    fn add_lenders(&mut self, workspace: &Path, common_dir: &Path) {
        let mut stores = vec![common_dir.join("objects")];
        for _ in 0..DEEPEST_LENDER {
            stores = stores
                .iter()
                .filter(|store| !store.starts_with(workspace))
                .flat_map(|store| lenders_of(store))
                .collect();
            self.readable.extend(stores.iter().cloned());
        }
    }
}

/// A copy of the index in which the files outside the workspace are marked as not checked out.
fn index_for_a_part(
    variables: &Variables,
    top: &Path,
    git_dir: &Path,
    workspace: &Path,
) -> Option<(PathBuf, Vec<u8>)> {
    let part = workspace
        .strip_prefix(top)
        .ok()
        .filter(|_| workspace != top)?
        .join("");
    let index = unlinked(git_dir.join("index"))?;
    let scratch = tempfile::tempdir().ok()?;
    let copy = scratch.path().join("index");
    fs::copy(&index, &copy).ok()?;
    let git = Git::at(variables, top, Some(git_dir)).ok()?.on_index(&copy);
    let all = git.feed(&["ls-files", "-z"], b"").ok()?;
    let names = all.split_inclusive(|byte| *byte == 0);
    let outside: Vec<_> = names
        .filter(|name| !name.starts_with(part.as_os_str().as_encoded_bytes()))
        .collect();
    let marking = [
        "update-index",
        "--no-split-index",
        "--skip-worktree",
        "-z",
        "--stdin",
    ];
    git.feed(&marking, &outside.concat()).ok()?;
    Some((index, fs::read(copy).ok()?))
}

/// The path, if something other than a link is there.
fn unlinked(path: PathBuf) -> Option<PathBuf> {
    path.symlink_metadata()
        .is_ok_and(|found| !found.is_symlink())
        .then_some(path)
}

/// A checkout's own git folder, and the one that all checkouts of its repository share.
fn git_folders_of(top: &Path, workspace: &Path) -> Option<(PathBuf, PathBuf)> {
    let dot_git = unlinked(top.join(".git"))?;
    let Some(git_dir) = path_in(&dot_git, "gitdir: ") else {
        return Some((dot_git.clone(), dot_git));
    };
    let of_a_worktree = path_in(&git_dir.join("gitdir"), "").is_some_and(|file| file == dot_git);
    let of_a_submodule =
        path_in(&git_dir.join("config"), "worktree = ").is_some_and(|folder| folder == top);
    if git_dir.starts_with(workspace) || (top == workspace && !of_a_worktree && !of_a_submodule) {
        return None;
    }
    let common_dir = path_in(&git_dir.join("commondir"), "").unwrap_or(git_dir.clone());
    Some((git_dir, common_dir))
}

/// The path that one of git's files names, after this word.
fn path_in(file: &Path, word: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    let path = text
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(word))?;
    file.with_file_name(path.trim_end()).canonicalize().ok()
}

fn lenders_of(store: &Path) -> Vec<PathBuf> {
    let listed = fs::read_to_string(store.join("info/alternates")).unwrap_or_default();
    let lines = listed.lines().filter(|line| !line.is_empty());
    lines
        .filter_map(|line| store.join(line).canonicalize().ok())
        .collect()
}

/// The text of a config file with those of the settings that a seal may have.
fn shared_part(settings: &Settings) -> String {
    let quoted = |text: &str| {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
        format!("\"{}\"", escaped.replace('\n', " "))
    };
    let mut text = String::new();
    for (key, value) in settings.all() {
        let is_it = |shared: &str| match shared.split_once('*') {
            Some((start, end)) => key.starts_with(start) && key.ends_with(end),
            None => key == shared,
        };
        let Some((section, name)) = key.rsplit_once('.') else {
            continue;
        };
        if SHARED_SETTINGS.split_whitespace().any(is_it) {
            let section = match section.split_once('.') {
                Some((section, inner)) => format!("{section} {}", quoted(inner)),
                None => section.to_owned(),
            };
            text += &format!("[{section}]\n{name} = {}\n", quoted(value));
        }
    }
    text
}
