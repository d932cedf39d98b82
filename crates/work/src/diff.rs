//! Showing what a merge would do, what a session has changed in a checkout, or what one turn did.

use std::fs;

use crossdex_session::{Changes, Diff, DiffScope, Error, Result, Worktree};
use sha2::{Digest, Sha256};

use crate::chain::NOT_KEPT;
use crate::files::{Moment, replace};
use crate::git::Git;
use crate::landing::{Landing, left_behind, only_in_commits, unresolved};
use crate::messages::Message;
use crate::patches::Trees;
use crate::work::{Open, Work};
use crate::{names, summary};

const MOST_BRANCHES: usize = 200;

impl Work {
    /// What a merge would do, or without a worktree what has changed since the session began.
    pub fn diff(&self, is_in_a_turn: bool) -> Result<Diff> {
        self.diff_in(&DiffScope::default(), None, is_in_a_turn)
    }

    /// The diff that a scope asks for. `run` is that of its turn.
    pub fn diff_in(
        &self,
        scope: &DiffScope,
        run: Option<&str>,
        is_in_a_turn: bool,
    ) -> Result<Diff> {
        if let Some(place) = scope.file {
            let [from, to] = [&scope.from, &scope.tree].map(|id| id.as_deref().unwrap_or_default());
            let git = &self.checkout()?.git;
            return Trees { git, from, to }.one_file(place);
        }
        let mut open = self.open()?;
        let mut diff = match run {
            Some(run) => open.outline_of_turn(run)?,
            None => open.outline(scope.into.as_deref(), is_in_a_turn)?,
        };
        if !scope.outline {
            fill(&open.git, &mut diff)?;
        } else if let Some(worktree) = &self.session.worktree {
            diff.branches = open.branches_for(worktree)?;
        }
        diff.warnings.splice(..0, open.warnings);
        Ok(diff)
    }

    /// What a job has done so far, and that in figures. Without a worktree it is all that has changed since before its first run.
    pub fn work_so_far(&self, first_run: Option<&str>) -> Result<(Diff, Changes)> {
        let mut diff = match (&self.session.worktree, first_run) {
            (None, Some(run)) => self.diff_since(run)?,
            _ => self.diff(false)?,
        };
        let tree = diff.worktree_tree.clone().unwrap_or(diff.tree.clone());
        let start = self
            .session
            .job
            .as_ref()
            .and_then(|job| job.start_tree.as_ref());
        if start == Some(&tree) {
            diff.files.clear();
        }
        let changes = summary::of(&diff, tree);
        Ok((diff, changes))
    }

    fn diff_since(&self, run: &str) -> Result<Diff> {
        let open = self.open()?;
        let missing = || Error::Conflict("its first turn has no checkpoint".to_owned());
        let first = open.chain.step(run)?.ok_or_else(missing)?;
        let last = open.chain.tip()?.ok_or_else(missing)?;
        let mut diff = between(&open.git, &first.before.tree, &last.tree)?;
        fill(&open.git, &mut diff).map(|()| diff)
    }

    /// What one turn did, or has done so far.
    pub fn diff_of_turn(&self, run: &str) -> Result<Diff> {
        self.diff_in(&DiffScope::default(), Some(run), false)
    }
}

