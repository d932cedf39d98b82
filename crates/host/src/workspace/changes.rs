//! What a checkout holds just now, as a git tree, and how that differs from where its session began.
//!
//! `git add` is not used: it would run git inside any repository that an agent has made, with that
//! one's config.

use std::fs::{self, File};

use crossdex_session::{Diff, FileDiff, Result, Worktree};
use tempfile::TempDir;

use super::git::{Git, entries, unavailable};

const LONGEST_DIFF: u64 = 8 << 20;
const HEADING: &str = "diff --git ";

/// The files of a checkout. Reading them changes neither its index nor its branch.
pub(crate) struct Files {
    pub tree: String,
    /// Repositories inside it whose work no tree can hold: new ones, and submodules that have changed.
    pub apart: Vec<String>,
}

/// A git whose new objects vanish with the folder, for work that only looks.
pub(crate) fn leaving_no_trace(git: &Git) -> Result<(Git, TempDir)> {
    let objects = git.path(&["--git-path", "objects"])?;
    let scratch = TempDir::new().map_err(unavailable)?;
    fs::create_dir(scratch.path().join("info")).map_err(unavailable)?;
    fs::write(
        scratch.path().join("info/alternates"),
        objects.as_os_str().as_encoded_bytes(),
    )
    .map_err(unavailable)?;
    Ok((
        git.clone().with("GIT_OBJECT_DIRECTORY", scratch.path()),
        scratch,
    ))
}

impl Files {
    /// `git` is at the top of the checkout. Files in `left_out` count only if they are tracked.
    pub fn of(git: &Git, left_out: &[String]) -> Result<Self> {
        let scratch = TempDir::new().map_err(unavailable)?;
        let index = git.path(&["--git-path", "index"])?;
        let copy = scratch.path().join("index");
        if let Ok(written) = index.metadata().and_then(|index| index.modified()) {
            // Git compares a file by its content if it is as new as the index.
            fs::copy(&index, &copy)
                .and_then(|_| {
                    File::options()
                        .write(true)
                        .open(&copy)?
                        .set_modified(written)
                })
                .map_err(unavailable)?;
        }
        let git = git.clone().with("GIT_INDEX_FILE", &copy);
        let deleted = git.feed(&["ls-files", "-z", "--deleted"], b"")?;
        git.feed(
            &["update-index", "--force-remove", "-z", "--stdin"],
            &deleted,
        )?;

        let mut apart = changed_submodules(&git)?;
        let mut changed = git.feed(&["ls-files", "-z", "--modified"], b"")?;
        let new = git.feed(&["ls-files", "-z", "--others", "--exclude-standard"], b"")?;
        for path in new.split_inclusive(|byte| *byte == 0) {
            match entries(path).concat() {
                name if name.ends_with('/') => apart.push(name),
                name if left_out.contains(&name) => {}
                _ => changed.extend(path),
            }
        }
        git.feed(
            &[
                "update-index",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
            ],
            &changed,
        )?;
        Ok(Self {
            tree: git.line(&["write-tree"])?,
            apart,
        })
    }

    /// What the user must be told of it, if anything.
    pub fn warning(&self) -> Option<String> {
        let names = self.apart.join(", ");
        (!self.apart.is_empty()).then(|| format!("these are repositories of their own, whose changes are not carried along: {names:.500}"))
    }
}

pub(crate) fn submodules(git: &Git) -> Result<Vec<String>> {
    let submodule = |entry: &String| {
        Some(
            entry
                .strip_prefix("160000 ")?
                .split_once('\t')?
                .1
                .to_owned(),
        )
    };
    Ok(git
        .list(&["ls-files", "-z", "--stage"])?
        .iter()
        .filter_map(submodule)
        .collect())
}

fn changed_submodules(git: &Git) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    for path in submodules(git)? {
        let folder = git.folder.join(&path);
        if folder.is_symlink()
            || fs::read_dir(&folder).is_ok_and(|mut inside| inside.next().is_none())
        {
            continue;
        }
        if !folder.join(".git").exists() || !is_published(&git.elsewhere(&folder)?)? {
            changed.push(path);
        }
    }
    Ok(changed)
}

