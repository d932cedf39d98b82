//! Merging a job into a branch.
//!
//! It goes ahead only in these states, and names any other:
//!
//! - The worktree is still ours, on its own branch, with git at rest, and commits can hold all its work.
//! - No checkout has the target, or one has it with git at rest. No rebase or bisect will go back to it.
//! - No other session is at work in either.

use std::time::Duration;

use crossdex_session::{Error, Merge, MergeOutcome, Merged, Result, Worktree, hint};

use crate::files::{Checkout, Repository, Switch, Switched};
use crate::git::{RefLock, RefMove, branch_ref, refused};
use crate::landing::{Fold, Landing, left_behind, only_in_commits, passed_over, tree_to_resolve};
use crate::messages::{Kind, Message};
use crate::names;
use crate::target::{Occupant, targets_checkout};
use crate::trial::Trial;
use crate::work::{Open, Work};

const TRIES: u32 = 20;

/// What a merged tree must have passed before the target is moved to it.
pub enum Gate {
    Open,
    /// A check. This is the tree that has passed it, if any has.
    Passed(Option<String>),
}

/// How far a merge has come.
pub enum Merging {
    Ended(Merged),
    /// The worktree has the merged files, for the check to judge. Nothing is merged yet.
    OnTrial(Box<Trial>),
    /// It is at work in the worktree or in the target's checkout, so nothing is merged.
    Occupied(Occupant),
}

/// One merge, with the locks that it needs.
struct Merger<'m, 'w> {
    open: &'m mut Open<'w>,
    repository: Repository,
    worktree: &'m Worktree,
    gate: &'m Gate,
    asked: &'m Merge,
    occupants: &'m [Occupant],
    into: String,
    work: String,
}

/// What came of one try.
enum Try {
    Ended(MergeOutcome),
    OnTrial(Box<Trial>),
    Occupied(Occupant),
    /// Another git was quicker, as these words say.
    Overtaken(String),
}

impl Work {
    /// Moves the target to exactly the tree that a diff shows.
    pub fn merge(&self, asked: &Merge, occupants: &[Occupant]) -> Result<Merged> {
        match self.merge_through(&Gate::Open, asked, occupants)? {
            Merging::Ended(merged) => Ok(merged),
            Merging::OnTrial(_) => refused("nothing was merged"),
            Merging::Occupied(occupant) => Err(occupant.refusal()),
        }
    }

    /// The same, if that tree has passed the gate.
    pub fn merge_through(
        &self,
        gate: &Gate,
        asked: &Merge,
        occupants: &[Occupant],
    ) -> Result<Merging> {
        let worktree = self.worktree()?;
        let not_merged = |error| match error {
            Error::Conflict(reason) => Error::Conflict(format!("nothing was merged: {reason}")),
            error => error,
        };
        let mut open = self.open().map_err(not_merged)?;
        let merging = open.merge(worktree, gate, asked, occupants);
        merging.map_err(|error| not_merged(open.with_warnings(error)))
    }
}

impl Open<'_> {
    fn merge(
        &mut self,
        worktree: &Worktree,
        gate: &Gate,
        asked: &Merge,
        occupants: &[Occupant],
    ) -> Result<Merging> {
        let Some(into) = asked.into.clone().or(worktree.target.clone()) else {
            return refused(&format!(
                "the worktree came from no branch{}",
                hint("name one with --into")
            ));
        };
        if let Some(occupant) = Occupant::first_in(occupants, &worktree.root) {
            return Ok(Merging::Occupied(occupant));
        }
        let repository = self.lock_repository()?;
        let work = self.save_all(worktree)?;
        let mut notes = left_behind(&self.files, worktree)?;
        let merger = Merger {
            open: self,
            repository,
            worktree,
            gate,
            asked,
            occupants,
            into,
            work,
        };
        let mut reason = String::new();
        for tries in 1..=TRIES {
            match merger.try_once(&mut notes)? {
                Try::Ended(outcome) => {
                    let warnings = [merger.open.warnings.clone(), notes].concat();
                    return Ok(Merging::Ended(Merged { outcome, warnings }));
                }
                Try::OnTrial(trial) => return Ok(Merging::OnTrial(trial)),
                Try::Occupied(occupant) => return Ok(Merging::Occupied(occupant)),
                Try::Overtaken(by) => reason = by,
            }
            std::thread::sleep(Duration::from_millis(7) * tries);
        }
        refused(&format!("it was tried {TRIES} times, and last {reason}"))
    }
}

