//! Taking back what some steps did to the files, while all that the user has done since stays.

use std::collections::BTreeSet;

use crossdex_session::{Error, Result, Undone};

use crate::chain::{NOT_KEPT, Step, head_at};
use crate::files::{Moment, Switch, Switched};
use crate::git::{RefMove, branch_ref};
use crate::landing::Landing;
use crate::messages::{Kind, Message, STEP, UNDOES};
use crate::names::{self, Name};
use crate::work::{Open, Work};

fn refused<T>(reason: &str) -> Result<T> {
    Err(Error::Conflict(format!("nothing was undone: {reason}")))
}

fn clash<T>(files: impl IntoIterator<Item = Name>) -> Result<T> {
    let files = names::listed(files);
    refused(&format!(
        "changes that were made since clash with it in {files}"
    ))
}

impl Work {
    /// Takes back these steps, the oldest first in the list, as a new step with the id `id`.
    pub fn take_back(&self, steps: &[String], id: &str) -> Result<Undone> {
        let mut open = self.open()?;
        match open.take_back(steps, id) {
            Ok(files) => Ok(Undone {
                files,
                warnings: open.warnings,
                ..Undone::default()
            }),
            Err(error) => Err(open.with_warnings(error)),
        }
    }

    /// Whether the step has happened, once all that was cut short is finished.
    pub fn has_step(&self, id: &str) -> Result<bool> {
        Ok(self.open()?.chain.step(id)?.is_some())
    }
}

