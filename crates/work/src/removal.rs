//! Removing a session's work: whether that would lose any, keeping it for a while, and looking afterwards.

use std::fs;
use std::path::Path;

use crossdex_session::{Error, Removed, Result, Variables, Worktree};

use crate::branch::BRANCH_PREFIX;
use crate::chain::Chain;
use crate::files::{Moment, Repository, delete_folder, is_registered};
use crate::git::{Git, room_in};
use crate::keeping::{keep, keep_repository};
use crate::landing::{Landing, changed_copies, commits_beyond, target_of};
use crate::messages::{HOLDS, Message};
use crate::names::{self, Name};
use crate::work::{Open, Work, notes_on};

/// On a full disk, untracked files over this size make way for saving the rest.
const LARGE: u64 = 1 << 20;

/// All that a worktree holds, in one commit.
#[derive(Default)]
struct Whole {
    commit: Option<String>,
    /// The branch's commit, if it is not merged and the worktree has left it. It is a parent of the other.
    elsewhere: Option<String>,
    /// What that commit cannot hold.
    troubles: Vec<String>,
    /// The same without advice, for when that comes too late.
    losses: Vec<String>,
    /// The repositories inside it that have work of their own.
    inner: Vec<Name>,
}

impl Work {
    /// Says what removing the worktree would lose, if anything.
    pub fn unmerged_work(&self) -> Result<Option<String>> {
        let Some(worktree) = &self.session.worktree else {
            return Ok(None);
        };
        let changes = self
            .session
            .job
            .as_ref()
            .and_then(|job| job.changes.as_ref());
        if changes.is_some_and(|changes| changes.files == 0 && !changes.conflicts.is_empty()) {
            return Ok(Some(
                "work that a conflict has kept out of its target".to_owned(),
            ));
        }
        let (git, whole) = if worktree.root.is_dir() {
            let mut open = self.open()?;
            let whole = open.whole(worktree)?;
            (open.git, whole)
        } else {
            let git = at_repository(&self.variables, worktree)?;
            let whole = Whole {
                commit: git.tip_of(&worktree.branch)?,
                ..Whole::default()
            };
            (git, whole)
        };
        if !whole.inner.is_empty() {
            let inner = names::listed(&whole.inner);
            return Ok(Some(format!(
                "work that is not merged, in repositories inside it: {inner}"
            )));
        }
        if !whole.troubles.is_empty() {
            return Ok(Some(format!(
                "work that is not merged ({})",
                whole.troubles.join("; ")
            )));
        }
        match whole.commit {
            Some(commit) if whole.elsewhere.is_some() || !is_merged(&git, worktree, &commit)? => {
                Ok(Some("work that is not merged".to_owned()))
            }
            _ => Ok(None),
        }
    }

    /// Deletes the worktree and its branch, and looks that they are gone. With `force` the work is kept under a ref.
    pub fn remove_worktree(&self, force: bool) -> Result<Removed> {
        let worktree = self.worktree()?;
        let mut warnings = Vec::new();
        let mut commit = None;
        if worktree.root.is_dir() {
            let saved = self.last_look(worktree, force).or_else(|error| {
                if !force {
                    return Err(error);
                }
                warnings.extend(self.make_room(worktree));
                self.last_look(worktree, force)
            });
            match saved {
                Ok(whole) => {
                    commit = whole.commit;
                    warnings.extend(whole.troubles);
                }
                Err(error) if force => warnings.push(format!(
                    "what changed since the last checkpoint could not be kept: {error}"
                )),
                Err(error) => return Err(error),
            }
        }
        delete_folder(&worktree.root).map_err(|error| {
            Error::Conflict(format!(
                "cannot delete {}, so the session stays: {error}",
                worktree.root.display()
            ))
        })?;
        let mut removed = forget(&self.variables, &self.records, worktree, commit, force)?;
        removed.warnings.splice(..0, warnings);
        Ok(removed)
    }