impl Open<'_> {
    fn outline(&mut self, into: Option<&str>, is_in_a_turn: bool) -> Result<Diff> {
        if into.is_some() {
            self.work.worktree()?;
        }
        let moment = if is_in_a_turn {
            Moment::InATurn
        } else {
            Moment::BetweenTurns
        };
        match &self.work.session.worktree {
            Some(worktree) => self.diff_of_job(worktree, into, moment),
            None => self.diff_of_checkout(moment),
        }
    }

    fn outline_of_turn(&mut self, run: &str) -> Result<Diff> {
        match (self.chain.step(run)?, self.chain.start_of(run)?) {
            (Some(step), _) => {
                let not_kept = step.after.trailers(NOT_KEPT);
                let said =
                    not_kept.map(|files| format!("no checkpoint has these as they were: {files}"));
                self.warnings.extend(said);
                between(&self.git, &step.before.tree, &step.after.tree)
            }
            (None, Some(start)) => {
                let (span, _) = self.files.look_back(&start.tree, None)?;
                between(&self.git, &span.before, &span.after)
            }
            (None, None) => Err(Error::Conflict("that turn has no checkpoint".to_owned())),
        }
    }

    /// Its target if that is still there, and then the user's branches, the latest first.
    fn branches_for(&self, worktree: &Worktree) -> Result<Vec<String>> {
        let all = self.git.text(&[
            "for-each-ref",
            "--sort=-committerdate",
            "--format=%(refname:lstrip=2)",
            "refs/heads",
        ])?;
        let (target, others): (Vec<_>, Vec<_>) = all
            .lines()
            .partition(|name| worktree.target.as_deref() == Some(name));
        let of_the_user = others
            .into_iter()
            .filter(|name| !name.starts_with("crossdex-") && *name != worktree.branch);
        Ok(target
            .into_iter()
            .chain(of_the_user)
            .take(MOST_BRANCHES)
            .map(str::to_owned)
            .collect())
    }

    /// Notes each conflict that was put into the worktree, and still stands.
    fn note_unresolved(
        &mut self,
        worktree: &Worktree,
        landing: &Landing,
        diff: &mut Diff,
    ) -> Result<()> {
        let unresolved = unresolved(
            &self.git,
            worktree,
            landing,
            &self.files.scratch("conflicts"),
        )?;
        diff.marked = unresolved.marked.iter().map(names::shown).collect();
        for name in unresolved.untouched {
            let name = names::shown(name);
            let (kept, lost) = match diff.files.iter().any(|file| file.path == name) {
                true => ("job", "target"),
                false => ("target", "job"),
            };
            self.warnings.push(format!(
                "{name} had a conflict that no marker can show: the {kept}'s version is in place, and the {lost}'s change would be lost"
            ));
            diff.unchosen.push(name);
        }
        Ok(())
    }

    fn diff_of_checkout(&mut self, moment: Moment) -> Result<Diff> {
        let snapshot = self.files.look(moment)?;
        let start = match &self.work.session.start_commit {
            Some(commit) => commit.clone(),
            None => self.git.text(&["mktree"])?,
        };
        self.warnings.extend(snapshot.troubles());
        self.warnings.push(
            "this session has no worktree, so the diff has everyone's changes in its checkout"
                .to_owned(),
        );
        if self.files.bystanders().next().is_some() {
            let files = names::listed(self.files.bystanders());
            self.warnings.push(format!(
                "these untracked files are not shown, since no checkpoint holds them: {files}"
            ));
        }
        between(&self.git, &start, &snapshot.tree)
    }

    fn diff_of_job(
        &mut self,
        worktree: &Worktree,
        into: Option<&str>,
        moment: Moment,
    ) -> Result<Diff> {
        let snapshot = self.files.look(moment)?;
        let work = match self.head_on_branch(worktree)? {
            _ if self.on_trial.is_some() => self.on_trial.clone().unwrap_or_default(),
            Ok(head) if moment == Moment::InATurn => self.commit_aside(&head, &snapshot.tree)?,
            Ok(head) => {
                let message = Message::saved(&self.work.session);
                // Another git may have the index, which is no reason to show nothing.
                self.commit_to_branch(worktree, head.clone(), &snapshot.tree, &message)
                    .or_else(|_| self.commit_aside(&head, &snapshot.tree))?
            }
            Err(state) => {
                let branch = &worktree.branch;
                self.warnings.push(format!(
                    "this shows only {branch}, and nothing can be merged: {state}"
                ));
                self.git.tip_of(branch)?.unwrap_or(worktree.base.clone())
            }
        };
        let landing = match into {
            None => Landing::on_its_target(&self.git, worktree, &work)?,
            Some(branch) => {
                let missing = || Error::Invalid(format!("there is no branch {branch:.100}"));
                Landing::of(
                    &self.git,
                    worktree,
                    &work,
                    into,
                    &self.git.tip_of(branch)?.ok_or_else(missing)?,
                )?
            }
        };
        self.warnings.extend(snapshot.troubles());
        self.warnings
            .extend(self.work_in_submodules(worktree, &landing.target)?);
        self.warnings.extend(left_behind(&self.files, worktree)?);
        self.warnings.extend(only_in_commits(&self.git, &landing)?);
        let mut diff = between(&self.git, &landing.target_tree, &landing.tree)?;
        diff.worktree_tree = Some(match &self.on_trial {
            Some(own) => self.git.tree_of(own)?,
            None => snapshot.tree,
        });
        diff.conflicts = landing
            .conflicts
            .iter()
            .map(|conflict| names::shown(&conflict.name))
            .collect();
        if !diff.conflicts.is_empty() {
            let files = names::listed(&diff.conflicts);
            self.warnings.push(format!(
                "it cannot be merged as it is, since the target conflicts with it in {files}"
            ));
        }
        self.note_unresolved(worktree, &landing, &mut diff)?;
        // On a full disk, only a merge that names this diff after the target has moved is the worse for it.
        let _ = replace(
            &self.note_on_diff(&landing.tree),
            self.digest(&landing)?.as_bytes(),
        );
        Ok(diff)
    }

    /// Whether a diff that named this tree showed just what the landing does. The target may have moved elsewhere since.
    pub(crate) fn was_shown(&self, tree: &str, landing: &Landing) -> Result<bool> {
        if tree == landing.tree {
            return Ok(true);
        }
        let noted = fs::read_to_string(self.note_on_diff(tree)).ok();
        Ok(noted == Some(self.digest(landing)?))
    }

    fn note_on_diff(&self, tree: &str) -> std::path::PathBuf {
        self.files
            .scratch(&format!("diff-{:.16x}", Sha256::digest(tree)))
    }

    fn digest(&self, landing: &Landing) -> Result<String> {
        let trees = [landing.target_tree.as_str(), &landing.tree];
        let changes = self.git.feed(
            &[
                &["diff-tree", "-r", "-z", "--ignore-submodules=none"][..],
                &trees,
            ]
            .concat(),
            b"",
        )?;
        Ok(format!("{:x}", Sha256::digest(changes)))
    }
}

fn between(git: &Git, from: &str, to: &str) -> Result<Diff> {
    Trees { git, from, to }.outline()
}

fn fill(git: &Git, diff: &mut Diff) -> Result<()> {
    let [from, to] = &[diff.from.clone(), diff.tree.clone()];
    Trees { git, from, to }.fill(diff)
}
