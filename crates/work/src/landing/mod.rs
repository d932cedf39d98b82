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
    /// Commits outside the target's history whose work it has had, or is not to get.
    pub had: Vec<String>,
    /// The job stands on commits that are not its work, and that this target lacks.
    pub leaves_out_commits: bool,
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
        let mut had = held_by(git, target, &worktree.base)?;
        // The stand-in needs none that the job has taken in through the target itself.
        let mut parents = if had.is_empty() {
            Vec::new()
        } else {
            held_by(git, target, work)?
        };
        let mut leaves_out_commits = false;
        for commit in taken_from_its_target(git, worktree, work, branch)? {
            if git.is_ancestor(&commit, target)? {
                continue;
            }
            leaves_out_commits = true;
            match git.shared_by(target, work)? {
                Some(shared) if !git.is_ancestor(&shared, &commit)? => {}
                _ => parents.push(commit.clone()),
            }
            had.push(commit);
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
            leaves_out_commits,
        })
    }

    /// The same for the worktree's own target.
    pub fn on_its_target(git: &Git, worktree: &Worktree, work: &str) -> Result<Self> {
        Self::of(
            git,
            worktree,
            work,
            worktree.target.as_deref(),
            &target_of(git, worktree)?,
        )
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

/// The commit that a worktree's own target is at, or its base if it has none.
pub(crate) fn target_of(git: &Git, worktree: &Worktree) -> Result<String> {
    let tip = worktree.target.as_deref().map(|branch| git.tip_of(branch));
    Ok(tip.transpose()?.flatten().unwrap_or(worktree.base.clone()))
}

/// The last commits that a job has from its own target. They are not its work, so it brings them to no branch: not back
/// after the user has dropped them, and not to another.
fn taken_from_its_target(
    git: &Git,
    worktree: &Worktree,
    work: &str,
    branch: Option<&str>,
) -> Result<Vec<String>> {
    let mut taken = Vec::new();
    if worktree.began_on_target {
        taken.extend(git.commit_of(&worktree.base)?);
    }
    if let Some(own) = worktree
        .target
        .as_deref()
        .filter(|own| Some(*own) != branch)
        && let Some(tip) = git.tip_of(own)?
    {
        // Those of its own commits that the target has by now are its work all the same.
        let merges = git.log(
            &["--merges", "--first-parent", "--ignore-missing"],
            &[work.to_owned(), format!("^{}", worktree.base)],
        )?;
        for other in merges.iter().filter_map(|merge| merge.parents.get(1)) {
            if git.is_ancestor(other, &tip)? {
                taken.push(other.clone());
            }
        }
    }
    Ok(taken)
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
