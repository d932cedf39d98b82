//! Trials: while a check runs on a worktree's files, and putting those back afterwards.
//!
//! A note says what to go back to. Whoever next opens the worktree ends a trial whose owner has let go
//! of it, so a kill leaves nothing of a check among the job's work.

use std::fs::{self, File};

use crossdex_session::{Error, Result, Worktree};
use serde::{Deserialize, Serialize};

use crate::files::{
    Aside, Ledger, Moment, Repository, Switch, Switched, has_packages, replace, strangers,
};
use crate::git::{RefMove, branch_ref, refused, unavailable};
use crate::names::{self, Name};
use crate::work::{Open, Work};

const NOTE: &str = "trial";
const LOCK: &str = "trial.lock";

/// Files that are being judged.
pub struct Trial {
    /// `None` outside git.
    pub tree: Option<String>,
    /// What the user must be told.
    pub warnings: Vec<String>,
    /// Says which ignored files the check does not see, if there are any.
    pub unseen: Option<String>,
    pub(crate) work: Work,
    /// `None` if nothing will be put back: in the user's own checkout, and in a worktree that is in no state for that.
    lock: Option<File>,
}

/// What a trial has done to a worktree.
#[derive(Serialize, Deserialize)]
pub(crate) struct TrialNote {
    /// The commit that is being judged.
    pub tried: String,
    /// The job's own commit. It differs if the target was merged in for the trial.
    own: String,
    /// Untracked files that were there before, and that no commit can hold.
    pub apart: Vec<String>,
    /// Ignored files, in the order in which they were taken out.
    pub aside: Vec<Aside>,
    /// All have been moved, so any that are there now were made during the trial.
    pub is_cleared: bool,
}

impl Work {
    /// Takes the checkout, with nothing in it that a kill has left half done.
    pub(crate) fn open(&self) -> Result<Open<'_>> {
        let mut open = self.open_as_it_is()?;
        open.settle_trial().map(|()| open)
    }

    /// Begins a trial of the files as they are.
    pub fn begin_trial(&self) -> Result<Trial> {
        let mut trial = Trial {
            tree: None,
            warnings: Vec::new(),
            unseen: None,
            work: self.clone(),
            lock: None,
        };
        if !self.is_in_git() {
            return Ok(trial);
        }
        let mut open = self.open()?;
        if open.on_trial.is_some() {
            return refused("another check has its files");
        }
        let saved = self
            .session
            .worktree
            .as_ref()
            .and_then(|worktree| open.save(worktree).ok());
        let Some(saved) = saved else {
            trial.tree = Some(open.files.look(Moment::BetweenTurns)?.tree);
            return Ok(trial);
        };
        let note = TrialNote {
            tried: saved.commit.clone(),
            own: saved.commit,
            apart: saved.snapshot.apart.keys().map(names::shown).collect(),
            aside: Vec::new(),
            is_cleared: false,
        };
        let trial = open.note_trial(&note, &saved.snapshot.tree)?;
        open.hide_strangers(self.worktree()?, trial)
    }
}

impl Trial {
    /// Puts the files back as they were, and gives what the user must be told.
    pub fn end(mut self) -> Result<Vec<String>> {
        if self.lock.take().is_some() {
            self.warnings.extend(self.work.open()?.warnings);
        }
        Ok(self.warnings)
    }

    /// The same, but a target that was merged in stays, for the agent to work on.
    pub fn end_with_the_target(self) -> Result<Vec<String>> {
        let open = self.work.open_as_it_is()?;
        if let Some(mut note) = open.read_note() {
            note.own.clone_from(&note.tried);
            open.write_note(&note)?;
        }
        drop(open);
        self.end()
    }
}

