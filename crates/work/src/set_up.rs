//! What a worktree's set-up leaves, and making room for it to run again.
//!
//! It runs again within a trial, so that what was there before comes back.

use std::path::Path;

use crossdex_session::{Result, Worktree};

use crate::files::{
    Aside, Ledger, Made, Moment, Packages, is_plain_text, lists_packages, open_folder, strangers,
};
use crate::git::unavailable;
use crate::names::{self, Name};
use crate::project::{PROJECT_FILE, Preparation};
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

    /// Follows a set-up on the files that are on trial. New files that it has made are no part of the work.
    pub fn after_set_up(&self) -> Result<()> {
        let mut open = self.open()?;
        let apart = open.read_note().map(|note| note.apart);
        open.files.overlook_untracked(&apart.unwrap_or_default())
    }

    /// Deletes the ignored files that a set-up within a trial has made.
    pub fn drop_half_made(&self) -> Result<()> {
        let open = self.open()?;
        if !open.read_note().is_some_and(|note| note.is_cleared) {
            return Ok(());
        }
        let worktree = self.worktree()?;
        let half_made = strangers(&open.files.checkout, worktree)?;
        let half_made = Aside::of(half_made, open.files.folder())?;
        let taken = half_made.take(worktree);
        half_made.discard();
        taken
    }

    /// Within a trial, gives the worktree the files on which its set-up has worked.
    pub fn show_first_files(&self) -> Result<()> {
        let mut open = self.open()?;
        let first = Ledger::read(open.files.folder()).and_then(|ledger| ledger.set_up_on);
        first.map_or(Ok(()), |commit| open.show(self.worktree()?, &commit))
    }

    /// Gives it those that are on trial again.
    pub fn show_tried_files(&self) -> Result<()> {
        let mut open = self.open()?;
        let tried = open.read_note().map(|note| note.tried);
        tried.map_or(Ok(()), |commit| open.show(self.worktree()?, &commit))
    }

    /// Within a trial, gives the worktree a copy of the packages of its set-up's first run.
    pub fn lend_packages(&self) -> Result<EarlierPackages> {
        let open = self.open()?;
        let Some(note) = open.read_note() else {
            return Ok(EarlierPackages::Absent);
        };
        let worktree = self.worktree()?;
        let packages = Packages::read(open.files.folder());
        if packages.places.is_empty() {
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
    /// Ends a trial in which only the set-up has run. What that has made replaces what it made before. Other ignored
    /// files come back, and so do those that were written since. It gives what the user must be told.
    pub fn keep_the_set_up(self) -> Result<Vec<String>> {
        let mut open = self.work.open()?;
        let Some(note) = open.read_note() else {
            return Ok(Vec::new());
        };
        let worktree = self.work.worktree()?;
        let earlier = Ledger::read(open.files.folder()).unwrap_or_default();
        let made = Made::read(open.files.folder());
        open.note_set_up(worktree, &note.apart)?;
        for aside in &note.aside {
            // What is not discarded comes back whole.
            if let Err(error) = aside.discard_some(worktree, &earlier.set_up, &made) {
                open.warnings.push(format!(
                    "it keeps what `setup` made earlier, since files that were written there are in the way of the new ones: {error}"
                ));
            }
        }
        open.bring_back_and_close(worktree, &note)?;
        Ok(open.warnings)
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
        Made::find(checkout.root(), &ledger.set_up).write(self.files.folder())?;
        Packages::find(checkout.root(), &ledger.set_up).write(self.files.folder())?;
        ledger.write(self.files.folder())
    }

    /// Changes the files to this commit's, and leaves the branch where it is.
    fn show(&mut self, worktree: &Worktree, commit: &str) -> Result<()> {
        let now = self.files.look(Moment::BetweenTurns)?.tree;
        let tree = self.git.tree_of(commit)?;
        let repository = self.lock_repository()?;
        let switch = self.change_of_files(worktree, &now, &tree, "trying the set-up");
        self.switch_or_refuse(&repository, &switch)
    }

    /// The lists of packages that are not as the set-up had them.
    fn changed_lists(&self, note: &TrialNote) -> Result<Vec<Name>> {
        let set_up_on = Ledger::read(self.files.folder()).and_then(|ledger| ledger.set_up_on);
        let changes = self
            .git
            .changes(set_up_on.as_ref().unwrap_or(&note.tried), &note.tried)?;
        let is_a_list = |name: &Name| {
            lists_packages(Path::new(name)) || self.is_named_by_a_list(name, &note.tried)
        };
        let names = changes.into_iter().map(|change| change.name);
        Ok(names.filter(is_a_list).collect())
    }

    /// Whether this is a text file that a Python project, or the set-up's command, may take its packages from.
    fn is_named_by_a_list(&self, name: &Name, commit: &str) -> bool {
        let path = Path::new(name);
        let Some(file) = path.file_name().filter(|_| is_plain_text(path)) else {
            return false;
        };
        let file = file.to_string_lossy();
        let lists = [
            "*pyproject.toml",
            "*setup.*",
            "*requirements*",
            PROJECT_FILE,
        ];
        let search = ["grep", "--quiet", "-F", "-e", &file, commit, "--"];
        let git = self.git.clone().with("GIT_LITERAL_PATHSPECS", "0");
        git.run(&[&search[..], &lists].concat()).is_ok()
    }
}
