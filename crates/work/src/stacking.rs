//! Starting a job from the work of the jobs before it.

use crossdex_session::{Predecessor, Result};

use crate::git::refused;
use crate::landing::{Landing, target_of};
use crate::messages::{Message, SESSION};
use crate::names;
use crate::work::Work;

impl Work {
    /// Brings another job's work into this job's worktree. `other` is that job, unless it has been removed.
    pub fn take_over(&self, predecessor: &Predecessor, other: Option<&Self>) -> Result<()> {
        let worktree = self.worktree()?;
        let name = &predecessor.name;
        let unmerged = other.map(Self::unmerged_commit).transpose()?.flatten();
        let mut open = self.open()?;
        let target = target_of(&open.git, worktree)?;
        if other.is_none() {
            let pattern = format!("--grep={SESSION}: {}", predecessor.session_id);
            if open
                .git
                .log(
                    &["--fixed-strings", "--max-count=1", &pattern],
                    std::slice::from_ref(&target),
                )?
                .is_empty()
            {
                return refused(&format!("{name} was removed, and its work was not merged"));
            }
        }
        let theirs = unmerged.unwrap_or(target);
        let repository = open.lock_repository()?;
        let own = open.save(worktree)?.commit;
        let commit = if open.git.is_ancestor(&theirs, &own)? {
            return Ok(());
        } else if open.git.is_ancestor(&own, &theirs)? {
            theirs
        } else {
            let both = open.git.combine(&own, &theirs)?;
            if !both.conflicts.is_empty() {
                let files = names::listed(both.conflicts.iter().map(|conflict| &conflict.name));
                return refused(&format!(
                    "the work of {name} conflicts with what else it starts from, in {files}"
                ));
            }
            let message = Message::saved(&self.session);
            open.files
                .checkout
                .commit(&both.tree, &[&own, &theirs], message.text(), None)?
        };
        let switch = open.move_of_branch(
            worktree,
            &own,
            &commit,
            &format!("taking over the work of {name}"),
        );
        open.switch_or_refuse(&repository, &switch)
    }

    /// The commit with its work, unless its target has all of that.
    fn unmerged_commit(&self) -> Result<Option<String>> {
        let worktree = self.worktree()?;
        let mut open = self.open()?;
        let commit = match open.on_trial.clone() {
            Some(own) => own,
            None => open.save_all(worktree)?,
        };
        let is_merged = Landing::on_its_target(&open.git, worktree, &commit)?.is_empty();
        Ok((!is_merged).then_some(commit))
    }
}