    /// The worktree as one commit, and the words for what goes with its folder.
    fn last_look(&self, worktree: &Worktree, force: bool) -> Result<Whole> {
        let mut open = self.open()?;
        let mut whole = open.whole(worktree)?;
        if !force && (!whole.troubles.is_empty() || !whole.inner.is_empty()) {
            return Err(Error::Conflict(
                "it has new work that is not merged".to_owned(),
            ));
        }
        whole.troubles = whole
            .losses
            .iter()
            .map(|loss| format!("deleted for good: {loss}"))
            .collect();
        for name in &whole.inner {
            let shown = names::shown(name);
            whole.troubles.push(match keep_repository(&open, name) {
                Ok(commit) => format!("the work in {shown} is kept too, as the commit {commit}"),
                Err(error) => format!("deleted for good: the work in {shown} ({error})"),
            });
        }
        let ignored = open.files.ignored()?;
        if !ignored.is_empty() {
            whole.troubles.push(format!(
                "these were ignored by git, and are deleted: {}",
                names::listed(ignored)
            ));
        }
        if let Some(tip) = &whole.elsewhere {
            whole.troubles.push(format!(
                "the worktree had left its branch, whose last commit {tip} is kept too"
            ));
        }
        whole.troubles.splice(..0, open.warnings);
        Ok(whole)
    }

    /// Deletes the ignored files and the large new ones, and names them.
    fn make_room(&self, worktree: &Worktree) -> Option<String> {
        let checkout = self.checkout().ok()?;
        if room_in(&worktree.root).min(room_in(&worktree.common_dir)) > 64 * LARGE {
            return None;
        }
        let mut deleted = checkout.ignored(".").ok()?;
        for name in &deleted {
            let path = worktree
                .root
                .join(name)
                .components()
                .collect::<std::path::PathBuf>();
            let _ = fs::remove_file(&path).or_else(|_| delete_folder(&path));
        }
        let others = checkout.git.names(&["ls-files", "-z", "--others"]);
        let mut large = others.unwrap_or_default();
        large.retain(|name| {
            let path = worktree.root.join(name);
            path.symlink_metadata().is_ok_and(|file| file.len() > LARGE)
                && fs::remove_file(path).is_ok()
        });
        deleted.splice(..0, large);
        (!deleted.is_empty()).then(|| {
            format!(
                "the disk had no room to keep these: {}",
                names::listed(deleted)
            )
        })
    }

    /// Frees the session's checkpoints and notes. Its folder or its repository may be gone.
    pub fn forget_checkpoints(&self) -> Result<()> {
        let _ = delete_folder(&self.folder());
        let git = match &self.session.worktree {
            Some(worktree) => at_repository(&self.variables, worktree),
            None => self.checkout().map(|checkout| checkout.git),
        };
        match git {
            Ok(git) => Chain::of(&git, self.session.session_id).delete(),
            Err(_) => Ok(()),
        }
    }
}

impl Open<'_> {
    fn whole(&mut self, worktree: &Worktree) -> Result<Whole> {
        let mut snapshot = self.files.look(Moment::BetweenTurns)?;
        let tip = self.git.tip_of(&worktree.branch)?;
        let target = target_of(&self.git, worktree)?;
        let mut inner = self.unpublished_submodules(worktree, &target)?;
        inner.extend(snapshot.take_repositories());
        let mut troubles = snapshot.troubles();
        let mut losses = Vec::from_iter(snapshot.facts().map(|(_, fact)| fact));
        let copies = changed_copies(worktree);
        troubles.extend(copies.clone());
        losses.extend(copies);
        let mut elsewhere = None;
        let commit = match self.head_on_branch(worktree)? {
            Ok(head) => self.commit_aside(&head, &snapshot.tree)?,
            Err(_) => {
                let head = self.files.checkout.head()?.map(|head| head.commit);
                let parents = Vec::from_iter(head.iter().chain(&tip).map(String::as_str));
                let message = Message::saved(&self.work.session);
                if let Some(tip) = &tip
                    && !is_merged(&self.git, worktree, tip)?
                {
                    elsewhere = Some(tip.clone());
                }
                self.files
                    .checkout
                    .commit(&snapshot.tree, &parents, message.text(), None)?
            }
        };
        Ok(Whole {
            commit: Some(commit),
            elsewhere,
            troubles,
            losses,
            inner,
        })
    }
}

