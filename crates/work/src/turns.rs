//! The checkpoints at the start and the end of a turn.

use std::time::SystemTime;

use crossdex_session::Result;

use crate::chain::{NOT_KEPT, head_at};
use crate::files::{Moment, Snapshot};
use crate::git::Commit;
use crate::messages::{Kind, Message, STEP};
use crate::names;
use crate::work::{Open, Work};

/// A turn that has ended.
pub struct TurnEnd {
    pub run: String,
    /// Its first message.
    pub asked: String,
    /// When it was last heard of, if a host's death ended it.
    pub last_heard: Option<SystemTime>,
}

impl Work {
    /// Notes the files as they are before a turn, and gives what the user must be told.
    pub fn begin_turn(&self, run: Option<&str>) -> Result<Vec<String>> {
        let mut open = self.open()?;
        let snapshot = open.files.look(Moment::BetweenTurns)?;
        let head = open.checkpoint(&snapshot, &Message::saved(&self.session))?;
        open.files.prepare_for_turn(&snapshot)?;
        let previous = open.chain.tip()?;
        let (tree, head) =
            match open.before_a_new_conflict(head.commit.as_deref(), previous.as_ref())? {
                Some(commit) => (open.git.tree_of(&commit)?, Some(commit)),
                None => (snapshot.tree, head.commit),
            };
        let previous = previous.as_ref().map(|tip| tip.id.as_str());
        let entry = open
            .chain
            .entry_before(previous, &tree, head.as_deref(), run)?;
        open.chain.move_to(&entry)?;
        Ok(open.warnings)
    }

    /// Makes the turn's checkpoint, and gives what the user must be told. A second call for one turn replaces the first's entry.
    pub fn end_turn(&self, end: &TurnEnd) -> Result<Vec<String>> {
        let mut open = self.open()?;
        let message =
            Message::checkpoint(Kind::Turn, &end.asked, &self.session).with(STEP, &end.run);
        let Some(start) = open.chain.start_of(&end.run)? else {
            // Nothing tells the turn's changes from the user's, so it cannot be undone.
            let snapshot = open.files.look(Moment::BetweenTurns)?;
            let head = open.checkpoint(&snapshot, &message)?;
            open.warnings.extend(head.trouble);
            return Ok(open.warnings);
        };
        let until = match self.session.worktree {
            Some(_) => None,
            None => end.last_heard,
        };
        let (span, snapshot) = open.files.look_back(&start.tree, until)?;
        let head = open.checkpoint(&snapshot, &message)?;
        let chain = &open.chain;
        let before = if span.before == start.tree {
            start.id.clone()
        } else {
            chain.entry_before(
                Some(&start.id),
                &span.before,
                head_at(&start),
                Some(&end.run),
            )?
        };
        let message = if span.not_kept.is_empty() {
            message
        } else {
            message.with(NOT_KEPT, &names::listed(&span.not_kept))
        };
        chain.move_to(&chain.entry(&before, &span.after, head.commit.as_deref(), &message)?)?;
        open.warnings.extend(head.trouble);
        if self.session.worktree.is_some() {
            open.warnings.extend(snapshot.troubles());
        } else if !span.not_kept.is_empty() {
            let files = names::listed(&span.not_kept);
            open.warnings.push(format!(
                "an undo of this turn cannot restore these: {files}"
            ));
        }
        Ok(open.warnings)
    }
}

/// What is checked out after a checkpoint.
struct CheckedOut {
    commit: Option<String>,
    /// Why a worktree's branch does not have the checkpoint.
    trouble: Option<String>,
}

impl Open<'_> {
    /// The job's commit from before a conflict was put in for this turn to resolve. An undo of the turn goes back to it.
    fn before_a_new_conflict(
        &self,
        head: Option<&str>,
        last_entry: Option<&Commit>,
    ) -> Result<Option<String>> {
        let Some(head) = head.filter(|head| Some(*head) != last_entry.and_then(head_at)) else {
            return Ok(None);
        };
        if self.work.session.worktree.is_none() {
            return Ok(None);
        }
        let conflict = self
            .git
            .read_commit(head)?
            .filter(|commit| Kind::of(commit) == Some(Kind::Conflict));
        Ok(conflict.and_then(|commit| commit.parents.into_iter().next()))
    }

    /// Commits the snapshot to the job's branch, if there is one and its worktree's state allows that.
    fn checkpoint(&mut self, snapshot: &Snapshot, message: &Message) -> Result<CheckedOut> {
        let mut trouble = None;
        if let Some(worktree) = &self.work.session.worktree {
            let committed = self.head_on_branch(worktree)?.and_then(|head| {
                self.commit_to_branch(worktree, head, &snapshot.tree, message)
                    .map_err(|error| error.to_string())
            });
            match committed {
                Ok(commit) => {
                    return Ok(CheckedOut {
                        commit: Some(commit),
                        trouble,
                    });
                }
                Err(reason) => {
                    trouble = Some(format!(
                        "{} does not have this turn's work: {reason}",
                        worktree.branch
                    ))
                }
            }
        }
        Ok(CheckedOut {
            commit: self.files.checkout.head()?.map(|head| head.commit),
            trouble,
        })
    }
}
