//! What a job's work makes of a target. A diff shows this, and a merge or a push carries it out.
//!
//! A merge folds a job's checkpoints away, so git's history does not say that the target has them.
//! The folded commit says so in a trailer. Git is then asked to merge into a stand-in for the target,
//! which has those checkpoints as parents. So a job can be merged again, and a fork after its parent.

mod conflicts;
mod fold;
mod leftovers;

use crossdex_session::{Result, Worktree};

pub(crate) use self::conflicts::{Unresolved, tree_to_resolve, unresolved};
pub(crate) use self::fold::Fold;
pub(crate) use self::leftovers::{changed_copies, left_behind, only_in_commits, passed_over};
use crate::git::{Commit, Conflict, Git};
use crate::messages::HOLDS;

/// A job's work, merged into a target among git's objects.
pub(crate) struct Landing {
    pub target: String,
    pub target_tree: String,
    pub work: String,
    /// The tree that the target would have. It has markers if there are conflicts.
    pub tree: String,
    pub conflicts: Vec<Conflict>,
    /// Commits outside the target's history whose work it has had.
    pub had: Vec<String>,
}

impl Landing {
    /// Merges the commit `work` into the commit `target`, which is where `branch` is, or was.
    pub fn of(
        git: &Git,
        worktree: &Worktree,
        work: &str,
        branch: Option<&str>,
        target: &str,
    ) -> Result<Self> {
        let base = &worktree.base;
        let mut had = held_by(git, target, base)?;
        // The stand-in needs none that the job has taken in through the target itself.
        let mut parents = if had.is_empty() {
            Vec::new()
        } else {
            held_by(git, target, work)?
        };
        // If the user has dropped or rewritten the job's base, the job must not bring it back.
        let is_own_target = worktree.began_on_target && branch == worktree.target.as_deref();
        if is_own_target && git.commit_of(base)?.is_some() && !git.is_ancestor(base, target)? {
            had.push(base.clone());
            match git.shared_by(target, work)? {
                Some(shared) if !git.is_ancestor(&shared, base)? => {}
                _ => parents.push(base.clone()),
            }
        }
        let target_tree = git.tree_of(target)?;
        let stand_in = if parents.is_empty() {
            target.to_owned()
        } else {
            let parents = Vec::from_iter(
                [target]
                    .into_iter()
                    .chain(parents.iter().map(String::as_str)),
            );
            git.as_crossdex()
                .commit(&target_tree, &parents, "A stand-in for the target")?
        };
        let combination = git.combine(work, &stand_in)?;
        Ok(Self {
            target: target.to_owned(),
            target_tree,
            work: work.to_owned(),
            tree: combination.tree,
            conflicts: combination.conflicts,
            had,
        })
    }

    /// Whether the target has all of the work.
    pub fn is_empty(&self) -> bool {
        self.conflicts.is_empty() && self.tree == self.target_tree
    }

    /// The job's commits that the target has not had, the oldest first.
    pub fn commits(&self, git: &Git) -> Result<Vec<Commit>> {
        commits_beyond(git, &self.work, self.had.iter().chain([&self.target]))
    }
}

/// The commits that `work` has and none of `others` has, the oldest first.
pub(crate) fn commits_beyond<'o>(
    git: &Git,
    work: &str,
    others: impl IntoIterator<Item = &'o String>,
) -> Result<Vec<Commit>> {
    let mut revisions = vec![work.to_owned()];
    revisions.extend(others.into_iter().map(|other| format!("^{other}")));
    git.log(&["--topo-order", "--reverse"], &revisions)
}

/// The commits of jobs that were folded into `target` after `since`, and that git still has.
pub(crate) fn held_by(git: &Git, target: &str, since: &str) -> Result<Vec<String>> {
    let pattern = format!("--grep={HOLDS}: ");
    let options = ["--ignore-missing", "--fixed-strings", &pattern];
    let folded = git.log(&options, &[target.to_owned(), format!("^{since}")])?;
    // A forge's squash may indent the trailers, and adds its own after them.
    let lines = folded.iter().flat_map(|commit| commit.message.lines());
    let is_an_id =
        |id: &&str| id.len() == target.len() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let ids = lines.filter_map(|line| line.trim().strip_prefix(HOLDS)?.strip_prefix(": "));
    git.present(&Vec::from_iter(ids.filter(is_an_id)))
}
