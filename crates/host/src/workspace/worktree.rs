//! Making and removing a session's git worktree. All of it blocks.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crossdex_session::{Error, Result, Variables, Worktree};
use serde::Deserialize;

use super::changes::{self, Files};
use super::git::{Git, unavailable};

pub(crate) const PROJECT_FILE: &str = ".crossdex.toml";
/// They are listed in the session's record.
const MOST_COPIED: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProjectFile {
    worktree: Preparation,
}

/// What a project wants done in each new worktree.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preparation {
    copy: Vec<String>,
    pub setup: Option<String>,
}

/// A worktree that is about to be made.
pub(crate) struct WorktreeOrder {
    pub environment: Variables,
    /// In the checkout that it is made from.
    pub folder: PathBuf,
    /// That checkout, if it is a session's worktree.
    pub parent: Option<Worktree>,
    pub base: Option<String>,
    /// The first that is free is taken.
    pub branches: [String; 2],
    /// It gets the checkout's uncommitted changes too.
    pub takes_changes: bool,
}

pub(crate) struct MadeWorktree {
    pub worktree: Worktree,
    /// The same place in it as the order's folder has in its checkout.
    pub workspace: PathBuf,
    pub setup: Option<String>,
    /// The tree that its files are to be brought to.
    pub changes: Option<String>,
    pub warnings: Vec<String>,
}

pub(crate) fn open(environment: &Variables, worktree: &Worktree) -> Result<Git> {
    if !worktree.common_dir.is_dir() {
        return Err(Error::Conflict(format!(
            "its repository is no longer at {}; move that back. Its files are in {}",
            worktree.repository.display(),
            worktree.root.display()
        )));
    }
    Git::at(environment, &worktree.root, Some(&worktree.git_dir))
}

/// At the top of the checkout that this folder is in.
pub(crate) fn checkout_of(environment: &Variables, folder: &Path) -> Result<Git> {
    let git = Git::at(environment, folder, None)?;
    let top = git.path(&["--show-toplevel"]).map_err(|error| {
        Error::Invalid(format!(
            "{} is not in a git checkout ({error})",
            folder.display()
        ))
    })?;
    Ok(git.with_folder(top))
}

/// Beside a workspace of the host's, it says which worktree that holds.
fn note_of(workspace: &Path) -> PathBuf {
    workspace.with_extension("worktree")
}

pub(crate) fn noted_in(workspace: &Path) -> Option<Worktree> {
    serde_json::from_slice(&fs::read(note_of(workspace)).ok()?).ok()
}

fn note(workspace: &Path, worktree: &Worktree) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(workspace).map_err(unavailable)?;
    serde_json::to_writer(&mut file, worktree).map_err(unavailable)?;
    file.persist(note_of(workspace))
        .map(drop)
        .map_err(unavailable)
}

impl WorktreeOrder {
    /// Inside `managed`, an empty workspace of the host's.
    pub fn make(self, managed: &Path) -> Result<MadeWorktree> {
        let source = match &self.parent {
            Some(parent) => open(&self.environment, parent)?,
            None => checkout_of(&self.environment, &self.folder)?,
        };
        let (mut worktree, start) = self.plan(&source, managed)?;
        let preparation = preparation_of(&worktree.repository)?;
        let mut warnings = Vec::new();
        let changes = if self.takes_changes {
            let files = Files::of(
                &source,
                self.parent.as_ref().map_or(&[], |parent| &parent.copied),
            )?;
            warnings.extend(files.warning());
            Some(files.tree)
        } else {
            warnings.extend(left_behind(&source)?);
            None
        };

        note(managed, &worktree)?;
        source.line(&[
            "worktree",
            "add",
            "--quiet",
            "--no-checkout",
            "-b",
            &worktree.branch,
            &worktree.root.to_string_lossy(),
            &start,
        ])?;
        worktree.git_dir = source.elsewhere(&worktree.root)?.path(&["--git-dir"])?;
        let git = open(&self.environment, &worktree)?;
        git.line(&["reset", "--quiet", "--hard"])?;
        worktree.copied = copy_ignored(&source, &worktree.root, &preparation.copy)?;
        note(managed, &worktree)?;
        if preparation.setup.is_none() && !changes::submodules(&git)?.is_empty() {
            warnings.push(format!("the worktree's submodules are empty; to fill them, put setup = \"git submodule update --init\" under [worktree] in {PROJECT_FILE}"));
        }

        let inner = self
            .folder
            .strip_prefix(&source.folder)
            .unwrap_or(Path::new(""));
        let workspace = folder_in(&worktree.root, inner)?;
        Ok(MadeWorktree {
            worktree,
            workspace,
            setup: preparation.setup,
            changes,
            warnings,
        })
    }