/// Whether all that a submodule holds is at its remote too.
fn is_published(git: &Git) -> Result<bool> {
    let (git, _scratch) = leaving_no_trace(git)?;
    let files = Files::of(&git, &[])?;
    let has_own_commits = !git
        .line(&[
            "rev-list",
            "--max-count=1",
            "HEAD",
            "--not",
            "--remotes",
            "--tags",
        ])?
        .is_empty();
    Ok(!has_own_commits && files.apart.is_empty() && files.tree == git.tree_of("HEAD")?)
}

/// The last commit that the worktree shares with its target, unless it began later than that.
pub(crate) fn starting_point(git: &Git, worktree: &Worktree) -> Result<String> {
    let Some(target) = worktree
        .target
        .as_deref()
        .map(|branch| git.tip_of(branch))
        .transpose()?
        .flatten()
    else {
        return Ok(worktree.base.clone());
    };
    let merging = git.commit_of("MERGE_HEAD")?;
    match git.ask(&[
        "merge-base",
        &target,
        "HEAD",
        merging.as_deref().unwrap_or("HEAD"),
    ])? {
        Some(shared) if git.is_ancestor(&worktree.base, &shared)? => Ok(shared),
        _ => Ok(worktree.base.clone()),
    }
}

/// Without a commit to start from, every file is new.
pub(crate) fn diff(git: &Git, start: Option<&str>, left_out: &[String]) -> Result<Diff> {
    let (git, _scratch) = leaving_no_trace(git)?;
    let files = Files::of(&git, left_out)?;
    let start = start.map_or_else(|| git.line(&["mktree"]), |commit| Ok(commit.to_owned()))?;
    let between = |options: &[&'static str]| {
        [
            &[
                "diff-tree",
                "-r",
                "--no-renames",
                "--no-ext-diff",
                "--no-textconv",
            ],
            options,
            &[&start, &files.tree],
        ]
        .concat()
    };
    let counts = git.list(&between(&["--numstat", "-z"]))?;
    let text = git.start_of(&between(&["--patch"]), LONGEST_DIFF)?;
    let mut patches = by_file(&String::from_utf8_lossy(&text));
    let mut warnings = Vec::from_iter(files.warning());
    if text.len() as u64 == LONGEST_DIFF {
        patches.pop();
        warnings.push(format!(
            "the diff is over {} MiB, so {} files are only listed",
            LONGEST_DIFF >> 20,
            counts.len().saturating_sub(patches.len())
        ));
    }
    let mut patches = patches.into_iter();
    let file = |entry: &String| {
        let mut cells = entry.splitn(3, '\t');
        let mut count = || {
            cells
                .next()
                .and_then(|count| count.parse().ok())
                .unwrap_or(0)
        };
        let added = count();
        let removed = count();
        FileDiff {
            added,
            removed,
            path: cells.next().unwrap_or_default().to_owned(),
            patch: patches.next().unwrap_or_default(),
        }
    };
    Ok(Diff {
        files: counts.iter().map(file).collect(),
        warnings,
        tree: files.tree,
    })
}

pub(crate) fn ignored_warning(git: &Git, copied: &[String]) -> Result<Option<String>> {
    let mut ignored = git.list(&[
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
        "--no-empty-directory",
    ])?;
    ignored.retain(|path| !copied.contains(path));
    Ok((!ignored.is_empty()).then(|| {
        format!(
            "git ignores these, so they are not merged and are deleted with the session: {:.500}",
            ignored.join(", ")
        )
    }))
}

fn by_file(text: &str) -> Vec<String> {
    let mut patches: Vec<String> = Vec::new();
    for line in text.split_inclusive('\n') {
        match patches.last_mut() {
            // A file that became a link has its heading twice.
            Some(patch) if !line.starts_with(HEADING) || patch.starts_with(line) => {
                patch.push_str(line)
            }
            _ => patches.push(line.to_owned()),
        }
    }
    patches
}

/// The changed and new files of a user's checkout, submodules aside.
pub(crate) fn uncommitted(git: &Git) -> Result<Vec<String>> {
    let listed = git.list(&[
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules=all",
    ])?;
    Ok(listed
        .iter()
        .filter_map(|entry| entry.get(3..))
        .map(str::to_owned)
        .collect())
}