impl Merger<'_, '_> {
    /// `notes` is what the user is told if it ends.
    fn try_once(&self, notes: &mut Vec<String>) -> Result<Try> {
        let Self {
            open,
            worktree,
            asked,
            work,
            ..
        } = self;
        let into = self.into.clone();
        let git = &open.git;
        let target = self.tip_of_target()?;
        let checkout = self.targets_checkout()?;
        if let Some(checkout) = &checkout
            && let Some(occupant) = Occupant::first_in(self.occupants, checkout.root())
        {
            return Ok(Try::Occupied(occupant));
        }
        let landing = Landing::of(git, worktree, work, Some(&into), &target)?;
        if landing.is_empty() {
            // A conflict that git settled for the target's side leaves nothing to merge, and has lost the job's work.
            open.check_resolved(worktree, &landing, asked.as_it_is)?;
            return Ok(Try::Ended(MergeOutcome::NothingToMerge { into }));
        }
        // With a conflict nothing lands, and the markers name commits that are made anew each time.
        if let Some(tree) = &asked.tree
            && landing.conflicts.is_empty()
            && !open.was_shown(tree, &landing)?
        {
            return refused("the files have changed since that diff; read it again");
        }
        open.check_resolved(worktree, &landing, asked.as_it_is)?;
        if !landing.conflicts.is_empty() {
            return self.on_conflict(&landing);
        }
        if matches!(self.gate, Gate::Passed(tree) if tree.as_ref() != Some(&landing.tree)) {
            return self.put_on_trial(&landing);
        }

        let shared = git.shared_by(&target, work)?;
        let fold = Fold {
            checkout: &open.files.checkout,
            session: &open.work.session,
            work,
            commits: &landing.commits(git)?,
            onto: &target,
            shared: shared.as_deref(),
            tree: &landing.tree,
            body: asked.body.as_deref(),
            message: asked
                .message
                .as_deref()
                .filter(|text| !text.trim().is_empty()),
            squashes: asked.squash,
            scratch: open.files.scratch("fold"),
        };
        let commit = fold.commit()?;
        let mut new_notes = passed_over(
            &open.files.checkout,
            worktree,
            &["pre-commit", "commit-msg", "pre-merge-commit"],
        );
        if !asked.squash {
            new_notes.extend(only_in_commits(git, &landing)?);
        }
        let moved = self.move_target(checkout.as_ref(), &landing, &commit)?;
        Ok(match moved {
            Some(reason) => Try::Overtaken(reason),
            None => {
                notes.extend(new_notes);
                Try::Ended(MergeOutcome::Merged { into, commit })
            }
        })
    }

    /// Gives the worktree the merged files, as a commit, so that git shows a check no changes.
    fn put_on_trial(&self, landing: &Landing) -> Result<Try> {
        let Self { open, work, .. } = self;
        let mut commit = work.clone();
        if open.git.tree_of(work)? != landing.tree {
            let message = Message::checkpoint(
                Kind::Conflict,
                &format!("Take in {}", self.into),
                &open.work.session,
            );
            commit = open.files.checkout.commit(
                &landing.tree,
                &[work, &landing.target],
                message.text(),
                None,
            )?;
        }
        let trial = open.begin_trial_of(&commit, work, &landing.tree)?;
        if commit != *work {
            let switch = open.move_of_branch(self.worktree, work, &commit, "trying the merge");
            open.switch_or_refuse(&self.repository, &switch)?;
        }
        let trial = open.hide_strangers(self.worktree, trial)?;
        Ok(Try::OnTrial(Box::new(trial)))
    }

