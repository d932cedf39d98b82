//! Keeping a session's files as a step, and going back to one: in git if they are in a checkout, and else as copies.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crossdex_session::{Error, Result, SessionId};

use crate::chain::{Chain, Step, head_at};
use crate::copies::{Copies, Room};
use crate::files::{Moment, Switched};
use crate::git::{Change, refused, unavailable};
use crate::messages::{Message, STEP};
use crate::names::{self, Name};
use crate::work::{Open, Work};

const COPIES: &str = "copies";
const COPIED_TURNS: &str = "copied-turns.json";
const TURNS_KEPT: usize = 50;
const TURNS_DROPPED_AT_ONCE: usize = 10;
const ROOM: Room = Room {
    entries: 50_000,
    bytes: 1 << 30,
};
/// For each turn in a folder of the user's, who has asked for no copy.
const ROOM_UNASKED: Room = Room {
    entries: 5000,
    bytes: 64 << 20,
};

fn no_files() -> Error {
    Error::Conflict("the files of that checkpoint were not kept".to_owned())
}

impl Work {
    fn copies_folder(&self) -> PathBuf {
        self.folder().join(COPIES)
    }

    fn copies(&self) -> Result<Copies> {
        Copies::open(self.copies_folder()).map_err(unavailable)
    }

    /// Whether a step's files are kept as a copy.
    pub fn is_a_copy(&self, step: &str) -> bool {
        Copies::size_of(&self.copies_folder(), step).is_some()
    }

    fn copy(&self, step: &str, room: Room) -> Result<()> {
        let workspace = &self.session.workspace;
        let not_copied = |reason: &dyn std::fmt::Display| {
            let folder = workspace.display();
            Error::Conflict(format!(
                "{folder} is in no git checkout, and cannot be copied: {reason}"
            ))
        };
        let home = self.variables.get(std::ffi::OsStr::new("HOME"));
        if !self.hosts_files().within(workspace).is_empty()
            || home.is_some_and(|home| Path::new(home).starts_with(workspace))
        {
            return Err(not_copied(
                &"it holds your home folder, or crossdex's own files",
            ));
        }
        let made = self.copies()?.make(step, workspace, room);
        made.map_err(|error: io::Error| match error.kind() {
            ErrorKind::StorageFull => unavailable(error),
            _ => not_copied(&error),
        })
    }

    /// Copies the files at the end of a turn, in a folder that is in no checkout.
    pub fn copy_turn(&self, run: &str) -> Result<()> {
        let is_the_hosts = self.session.workspace.starts_with(self.state_folder());
        self.copy(run, if is_the_hosts { ROOM } else { ROOM_UNASKED })?;
        let mut runs: Vec<String> = self.read_json(COPIED_TURNS)?;
        runs.retain(|other| other != run);
        runs.push(run.to_owned());
        if runs.len() > TURNS_KEPT + TURNS_DROPPED_AT_ONCE {
            self.forget_steps(&Vec::from_iter(runs.drain(..TURNS_DROPPED_AT_ONCE)))?;
        }
        self.write_json(COPIED_TURNS, &runs)
    }

    /// Keeps the files as they are now, as a step that changes nothing.
    pub fn keep_step(&self, step: &str) -> Result<()> {
        match self.is_in_git() {
            true => self.open()?.keep_step(step),
            false => self.copy(step, ROOM),
        }
    }

    /// Deletes the copies of these steps. A step in git stays, since later ones build on it.
    pub fn forget_steps(&self, steps: &[String]) -> Result<()> {
        match steps.iter().any(|step| self.is_a_copy(step)) {
            true => self.copies()?.delete(steps).map_err(unavailable),
            false => Ok(()),
        }
    }

    /// The size of each step's copy, zero for one in git, and `None` for one whose files were not kept.
    pub fn sizes_of(&self, steps: &[String]) -> Result<Vec<Option<u64>>> {
        let in_git = match self.is_in_git() {
            true => Chain::of(&self.checkout()?.git, self.session.session_id).ids()?,
            false => BTreeSet::new(),
        };
        let size = |step: &String| {
            Copies::size_of(&self.copies_folder(), step).or(in_git.contains(step).then_some(0))
        };
        Ok(steps.iter().map(size).collect())
    }

    /// Keeps the files as the step `before`, and then gives them those of `step`, as the step `id`. It gives what the user must be told.
    pub fn roll_back(&self, step: &str, before: &str, id: &str) -> Result<Vec<String>> {
        if self.is_a_copy(step) {
            self.copy(before, ROOM)?;
            let restored = self
                .copies()?
                .restore(step, Some(before), &self.session.workspace);
            return restored.map(|()| Vec::new()).map_err(unavailable);
        }
        if !self.is_in_git() {
            return Err(no_files());
        }
        let mut open = self.open()?;
        match open.roll_back(step, before, id) {
            Ok(()) => Ok(open.warnings),
            Err(error) => Err(open.with_warnings(error)),
        }
    }