impl Open<'_> {
    /// Gives the files that it changed.
    fn take_back(&mut self, ids: &[String], id: &str) -> Result<Vec<String>> {
        let mut steps = Vec::new();
        let mut touched = BTreeSet::new();
        for id in ids {
            let Some(step) = self.chain.step(id)? else {
                return refused("a turn has no checkpoint, so its files cannot be taken back");
            };
            let changes = self.git.changes(&step.before.tree, &step.after.tree)?;
            touched.extend(changes.into_iter().map(|change| change.name));
            steps.push(step);
        }
        let has_changes = !touched.is_empty();
        let repository = self.lock_repository()?;
        let (now, head) = self.files_now(touched)?;
        let mut tree = now.clone();
        for Step { before, after } in steps.iter().rev() {
            let combination = self.git.apply_change(&tree, &after.tree, &before.tree)?;
            if !combination.conflicts.is_empty() {
                return clash(
                    combination
                        .conflicts
                        .into_iter()
                        .map(|conflict| conflict.name),
                );
            }
            tree = combination.tree;
        }

        let changes = self.git.changes(&now, &tree)?;
        let mut notes = self.what_stays(&steps)?;
        if has_changes && changes.is_empty() {
            notes.push("the files had none of those changes any more, so none changed".to_owned());
        } else if has_changes {
            notes.extend(self.if_merged(&steps)?);
        }
        let switch = self.switch_for(&steps, id, (now, head), tree)?;
        match repository.switch(&self.git, &switch)? {
            Switched::Done => self.warnings.extend(notes),
            Switched::InTheWay(files) => return clash(files),
            Switched::Overtaken(reason) => return refused(&format!("{reason}. Try again")),
        }
        let mut files = Vec::new();
        for change in changes {
            let name = names::shown(&change.name);
            if change
                .old
                .iter()
                .chain(&change.new)
                .any(|entry| entry.is_a_submodule())
            {
                self.warnings.push(format!(
                    "the submodule {name} stays as it is; `git submodule update` moves it"
                ));
            } else {
                files.push(name);
            }
        }
        Ok(files)
    }

    /// Makes the undo's commits, and the switch to them from the tree and the commit that `files_now` gave.
    pub fn switch_for(
        &self,
        steps: &[Step],
        id: &str,
        (now, head): (String, Option<String>),
        tree: String,
    ) -> Result<Switch> {
        let session = &self.work.session;
        let mut message =
            Message::checkpoint(Kind::Undo, "Take back earlier changes", session).with(STEP, id);
        for id in steps.iter().flat_map(|step| step.after.trailers(STEP)) {
            message = message.with(UNDOES, id);
        }
        let mut moves = Vec::new();
        let mut new_head = head.clone();
        if let (Some(worktree), Some(head)) = (&session.worktree, &head) {
            let to = self.branch_after(steps, head, &tree, &message)?;
            new_head = Some(to.clone());
            moves.push(RefMove {
                name: branch_ref(&worktree.branch),
                from: head.clone(),
                to,
            });
        }
        let tip = self.chain.tip()?.map(|tip| tip.id).unwrap_or_default();
        let before = self
            .chain
            .entry_before(Some(&tip), &now, head.as_deref(), Some(id))?;
        let after = self
            .chain
            .entry(&before, &tree, new_head.as_deref(), &message)?;
        moves.push(self.chain.move_between(&tip, &after));
        Ok(Switch {
            root: self.files.checkout.root().to_owned(),
            git_dir: self.files.checkout.git_dir.clone(),
            workspace: session.workspace.clone(),
            from: now,
            to: tree,
            branch: session
                .worktree
                .as_ref()
                .map(|worktree| worktree.branch.clone()),
            moves,
            stays_sparse: false,
            deed: format!("an undo in {}", session.name),
        })
    }

    /// The tree of the files, these among them, and the commit that is checked out.
    pub fn files_now(&mut self, touched: BTreeSet<Name>) -> Result<(String, Option<String>)> {
        if let Some(worktree) = &self.work.session.worktree {
            return match self.save(worktree) {
                Ok(saved) => Ok((saved.snapshot.tree, Some(saved.commit))),
                Err(Error::Conflict(reason)) => refused(&reason),
                Err(error) => Err(error),
            };
        }
        if let Some(operation) = self.files.checkout.operation_or_conflict()? {
            return refused(&format!(
                "the checkout is in the middle of {operation}. Finish or abort that"
            ));
        }
        let snapshot = self.files.look_with(Moment::BetweenTurns, touched)?;
        Ok((
            snapshot.tree,
            self.files.checkout.head()?.map(|head| head.commit),
        ))
    }

    /// The commit that a job's branch moves to.
    ///
    /// If the steps made or took in commits of their own, the branch goes back to before those.
    /// On top of them, a merge would bring the undone commits along, and take back the target's.
    fn branch_after(
        &self,
        steps: &[Step],
        head: &str,
        tree: &str,
        message: &Message,
    ) -> Result<String> {
        let first = steps.first().and_then(|step| head_at(&step.before));
        let last = steps.last().and_then(|step| head_at(&step.after));
        let mut parent = head;
        if let Some((first, last)) = first.zip(last) {
            let between = self.git.log(&[], &[format!("{first}...{last}")])?;
            if between.iter().any(|commit| Kind::of(commit).is_none()) {
                parent = first;
            }
        }
        if self.git.tree_of(parent)? == tree {
            return Ok(parent.to_owned());
        }
        self.files
            .checkout
            .commit(tree, &[parent], message.text(), None)
    }

    /// Says so if the job's target has these steps' work.
    fn if_merged(&self, steps: &[Step]) -> Result<Option<String>> {
        let work = steps
            .last()
            .filter(|step| Kind::of(&step.after) == Some(Kind::Turn));
        let work = work.and_then(|step| head_at(&step.after));
        let Some((worktree, work)) = self.work.session.worktree.as_ref().zip(work) else {
            return Ok(None);
        };
        let is_merged = Landing::on_its_target(&self.git, worktree, work)?.is_empty();
        let target = worktree.target.as_ref().filter(|_| is_merged);
        Ok(target.map(|target| format!("{target} has that work already, and is not changed. A diff shows whether another merge would take it out")))
    }

    /// Says what the undo of these steps leaves as it is.
    pub fn what_stays(&self, steps: &[Step]) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let not_kept: Vec<_> = steps
            .iter()
            .flat_map(|step| step.after.trailers(NOT_KEPT))
            .collect();
        if !not_kept.is_empty() {
            notes.push(format!(
                "no checkpoint has these as they were, so they stay as they are: {}",
                not_kept.join(", ")
            ));
        }
        let ignored = self.files.ignored()?;
        if !ignored.is_empty() {
            notes.push(format!(
                "git ignores these, so they stay as they are: {}",
                names::listed(ignored)
            ));
        }
        if self.work.session.worktree.is_none() && steps.iter().any(Step::has_moved_head) {
            notes.push(
                "HEAD moved during that work, and stays where it is: only the files went back"
                    .to_owned(),
            );
        }
        Ok(notes)
    }
}