impl Open<'_> {
    /// Begins a trial of a commit that has the job's own and its target as parents. The caller then checks that out.
    pub(crate) fn begin_trial_of(&self, commit: &str, own: &str, tree: &str) -> Result<Trial> {
        let note = TrialNote {
            tried: commit.to_owned(),
            own: own.to_owned(),
            apart: Vec::new(),
            aside: Vec::new(),
            is_cleared: false,
        };
        self.note_trial(&note, tree)
    }

    fn note_trial(&self, note: &TrialNote, tree: &str) -> Result<Trial> {
        let lock = File::create(self.files.scratch(LOCK)).map_err(unavailable)?;
        lock.lock().map_err(unavailable)?;
        self.write_note(note)?;
        Ok(Trial {
            tree: Some(tree.to_owned()),
            warnings: self.warnings.clone(),
            unseen: None,
            work: self.work.clone(),
            lock: Some(lock),
        })
    }

    /// Puts aside the ignored files that a new worktree would not have. The files that are on trial must be checked out.
    pub(crate) fn hide_strangers(&self, worktree: &Worktree, mut trial: Trial) -> Result<Trial> {
        let Some((ledger, mut note)) = Ledger::read(self.files.folder()).zip(self.read_note())
        else {
            return Ok(trial);
        };
        let seal = self.work.session.confinement.seal();
        // Nothing can have changed since the set-up, and it could not run again.
        if seal.is_some_and(|seal| seal.is_read_only)
            && ledger.set_up_on.as_ref() == Some(&note.tried)
        {
            return Ok(trial);
        }
        let strangers = self.strangers_but_packages(worktree)?.into_iter();
        let (leavings, others): (Vec<_>, Vec<_>) =
            strangers.partition(|name| ledger.is_a_leaving(&worktree.root, name));
        let unseen = Vec::from_iter(others.iter().filter(|name| !ledger.set_up.contains(*name)));
        trial.unseen = (!unseen.is_empty()).then(|| {
            format!(
                "git ignores these, so they are no part of the work, and the check did not see them as they were left: {}",
                names::listed(unseen)
            )
        });
        for (names, gives_way) in [(others, false), (leavings, true)] {
            let mut aside = Aside::of(names, self.files.folder())?;
            aside.gives_way = gives_way;
            self.put_aside(worktree, &mut note, aside)?;
        }
        note.is_cleared = true;
        self.write_note(&note).map(|()| trial)
    }

    /// Only a set-up can install packages anew, so they stay in place until one runs.
    fn strangers_but_packages(&self, worktree: &Worktree) -> Result<Vec<Name>> {
        let mut names = strangers(&self.files.checkout, worktree)?;
        names.retain(|name| !has_packages(&worktree.root.join(name)));
        Ok(names)
    }

    /// Takes these out of the worktree until the trial ends.
    pub(crate) fn put_aside(
        &self,
        worktree: &Worktree,
        note: &mut TrialNote,
        aside: Aside,
    ) -> Result<()> {
        note.aside.push(aside);
        self.write_note(note)?;
        note.aside
            .last()
            .map_or(Ok(()), |aside| aside.take(worktree))
    }

    fn write_note(&self, note: &TrialNote) -> Result<()> {
        let json = serde_json::to_vec(note).map_err(unavailable)?;
        replace(&self.files.scratch(NOTE), &json).map_err(unavailable)
    }

    pub(crate) fn read_note(&self) -> Option<TrialNote> {
        serde_json::from_slice(&fs::read(self.files.scratch(NOTE)).ok()?).ok()
    }

    /// Puts back the ignored files that are aside, and drops the note.
    pub(crate) fn bring_back_and_close(
        &mut self,
        worktree: &Worktree,
        note: &TrialNote,
    ) -> Result<()> {
        for aside in note.aside.iter().rev() {
            self.warnings.extend(aside.put_back(worktree));
        }
        fs::remove_file(self.files.scratch(NOTE)).map_err(unavailable)
    }

    /// Ends a trial that its owner has let go of, or notes that one is under way.
    fn settle_trial(&mut self) -> Result<()> {
        let work = self.work;
        let Some((worktree, note)) = work
            .session
            .worktree
            .as_ref()
            .and_then(|worktree| Some((worktree, self.read_note()?)))
        else {
            return Ok(());
        };
        if File::open(self.files.scratch(LOCK)).is_ok_and(|lock| is_held(&lock)) {
            self.on_trial = Some(note.own);
            return Ok(());
        }
        let outcome = self.put_back(worktree, &note);
        // A refusal would come again each time, and must not lock the worktree for good.
        if !matches!(outcome, Err(Error::Unavailable(_))) {
            if note.is_cleared {
                // Without the entries, they only pass for the agent's.
                let _ = self.enter_leavings(worktree);
            }
            self.bring_back_and_close(worktree, &note)?;
        }
        outcome
    }

    fn enter_leavings(&self, worktree: &Worktree) -> Result<()> {
        let mut ledger = Ledger::read(self.files.folder()).unwrap_or_default();
        ledger.enter_leavings(&worktree.root, self.strangers_but_packages(worktree)?);
        ledger.write(self.files.folder())
    }

    fn put_back(&mut self, worktree: &Worktree, note: &TrialNote) -> Result<()> {
        let head = self.head_on_branch(worktree)?.ok();
        // Somebody has committed since, and the files are theirs.
        let Some(head) = head.filter(|head| head.commit == note.tried) else {
            return Ok(());
        };
        let now = self.files.look(Moment::BetweenTurns)?.tree;
        let repository = self.lock_repository()?;
        if now != head.tree {
            let kept = self.commit_aside(&head, &now)?;
            let changes = self.git.changes(&head.tree, &now)?;
            let files = names::listed(changes.iter().map(|change| &change.name));
            let deed = "taking back what a check changed";
            let switch = self.change_of_files(worktree, &now, &head.tree, deed);
            self.switch_or_refuse(&repository, &switch)?;
            self.warnings.push(format!(
                "what the check left is taken away again: {files}. `git cherry-pick -n {kept:.12}` in the worktree redoes that"
            ));
        }
        if note.own != note.tried {
            let switch = self.move_of_branch(
                worktree,
                &note.tried,
                &note.own,
                "ending the check of a merge",
            );
            self.switch_or_refuse(&repository, &switch)?;
        }
        // What is left is too large for a commit, or only the target ignores it.
        self.files.overlook_untracked(&note.apart)
    }

    /// The switch that takes only the worktree's files from one tree to another.
    pub(crate) fn change_of_files(
        &self,
        worktree: &Worktree,
        from: &str,
        to: &str,
        deed: &str,
    ) -> Switch {
        Switch {
            branch: None,
            moves: Vec::new(),
            ..self.move_of_branch(worktree, from, to, deed)
        }
    }

    /// The switch that takes the worktree and its branch from one commit to another.
    pub(crate) fn move_of_branch(
        &self,
        worktree: &Worktree,
        from: &str,
        to: &str,
        deed: &str,
    ) -> Switch {
        Switch {
            root: worktree.root.clone(),
            git_dir: self.files.checkout.git_dir.clone(),
            workspace: self.work.session.workspace.clone(),
            from: from.to_owned(),
            to: to.to_owned(),
            moves: vec![RefMove {
                name: branch_ref(&worktree.branch),
                from: from.to_owned(),
                to: to.to_owned(),
            }],
            stays_sparse: true,
            branch: Some(worktree.branch.clone()),
            deed: format!("{deed} in the worktree of {}", self.work.session.name),
        }
    }

    pub(crate) fn switch_or_refuse(&self, repository: &Repository, switch: &Switch) -> Result<()> {
        let deed = &switch.deed;
        match repository.switch(&self.git, switch)? {
            Switched::Done => Ok(()),
            Switched::Overtaken(reason) => refused(&format!("{deed} failed, since {reason}")),
            Switched::InTheWay(files) => refused(&format!(
                "{deed} failed, since these are in the way: {}",
                names::listed(files)
            )),
        }
    }
}

/// A program that another thread is just starting has a copy of the lock for a moment.
fn is_held(lock: &File) -> bool {
    (0..20).all(|_| {
        let is_taken = lock.try_lock().is_err();
        if is_taken {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        is_taken
    })
}