    /// Fills an empty folder from a step's copy.
    pub fn fill_from_copy(&self, step: &str, folder: &Path) -> Result<()> {
        self.copies()?
            .restore(step, None, folder)
            .map_err(unavailable)
    }

    /// The commit that the worktree of a fork from this step starts from.
    pub fn start_of_fork_at(&self, step: &str) -> Result<String> {
        if !self.is_in_git() {
            return Err(no_files());
        }
        let open = self.open()?;
        let entry = open.chain.step(step)?.ok_or_else(no_files)?.after;
        open.commit_of_entry(&entry)
    }

    /// Gives a fork its parent's copies.
    pub(crate) fn inherit_copies(&self, parent: SessionId) -> Result<()> {
        let folder = self.records.join(parent.to_string()).join(COPIES);
        if !folder.exists() {
            return Ok(());
        }
        let parents = Copies::open(folder).map_err(unavailable)?;
        self.copies()?.inherit(&parents).map_err(unavailable)
    }
}

impl Open<'_> {
    fn keep_step(&mut self, id: &str) -> Result<()> {
        let tree = self.files.look(Moment::BetweenTurns)?.tree;
        let head = self.files.checkout.head()?.map(|head| head.commit);
        let tip = self.chain.tip()?.map(|tip| tip.id);
        let before = self
            .chain
            .entry_before(tip.as_deref(), &tree, head.as_deref(), Some(id))?;
        let message = Message::plain("The files at a checkpoint").with(STEP, id);
        self.chain.move_to(
            &self
                .chain
                .entry(&before, &tree, head.as_deref(), &message)?,
        )
    }

    /// The files that were changed outside these steps, which follow the tree `first`, and that `result` has otherwise.
    fn edits_between(&self, first: &str, steps: &[Step], result: &str) -> Result<BTreeSet<Name>> {
        let names = |from, to| {
            let changes = self.git.changes(from, to)?.into_iter();
            Result::Ok(BTreeSet::from_iter(changes.map(|change| change.name)))
        };
        let mut edited = BTreeSet::new();
        let mut last = first;
        for Step { before, after } in steps {
            if before.tree != last {
                edited.extend(&names(last, &before.tree)? & &names(&before.tree, result)?);
            }
            last = &after.tree;
        }
        Ok(edited)
    }

    fn roll_back(&mut self, step: &str, before: &str, id: &str) -> Result<()> {
        let wanted = self.chain.step(step)?.ok_or_else(no_files)?.after;
        self.keep_step(before)?;
        let steps = self.chain.steps_after(&wanted)?;
        let mut first_changes = BTreeMap::new();
        for Step { before, after } in &steps {
            for change in self.git.changes(&before.tree, &after.tree)? {
                first_changes.entry(change.name).or_insert(change.old);
            }
        }
        let repository = self.lock_repository()?;
        let (now, head) = self.files_now(first_changes.keys().cloned().collect())?;
        // A user's untracked file is in no tree until a turn changes it. It goes back to what that turn found.
        let mut found_by_a_turn = Vec::new();
        for Change { name, old, new } in self.git.changes(&now, &wanted.tree)? {
            if let (None, None, Some(Some(found))) = (
                &self.work.session.worktree,
                new,
                first_changes.remove(&name),
            ) {
                found_by_a_turn.push(Change {
                    name,
                    old,
                    new: Some(found),
                });
            }
        }
        let tree = self.git.overlay(
            &wanted.tree,
            &found_by_a_turn,
            &self.files.scratch("rollback"),
        )?;
        let mut notes = self.what_stays(&steps)?;
        let by_hand = self.edits_between(&wanted.tree, &steps, &tree)?;
        if !by_hand.is_empty() {
            notes.push(format!(
                "what was changed between turns in these went back too, and the checkpoint from before the rollback has it: {}",
                names::listed(by_hand)
            ));
        }
        if self.work.session.worktree.is_none() {
            if self.files.bystanders().next().is_some() {
                let files = names::listed(self.files.bystanders());
                notes.push(format!(
                    "no checkpoint has these untracked files, so they stay as they are: {files}"
                ));
            }
            if head_at(&wanted) != head.as_deref() && !steps.iter().any(Step::has_moved_head) {
                notes.push(
                    "HEAD has moved since, and stays where it is: only the files went back"
                        .to_owned(),
                );
            }
        }
        let switch = self.switch_for(&steps, id, (now, head), tree)?;
        match repository.switch(&self.git, &switch)? {
            Switched::Done => self.warnings.extend(notes),
            Switched::InTheWay(files) => {
                return refused(&format!(
                    "nothing was rolled back: these are in the way: {}",
                    names::listed(files)
                ));
            }
            Switched::Overtaken(reason) => {
                return refused(&format!("nothing was rolled back: {reason}. Try again"));
            }
        }
        Ok(())
    }
}