    /// With the commit to check out.
    fn plan(&self, source: &Git, managed: &Path) -> Result<(Worktree, String)> {
        let start = source
            .commit_of(self.base.as_deref().unwrap_or("HEAD"))?
            .ok_or_else(|| match &self.base {
                Some(base) => Error::Invalid(format!(
                    "the repository has no branch, tag or commit `{base:.100}`"
                )),
                None => Error::Invalid(
                    "the repository has no commit yet; make one, or leave out --worktree"
                        .to_owned(),
                ),
            })?;
        let target = match &self.base {
            Some(base) if source.tip_of(base)?.is_some() => Some(base.clone()),
            _ => source
                .ask(&["symbolic-ref", "--quiet", "HEAD"])?
                .and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())),
        };
        let is_free = |branch: &str| {
            Result::Ok(
                source
                    .ask(&["check-ref-format", "--branch", branch])?
                    .is_some()
                    && source.tip_of(branch)?.is_none(),
            )
        };
        let [short, long] = &self.branches;
        let branch = if is_free(short)? { short } else { long }.clone();
        let (repository, base, target) = match self.parent.clone() {
            Some(parent) => (parent.repository, parent.base, parent.target),
            None => (source.folder.clone(), start.clone(), target),
        };
        let root = managed.join(repository.file_name().unwrap_or("work".as_ref()));
        let common_dir = source.path(&["--git-common-dir"])?;
        Ok((
            Worktree {
                repository,
                common_dir,
                git_dir: PathBuf::new(),
                root,
                branch,
                base,
                target,
                copied: Vec::new(),
            },
            start,
        ))
    }
}

fn preparation_of(repository: &Path) -> Result<Preparation> {
    let file = repository.join(PROJECT_FILE);
    let invalid =
        |reason: &dyn std::fmt::Display| Error::Invalid(format!("{}: {reason}", file.display()));
    match fs::read_to_string(&file) {
        Ok(text) => Ok(toml::from_str::<ProjectFile>(&text)
            .map_err(|error| invalid(&error.message()))?
            .worktree),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Preparation::default()),
        Err(error) => Err(invalid(&error)),
    }
}

fn left_behind(source: &Git) -> Result<Option<String>> {
    let changed = changes::uncommitted(source)?;
    let warning = || {
        format!(
            "uncommitted changes in {} are not in the worktree: {:.300}",
            source.folder.display(),
            changed.join(", ")
        )
    };
    Ok((!changed.is_empty()).then(warning))
}

/// Makes it, unless a link on the way leads out of `root`.
fn folder_in(root: &Path, inner: &Path) -> Result<PathBuf> {
    let make = || {
        cap_std::fs::Dir::open_ambient_dir(root, cap_std::ambient_authority())?
            .create_dir_all(Path::new(".").join(inner))
    };
    make()
        .and_then(|()| root.join(inner).canonicalize())
        .map_err(|error| {
            Error::Invalid(format!(
                "cannot make {} in the worktree: {error}",
                inner.display()
            ))
        })
}

fn copy_ignored(source: &Git, root: &Path, patterns: &[String]) -> Result<Vec<String>> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let listing = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--",
    ];
    let mut files = source.list(
        &listing
            .into_iter()
            .chain(patterns.iter().map(|pattern| pattern.trim()))
            .collect::<Vec<_>>(),
    )?;
    files.retain(|file| !file.ends_with('/') && root.join(file).symlink_metadata().is_err());
    if files.len() > MOST_COPIED {
        return Err(Error::Invalid(format!(
            "`copy` in {PROJECT_FILE} names over {MOST_COPIED} files; have `setup` make them"
        )));
    }
    for file in &files {
        folder_in(root, Path::new(file).parent().unwrap_or(Path::new("")))?;
        let from = source.folder.join(file);
        let to = root.join(file);
        // A link is not followed, since an agent could have aimed it at anything.
        let copied = match fs::read_link(&from) {
            Ok(target) => std::os::unix::fs::symlink(from.with_file_name(target), to),
            Err(_) => fs::copy(from, to).map(drop),
        };
        copied.map_err(|error| {
            Error::Unavailable(format!("cannot copy {file} into the worktree: {error}"))
        })?;
    }
    Ok(files)
}

/// Gives a fresh worktree the files of this tree, as uncommitted changes.
pub(crate) fn bring_to(git: &Git, tree: &str) -> Result<()> {
    git.line(&["read-tree", "--reset", "-u", tree])?;
    git.line(&["read-tree", "--reset", "HEAD"]).map(drop)
}

/// For a workspace of the host's whose files have been deleted. The repository may be gone too.
pub(crate) fn forget(environment: &Variables, managed: &Path) {
    let Some(worktree) = noted_in(managed) else {
        return;
    };
    if let Ok(git) = Git::at(environment, &worktree.common_dir, None) {
        let git = git.with("GIT_DIR", &worktree.common_dir);
        let _ = git.ask(&[
            "worktree",
            "remove",
            "--force",
            "--force",
            &worktree.root.to_string_lossy(),
        ]);
        let _ = git.ask(&["branch", "--delete", "--force", &worktree.branch]);
    }
    let _ = fs::remove_file(note_of(managed));
}
