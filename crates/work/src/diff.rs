//! Showing what a merge would do, what a session has changed in a checkout, or what one turn did.

use std::fs;

use crossdex_session::{Changes, Diff, Error, FileDiff, Result, Worktree};
use sha2::{Digest, Sha256};

use crate::chain::NOT_KEPT;
use crate::files::{Moment, replace};
use crate::git::Git;
use crate::landing::{Landing, left_behind, only_in_commits};
use crate::messages::Message;
use crate::work::{Open, Work};
use crate::{names, summary};

const LONGEST_DIFF: u64 = 8 << 20;
const HEADING: &str = "diff --git ";

impl Work {
    /// What a merge would do, or without a worktree what has changed since the session began.
    pub fn diff(&self, is_in_a_turn: bool) -> Result<Diff> {
        self.diff_into(None, is_in_a_turn)
    }

    /// The same for a merge into another branch, if one is named.
    pub fn diff_into(&self, into: Option<&str>, is_in_a_turn: bool) -> Result<Diff> {
        if into.is_some() {
            self.worktree()?;
        }
        let mut open = self.open()?;
        let moment = if is_in_a_turn {
            Moment::InATurn
        } else {
            Moment::BetweenTurns
        };
        let mut diff = match &self.session.worktree {
            Some(worktree) => open.diff_of_job(worktree, into, moment)?,
            None => open.diff_of_checkout(moment)?,
        };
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
        between(
            &open.git,
            &first.before.tree,
            &open.chain.tip()?.ok_or_else(missing)?.tree,
        )
    }

    /// What one turn did, or has done so far.
    pub fn diff_of_turn(&self, run: &str) -> Result<Diff> {
        let mut open = self.open()?;
        let mut diff = match (open.chain.step(run)?, open.chain.start_of(run)?) {
            (Some(step), _) => {
                let not_kept = step.after.trailers(NOT_KEPT);
                let said =
                    not_kept.map(|files| format!("no checkpoint has these as they were: {files}"));
                open.warnings.extend(said);
                between(&open.git, &step.before.tree, &step.after.tree)?
            }
            (None, Some(start)) => {
                let (span, _) = open.files.look_back(&start.tree, None)?;
                between(&open.git, &span.before, &span.after)?
            }
            (None, None) => return Err(Error::Conflict("that turn has no checkpoint".to_owned())),
        };
        diff.warnings.splice(..0, open.warnings);
        Ok(diff)
    }
}

impl Open<'_> {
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

/// The way from one tree to another, with renames.
fn between(git: &Git, from: &str, to: &str) -> Result<Diff> {
    let fixed = [
        "diff-tree",
        "-r",
        "--find-renames",
        "--no-ext-diff",
        "--no-textconv",
        "--ignore-submodules=none",
    ];
    let asking = |options: &[&'static str]| [&fixed, options, &[from, to]].concat();
    let mut files = counted(&git.feed(&asking(&["--numstat", "-z"]), b"")?);
    let text = git.start_of(&asking(&["--patch"]), LONGEST_DIFF)?;
    let mut patches = by_file(&String::from_utf8_lossy(&text));
    let mut warnings = Vec::new();
    if text.len() as u64 == LONGEST_DIFF {
        patches.pop();
        warnings.push(format!(
            "the diff is over {} MiB, so {} files are only listed",
            LONGEST_DIFF >> 20,
            files.len().saturating_sub(patches.len())
        ));
    }
    for (file, patch) in files.iter_mut().zip(patches) {
        file.patch = patch;
    }
    Ok(Diff {
        files,
        warnings,
        tree: to.to_owned(),
        worktree_tree: None,
        conflicts: Vec::new(),
    })
}

/// Reads the output of `--numstat -z`. A renamed file's two paths follow its counts.
fn counted(output: &[u8]) -> Vec<FileDiff> {
    let mut fields = names::fields(output).map(|field| String::from_utf8_lossy(field).into_owned());
    let mut files = Vec::new();
    while let Some(field) = fields.next() {
        let mut cells = field.splitn(3, '\t');
        let mut count = || {
            cells
                .next()
                .and_then(|count| count.parse().ok())
                .unwrap_or(0)
        };
        let mut file = FileDiff {
            added: count(),
            removed: count(),
            path: cells.next().unwrap_or_default().to_owned(),
            ..FileDiff::default()
        };
        if file.path.is_empty() {
            file.old_path = fields.next();
            file.path = fields.next().unwrap_or_default();
        }
        files.push(file);
    }
    files
}

fn by_file(text: &str) -> Vec<String> {
    let mut patches: Vec<String> = Vec::new();
    for line in text.split_inclusive('\n') {
        match patches.last_mut() {
            // A file that became a link has its heading twice.
            Some(patch) if !line.starts_with(HEADING) || patch.starts_with(line) => {
                patch.push_str(line)
            }
            _ => patches.push(line.to_owned()),
        }
    }
    patches
}
