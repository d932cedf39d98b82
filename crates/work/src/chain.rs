//! A session's chain: the files before and after each of its steps, under one ref of ours.
//!
//! ```text
//! start ◀── before 1 ◀── after 1 ◀── before 2 ◀── after 2 ◀── refs/crossdex/sessions/ID
//!               ▼            ▼            ▼            ▼
//!              the commit that was checked out at that moment
//! ```
//!
//! A step is a turn, an undo or a checkpoint that was asked for. What it did is the way from its entry's first parent to the entry.
//! What lies between one step and the next is the user's.

use std::collections::BTreeSet;

use crossdex_session::{Result, SessionId};

use crate::git::{Commit, Git, RefMove};
use crate::messages::{Message, STEP};

/// On the entry before a turn: its run, or nothing if that was not known yet.
const BEFORE: &str = "Crossdex-Before";
/// The files that a step may have changed, and that its entry does not hold.
pub(crate) const NOT_KEPT: &str = "Crossdex-Not-Kept";
const ANY_RUN: &str = "any";

/// One session's chain.
pub(crate) struct Chain {
    git: Git,
    name: String,
}

/// The entries around one step.
pub(crate) struct Step {
    pub before: Commit,
    pub after: Commit,
}

impl Step {
    /// Whether another commit was checked out after it than before.
    pub fn has_moved_head(&self) -> bool {
        head_at(&self.before) != head_at(&self.after)
    }
}

/// The commit that was checked out when an entry was made.
pub(crate) fn head_at(entry: &Commit) -> Option<&str> {
    entry.parents.get(1).map(String::as_str)
}

impl Chain {
    /// The chain of a session, in the repository that `git` is in.
    pub fn of(git: &Git, session: SessionId) -> Self {
        Self {
            git: git.as_crossdex(),
            name: format!("refs/crossdex/sessions/{session}"),
        }
    }

    /// Its last entry.
    pub fn tip(&self) -> Result<Option<Commit>> {
        self.git.read_commit(&self.name)
    }

    /// The entries around a step, if it has them.
    pub fn step(&self, id: &str) -> Result<Option<Step>> {
        if self.git.commit_of(&self.name)?.is_none() {
            return Ok(None);
        }
        let pattern = format!("--grep={STEP}: {id}");
        let options = ["--first-parent", "--fixed-strings", &pattern];
        let mut found = self.git.log(&options, std::slice::from_ref(&self.name))?;
        found.retain(|entry| is_after(entry, id));
        let Some(after) = found.into_iter().next() else {
            return Ok(None);
        };
        Ok(self.before(&after)?.map(|before| Step { before, after }))
    }

    /// The ids of all its steps.
    pub fn ids(&self) -> Result<BTreeSet<String>> {
        if self.git.commit_of(&self.name)?.is_none() {
            return Ok(BTreeSet::new());
        }
        let entries = self
            .git
            .log(&["--first-parent"], std::slice::from_ref(&self.name))?;
        Ok(entries
            .iter()
            .flat_map(|entry| entry.trailers(STEP))
            .map(str::to_owned)
            .collect())
    }

    /// The steps that came after this entry, in order.
    pub fn steps_after(&self, entry: &Commit) -> Result<Vec<Step>> {
        let range = format!("{}..{}", entry.id, self.name);
        let entries = self.git.log(&["--first-parent", "--reverse"], &[range])?;
        let steps = entries
            .windows(2)
            .filter(|pair| pair[1].trailers(STEP).next().is_some());
        let step = |pair: &[Commit]| Step {
            before: pair[0].clone(),
            after: pair[1].clone(),
        };
        Ok(steps.map(step).collect())
    }

    fn before(&self, entry: &Commit) -> Result<Option<Commit>> {
        let previous = entry.parents.first();
        Ok(previous
            .map(|id| self.git.read_commit(id))
            .transpose()?
            .flatten())
    }

    /// The entry with which this run began, if no later step has an entry.
    pub fn start_of(&self, run: &str) -> Result<Option<Commit>> {
        match self.tip()? {
            Some(tip) if is_after(&tip, run) => self.before(&tip),
            Some(tip) if tip.trailers(BEFORE).any(|of| of == run || of == ANY_RUN) => Ok(Some(tip)),
            _ => Ok(None),
        }
    }

    /// Makes the entry before a step, without moving the ref.
    pub fn entry_before(
        &self,
        previous: Option<&str>,
        tree: &str,
        head: Option<&str>,
        run: Option<&str>,
    ) -> Result<String> {
        let start = match previous {
            Some(previous) => previous.to_owned(),
            None => self
                .git
                .commit(tree, &[], "The start of a session's checkpoints")?,
        };
        let message =
            Message::plain("The files before a step").with(BEFORE, run.unwrap_or(ANY_RUN));
        self.entry(&start, tree, head, &message)
    }

    /// Makes an entry, without moving the ref.
    pub fn entry(
        &self,
        previous: &str,
        tree: &str,
        head: Option<&str>,
        message: &Message,
    ) -> Result<String> {
        let parents = Vec::from_iter([previous].into_iter().chain(head));
        self.git.commit(tree, &parents, message.text())
    }

    /// Makes this entry its last.
    pub fn move_to(&self, entry: &str) -> Result<()> {
        self.git.run(&["update-ref", &self.name, entry])
    }

    /// The same, as one of several moves.
    pub fn move_between(&self, from: &str, to: &str) -> RefMove {
        RefMove {
            name: self.name.clone(),
            from: from.to_owned(),
            to: to.to_owned(),
        }
    }

    /// Deletes its ref, which frees all that only the chain held.
    pub fn delete(&self) -> Result<()> {
        self.git.run(&["update-ref", "-d", &self.name])
    }
}

fn is_after(entry: &Commit, step: &str) -> bool {
    entry.trailers(STEP).any(|of| of == step)
}