fn at_repository(variables: &Variables, worktree: &Worktree) -> Result<Git> {
    Git::at(variables, &worktree.common_dir, Some(&worktree.common_dir))
}

/// Whether the target has all of this commit's work, or another branch of the user's has.
fn is_merged(git: &Git, worktree: &Worktree, commit: &str) -> Result<bool> {
    // All of it has been undone, so its worktree holds nothing of its own.
    if worktree.began_on_target && git.tree_of(&worktree.base).ok() == Some(git.tree_of(commit)?) {
        return Ok(true);
    }
    if Landing::on_its_target(git, worktree, commit)?.is_empty() {
        return Ok(true);
    }
    let listed = git.text(&[
        "for-each-ref",
        "--format=%(refname:lstrip=2)",
        "--contains",
        commit,
        "refs/heads",
    ])?;
    if listed
        .lines()
        .any(|branch| !branch.starts_with(BRANCH_PREFIX))
    {
        return Ok(true);
    }
    let not_a_jobs = format!("--exclude={BRANCH_PREFIX}*");
    let pattern = format!("--grep={HOLDS}: {commit}");
    let options = [
        "--max-count=1",
        "--fixed-strings",
        &pattern,
        &not_a_jobs,
        "--branches",
    ];
    Ok(!git.log(&options, &[format!("^{commit}")])?.is_empty())
}

/// Makes git forget a worktree whose folder has been deleted. Work that is not merged is kept under a ref.
pub fn forget_worktree(
    variables: &Variables,
    records: &Path,
    worktree: &Worktree,
) -> Result<Removed> {
    forget(variables, records, worktree, None, false)
}

/// `commit` has all that the worktree held, if that is known. With `force` it is kept even if it is merged.
fn forget(
    variables: &Variables,
    records: &Path,
    worktree: &Worktree,
    commit: Option<String>,
    force: bool,
) -> Result<Removed> {
    let _ = delete_folder(&notes_on(records, worktree));
    let mut removed = Removed::default();
    if !worktree.common_dir.is_dir() {
        return Ok(removed);
    }
    let git = at_repository(variables, worktree)?;
    let _lock = Repository::lock(records, &worktree.common_dir);
    let branch = &worktree.branch;
    let tip = git.tip_of(branch)?;
    if let Some(commit) = commit.or(tip.clone()) {
        let is_owed = force || !is_merged(&git, worktree, &commit)?;
        if is_owed || has_a_fork(&git, worktree, &commit)? {
            keep(&git, &commit)?;
        }
        if is_owed {
            removed.commit = Some(commit);
        }
    }
    let root = worktree.root.to_string_lossy();
    let said = git.run(&["worktree", "remove", "--force", "--force", &root]);
    if let (Err(error), true) = (said, is_registered(worktree)) {
        return Err(Error::Conflict(format!(
            "git still lists the worktree {root}: {error}"
        )));
    }
    if tip.is_some()
        && let Err(error) = git.run(&["branch", "--delete", "--force", branch])
    {
        removed
            .warnings
            .push(format!("the branch {branch} stays: {error}"));
    }
    Ok(removed)
}

/// Whether another job's branch goes on from this job's commits. Its merge needs them, to tell what the target has.
fn has_a_fork(git: &Git, worktree: &Worktree, commit: &str) -> Result<bool> {
    let Some(first) = commits_beyond(git, commit, &git.present(&[&worktree.base])?)?
        .into_iter()
        .next()
    else {
        return Ok(false);
    };
    let pattern = format!("refs/heads/{BRANCH_PREFIX}*");
    let listed = git.text(&[
        "for-each-ref",
        "--format=%(refname:lstrip=2)",
        "--contains",
        &first.id,
        &pattern,
    ])?;
    Ok(listed.lines().any(|branch| branch != worktree.branch))
}
