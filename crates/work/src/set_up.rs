//! What a worktree's set-up leaves, and making room for it to run again.
//!
//! It runs again within a trial, so that what it had made the first time comes back if it fails.

use std::collections::BTreeSet;

use crossdex_session::{Result, Worktree};

use crate::files::{Ledger, Maker, all_but_caches};
use crate::project::Preparation;
use crate::trial::Trial;
use crate::work::{Open, Work};

impl Work {
    /// The project's `setup`, if it has one.
    pub fn setup_of(worktree: &Worktree) -> Result<Option<String>> {
        Ok(Preparation::of(&worktree.repository)?.setup)
    }

    /// Notes what the set-up has made. It is no part of the job's work, for as long as nobody touches it.
    pub fn note_set_up(&self) -> Result<()> {
        self.open()?.note_set_up(self.worktree()?, &[])
    }

    /// Takes a new worktree that was set up on its user's commit to the commit that it is to start from.
    pub fn go_on_to(&self, start: &str) -> Result<()> {
        self.open()?.git.run(&["reset", "--quiet", "--hard", start])
    }

    /// Puts all ignored files aside but for caches. False if no trial is under way that would bring them back.
    pub fn clear_for_set_up(&self) -> Result<bool> {
        let open = self.open()?;
        let Some(mut note) = open.read_note() else {
            return Ok(false);
        };
        let names = all_but_caches(&open.files.checkout)?;
        open.put_aside(self.worktree()?, &mut note, names)?;
        Ok(true)
    }

    /// Follows a set-up within a trial. After a failure, what was cleared for it comes back at once.
    pub fn after_set_up(&self, has_worked: bool) -> Result<Vec<String>> {
        let mut open = self.open()?;
        let Some(note) = open.read_note() else {
            return Ok(Vec::new());
        };
        open.files.overlook_untracked(&note.apart)?;
        match note.aside.last() {
            Some(cleared) if !has_worked => Ok(cleared.put_back(self.worktree()?)),
            _ => Ok(Vec::new()),
        }
    }
}

impl Trial {
    /// Ends a trial in which only the set-up has run, and keeps what that has made.
    pub fn keep_the_set_up(self) -> Result<()> {
        let mut open = self.work.open()?;
        let Some(note) = open.read_note() else {
            return Ok(());
        };
        open.drop_note()?;
        note.aside.iter().for_each(|aside| aside.discard());
        open.note_set_up(self.work.worktree()?, &note.apart)
    }
}

impl Open<'_> {
    /// `apart` are untracked files that are the job's own.
    fn note_set_up(&mut self, worktree: &Worktree, apart: &[String]) -> Result<()> {
        self.files.overlook_untracked(apart)?;
        let mut ledger = Ledger::read(self.files.folder()).unwrap_or_default();
        ledger.set_up_on = Some(self.last_of_target(worktree)?);
        ledger.enter(&self.files.checkout, Maker::SetUp, BTreeSet::new())?;
        ledger.write(self.files.folder())
    }
}
