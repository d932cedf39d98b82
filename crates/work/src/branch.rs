//! A job's branch: the states of its worktree in which the branch holds the work, and committing to it.

use std::fs;

use crossdex_session::{Error, Result, Worktree};

use crate::files::{Head, Moment, Operation, Snapshot};
use crate::git::branch_ref;
use crate::messages::{Kind, Message};
use crate::work::Open;

/// What the name of each job's branch starts with.
pub(crate) const BRANCH_PREFIX: &str = "crossdex-";

/// A worktree's files, and the commit that holds them.
pub(crate) struct Saved {
    pub snapshot: Snapshot,
    pub commit: String,
}

impl Open<'_> {
    /// The checked-out commit if the worktree is on its own branch with git at rest. Otherwise, why not.
    pub fn head_on_branch(&self, worktree: &Worktree) -> Result<std::result::Result<Head, String>> {
        let operation = match self.files.checkout.operation()? {
            Some(Operation::Merge) if self.merge_left_by_0_1()?.is_some() => None,
            None if self.files.has_conflict() => Some(Operation::Conflict),
            operation => operation,
        };
        let branch = &worktree.branch;
        Ok(match (operation, self.files.checkout.head()?) {
            _ if self.on_trial.is_some() => Err("a check has its files".to_owned()),
            (Some(operation), _) => Err(format!(
                "its worktree is in the middle of {operation}. Finish or abort that there"
            )),
            (None, Some(head)) if head.branch.as_ref() == Some(branch) => Ok(head),
            (None, head) => {
                let other = head.and_then(|head| head.branch);
                let other = other.map_or("no branch".to_owned(), |other| {
                    format!("the branch {other}")
                });
                Err(format!(
                    "its worktree is on {other}. Switch it back to {branch}"
                ))
            }
        })
    }

    /// The commit that `merge --resolve` of crossdex 0.1.0 left to be merged. Git's own merges leave a message too.
    fn merge_left_by_0_1(&self) -> Result<Option<String>> {
        let git_dir = &self.files.checkout.git_dir;
        if !git_dir.join("MERGE_HEAD").exists() || git_dir.join("MERGE_MSG").exists() {
            return Ok(None);
        }
        self.git.commit_of("MERGE_HEAD")
    }

    /// Commits the snapshot to the job's branch, unless that has it already. Gives the branch's commit.
    pub fn commit_to_branch(
        &mut self,
        worktree: &Worktree,
        head: Head,
        tree: &str,
        message: &Message,
    ) -> Result<String> {
        let merging = self.merge_left_by_0_1()?;
        let commit = match &merging {
            Some(other) if !self.git.is_ancestor(other, &head.commit)? => {
                let message =
                    Message::checkpoint(Kind::Conflict, "Take in the target", &self.work.session);
                self.files
                    .checkout
                    .commit(tree, &[&head.commit, other], message.text(), None)?
            }
            _ if tree == head.tree => head.commit.clone(),
            _ => self
                .files
                .checkout
                .commit(tree, &[&head.commit], message.text(), None)?,
        };
        if commit != head.commit {
            // A kill between these two leaves the changes staged.
            self.files.share_index()?;
            let name = branch_ref(&worktree.branch);
            self.git.run(&[
                "update-ref",
                "-m",
                "crossdex: checkpoint",
                &name,
                &commit,
                &head.commit,
            ])?;
        }
        if merging.is_some() {
            let _ = fs::remove_file(self.files.checkout.git_dir.join("MERGE_HEAD"));
        }
        Ok(commit)
    }

    /// Commits whatever the worktree holds to its branch, or refuses by the worktree's state.
    pub fn save(&mut self, worktree: &Worktree) -> Result<Saved> {
        let snapshot = self.files.look(Moment::BetweenTurns)?;
        let head = self.head_on_branch(worktree)?.map_err(Error::Conflict)?;
        let message = Message::saved(&self.work.session);
        let commit = self.commit_to_branch(worktree, head, &snapshot.tree, &message)?;
        Ok(Saved { snapshot, commit })
    }

    /// A commit of this tree that moves no branch, unless `head` has the tree already.
    pub fn commit_aside(&self, head: &Head, tree: &str) -> Result<String> {
        if head.tree == tree {
            return Ok(head.commit.clone());
        }
        let message = Message::saved(&self.work.session);
        self.files
            .checkout
            .commit(tree, &[&head.commit], message.text(), None)
    }
}