    /// Moves the target, with its checkout's files if it has one. Otherwise gives what overtook it.
    fn move_target(
        &self,
        checkout: Option<&Checkout>,
        landing: &Landing,
        commit: &str,
    ) -> Result<Option<String>> {
        let moves = vec![RefMove {
            name: branch_ref(&self.into),
            from: landing.target.clone(),
            to: commit.to_owned(),
        }];
        let deed = format!(
            "the merge of {} into {}",
            self.open.work.session.name, self.into
        );
        let Some(checkout) = checkout else {
            let lock = match RefLock::take(&self.open.git, &moves, &format!("crossdex: {deed}")) {
                Err(Error::Conflict(reason)) => return Ok(Some(reason)),
                taken => taken?,
            };
            if self.targets_checkout()?.is_some() {
                return Ok(Some("the branch was checked out".to_owned()));
            }
            return lock.commit().map(|()| None);
        };
        let switch = Switch {
            root: checkout.root().to_owned(),
            git_dir: checkout.git_dir.clone(),
            workspace: checkout.root().to_owned(),
            from: landing.target_tree.clone(),
            to: landing.tree.clone(),
            branch: Some(self.into.clone()),
            moves,
            stays_sparse: true,
            deed,
        };
        match self.repository.switch(&checkout.git, &switch)? {
            Switched::Done => Ok(None),
            Switched::Overtaken(reason) => Ok(Some(reason)),
            // What looked uncommitted may have been a commit or a switch under way.
            Switched::InTheWay(_) if self.has_moved(checkout, landing)? => {
                Ok(Some("the branch moved".to_owned()))
            }
            Switched::InTheWay(files) => refused(&format!(
                "{} has uncommitted changes in {}. Commit or stash them, and merge again",
                checkout.root().display(),
                names::listed(files)
            )),
        }
    }

    fn has_moved(&self, checkout: &Checkout, landing: &Landing) -> Result<bool> {
        let head = checkout.head()?;
        Ok(head.is_none_or(|head| {
            head.commit != landing.target || head.branch.as_ref() != Some(&self.into)
        }))
    }

    fn tip_of_target(&self) -> Result<String> {
        let Self {
            open,
            worktree,
            asked,
            into,
            ..
        } = self;
        match open.git.tip_of(into)? {
            Some(target) if *into != worktree.branch => Ok(target),
            Some(_) => refused(&format!(
                "{into} is the job's own branch{}",
                hint("name another with --into")
            )),
            None if asked.into.is_some() => refused(&format!(
                "there is no branch {into:.100}{}",
                hint("make it with `git branch`, or use `crossdex sessions push --branch`")
            )),
            None => refused(&format!(
                "its target {into} is gone{}",
                hint("name another branch with --into")
            )),
        }
    }

    fn targets_checkout(&self) -> Result<Option<Checkout>> {
        targets_checkout(self.open, self.worktree, &self.into)
    }

    /// Refuses, or commits the conflict to the job's branch. The agent then only has to edit files.
    fn on_conflict(&self, landing: &Landing) -> Result<Try> {
        let Self {
            open, into, work, ..
        } = self;
        let session = &open.work.session;
        let files = Vec::from_iter(
            landing
                .conflicts
                .iter()
                .map(|conflict| names::shown(&conflict.name)),
        );
        // The job would lose those commits' changes, and its own target would lose them at the next merge.
        if landing.leaves_out_commits && Some(into) != self.worktree.target.as_ref() {
            return refused(&format!(
                "{into} conflicts with it in {}, and lacks commits that it stands on{}",
                names::listed(&files),
                hint(format!("start a job with --base {into} for that"))
            ));
        }
        if !self.asked.resolve {
            return refused(&format!(
                "{into} conflicts with it in {}{}",
                names::listed(&files),
                hint(format!(
                    "`crossdex sessions merge {} --resolve` has the agent resolve that",
                    session.name
                ))
            ));
        }
        let checkout = &open.files.checkout;
        let tree = tree_to_resolve(&open.git, landing, &open.files.scratch("conflicts"))?;
        let message = Message::checkpoint(
            Kind::Conflict,
            &format!("Take in {into}, with its conflicts"),
            session,
        );
        let switch = Switch {
            root: checkout.root().to_owned(),
            git_dir: checkout.git_dir.clone(),
            workspace: session.workspace.clone(),
            from: work.clone(),
            moves: vec![RefMove {
                name: branch_ref(&self.worktree.branch),
                from: work.clone(),
                to: checkout.commit(&tree, &[work, &landing.target], message.text(), None)?,
            }],
            to: tree,
            // The agent must see each file that conflicts.
            stays_sparse: false,
            branch: Some(self.worktree.branch.clone()),
            deed: format!(
                "putting the conflict with {into} into the worktree of {}",
                session.name
            ),
        };
        match self.repository.switch(&open.git, &switch)? {
            Switched::Done => Ok(Try::Ended(MergeOutcome::Resolving {
                into: into.clone(),
                files,
            })),
            Switched::Overtaken(reason) => Ok(Try::Overtaken(reason)),
            Switched::InTheWay(files) => refused(&format!(
                "these in the worktree are in the way of files that {into} has: {}",
                names::listed(files)
            )),
        }
    }
}
