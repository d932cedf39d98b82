//! What a worktree's set-up leaves, and making room for it to run again.
//!
//! It runs again within a trial, so that what was there before comes back.

use std::path::Path;

use crossdex_session::{Result, Worktree};

use crate::files::{Aside, Ledger, Packages, lists_packages, open_folder, strangers};
use crate::git::unavailable;
use crate::names::{self, Name};
use crate::project::Preparation;
use crate::trial::{Trial, TrialNote};
use crate::work::{Open, Work};

/// What a set-up that cannot fetch its packages gets of those from its first run.
#[derive(Debug, PartialEq)]
pub enum EarlierPackages {
    /// There were none.
    Absent,
    Copied,
    /// Why they may not be what a new run would install.
    Unfit(String),
}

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

    /// Puts the packages aside too. False if no trial is under way that has put the rest aside.
    pub fn clear_for_set_up(&self) -> Result<bool> {
        let open = self.open()?;
        let Some(mut note) = open.read_note().filter(|note| note.is_cleared) else {
            return Ok(false);
        };
        let worktree = self.worktree()?;
        let names = strangers(&open.files.checkout, worktree)?;
        open.put_aside(worktree, &mut note, Aside::of(names, open.files.folder())?)?;
        Ok(true)
    }

    /// Follows a set-up within a trial.
    pub fn after_set_up(&self) -> Result<()> {
        let mut open = self.open()?;
        let apart = open.read_note().map(|note| note.apart);
        open.files.overlook_untracked(&apart.unwrap_or_default())
    }

    /// Deletes what a set-up within a trial has left half made, and gives the worktree a copy of the earlier packages.
    pub fn fall_back_on_packages(&self) -> Result<EarlierPackages> {
        let open = self.open()?;
        let Some(note) = open.read_note() else {
            return Ok(EarlierPackages::Absent);
        };
        let worktree = self.worktree()?;
        let half_made = strangers(&open.files.checkout, worktree)?;
        let half_made = Aside::of(half_made, open.files.folder())?;
        let taken = half_made.take(worktree);
        half_made.discard();
        taken?;

        let packages = Packages::read(open.files.folder());
        if packages.folders.is_empty() {
            return Ok(EarlierPackages::Absent);
        }
        let place_of = |folder: &Name| {
            let mut places = note.aside.iter().filter_map(|aside| aside.place_of(folder));
            places.next().unwrap_or(worktree.root.join(folder))
        };
        let lists = open.changed_lists(&note)?;
        let objection = if !lists.is_empty() {
            format!("there are changes to {}", names::listed(lists))
        } else if packages.has_local_code {
            "they hold a copy of the project's own code".to_owned()
        } else if let Some(file) = packages.changed_file(place_of) {
            format!("{} was changed or deleted", names::shown(file))
        } else {
            let copied = open_folder(&worktree.root).and_then(|to| packages.copy(place_of, &to));
            return copied
                .map(|()| EarlierPackages::Copied)
                .map_err(|error| unavailable(format!("cannot copy the packages: {error}")));
        };
        Ok(EarlierPackages::Unfit(objection))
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
        note.aside.iter().for_each(Aside::discard);
        open.note_set_up(self.work.worktree()?, &note.apart)
    }
}

impl Open<'_> {
    /// `apart` are untracked files that are the job's own.
    fn note_set_up(&mut self, worktree: &Worktree, apart: &[String]) -> Result<()> {
        self.files.overlook_untracked(apart)?;
        let checkout = &self.files.checkout;
        let mut ledger = Ledger::default();
        ledger.set_up_on = self.git.commit_of("HEAD")?;
        ledger.set_up.extend(strangers(checkout, worktree)?);
        Packages::find(checkout.root(), &ledger.set_up).write(self.files.folder())?;
        ledger.write(self.files.folder())
    }

    /// The lists of packages that are not as the set-up had them.
    fn changed_lists(&self, note: &TrialNote) -> Result<Vec<Name>> {
        let set_up_on = Ledger::read(self.files.folder()).and_then(|ledger| ledger.set_up_on);
        let changes = self
            .git
            .changes(set_up_on.as_ref().unwrap_or(&note.tried), &note.tried)?;
        let names = changes.into_iter().map(|change| change.name);
        Ok(names
            .filter(|name| lists_packages(Path::new(name)))
            .collect())
    }
}
