//! A session's work on its files, from a fresh worktree to the merge.

use std::path::Path;
use std::sync::Arc;

use crossdex_session::{
    Activity, Diff, Error, Input, Merge, Merged, NewSession, Result, SessionRecord, Tip, Variables,
    names,
};

use super::{Lifecycle, NewRecord, invalid};
use crate::sessions::supervisor::Supervisor;
use crate::workspace::changes;
use crate::workspace::exec::Exec;
use crate::workspace::git::{Git, blocking};
use crate::workspace::merge::{Merger, has_unmerged_work};
use crate::workspace::worktree::{self, PROJECT_FILE, WorktreeOrder};

const LONGEST_SUBJECT: usize = 72;

impl Lifecycle {
    /// `None` outside a checkout.
    pub(super) async fn head_of(&self, folder: &Path) -> Option<String> {
        if !folder
            .ancestors()
            .any(|folder| folder.join(".git").exists())
        {
            return None;
        }
        let environment = self.executor.environment.clone();
        let folder = folder.to_owned();
        blocking(move || Git::at(&environment, &folder, None)?.commit_of("HEAD"))
            .await
            .ok()?
    }

    /// Moves a new session into a worktree in `managed`, which is an empty workspace of the host's.
    pub(super) async fn give_a_worktree(
        &self,
        new: &mut NewRecord,
        spec: &NewSession,
        managed: &Path,
    ) -> Result<()> {
        let session = &mut new.session;
        let [short, long] = names::made_up(session.session_id);
        let order = WorktreeOrder {
            environment: self.executor.environment.clone(),
            folder: session.workspace.clone(),
            parent: session.worktree.take(),
            base: spec
                .worktree
                .as_ref()
                .and_then(|worktree| worktree.base.clone()),
            branches: [session.title.as_ref().unwrap_or(&short), &long]
                .map(|name| format!("crossdex-{name}")),
            takes_changes: spec.fork.is_some(),
        };
        let managed = managed.to_owned();
        let made = blocking(move || order.make(&managed)).await?;
        new.warnings.extend(made.warnings);
        session.start_commit = Some(made.worktree.base.clone());
        session.worktree = Some(made.worktree.clone());
        session.workspace.clone_from(&made.worktree.root);
        if let Some(command) = made.setup {
            new.warnings.extend(self.set_up(session, &command).await?);
        }
        if let Some(tree) = made.changes {
            let environment = self.executor.environment.clone();
            blocking(move || {
                worktree::bring_to(&worktree::open(&environment, &made.worktree)?, &tree)
            })
            .await?;
        }
        session.workspace = made.workspace;
        Ok(())
    }

    /// Runs the project's `setup`, or gives a warning that says why not.
    async fn set_up(&self, session: &SessionRecord, command: &str) -> Result<Option<String>> {
        if !(self.is_trusted)(session.project()) {
            let project = session.project().display();
            return Ok(Some(format!(
                "`setup` in {PROJECT_FILE} was not run, since you have not told Codex to trust {project}; `crossdex run` there asks"
            )));
        }
        let ran = self
            .executor
            .exec(Exec::of_shell(command), session, &session.workspace)
            .await?;
        if ran.exit_code == 0 {
            return Ok(None);
        }
        let output = ran.stdout + &ran.stderr;
        let last_words = output.trim().lines().last().unwrap_or_default();
        invalid(format!(
            "`setup` in {PROJECT_FILE} ended with code {}: {last_words:.500}",
            ran.exit_code
        ))
    }

    /// Refuses if deleting the session would lose work. False if it has no worktree.
    pub(super) async fn check_merged(&self, session: &SessionRecord) -> Result<bool> {
        // A damaged record no longer says.
        let Some(worktree) = session
            .worktree
            .clone()
            .or_else(|| self.managed.worktree_around(&session.workspace))
        else {
            return Ok(false);
        };
        let environment = self.executor.environment.clone();
        let name = &session.name;
        let doubt = match blocking(move || has_unmerged_work(&environment, &worktree)).await {
            Ok(false) => return Ok(true),
            Ok(true) => "has work that is not merged".to_owned(),
            Err(error) => format!("may have work that is not merged ({error})"),
        };
        Err(Error::Conflict(format!(
            "{name} {doubt}; use `crossdex sessions merge {name}`, or --force to delete that too"
        )))
    }

    /// Shows what the session has changed since it began.
    pub(crate) async fn diff(&self, session: SessionRecord) -> Result<Diff> {
        let environment = self.executor.environment.clone();
        blocking(move || changes_of(&session, &environment)).await
    }

    /// Merges the session's worktree, and has its agent resolve a conflict if that was asked for.
    pub(crate) async fn merge(
        self: &Arc<Self>,
        supervisor: Arc<Supervisor>,
        asked: Merge,
    ) -> Result<Merged> {
        let still = supervisor.hold_still().await;
        let session = idle(&supervisor, "merging").await?;
        let Some(worktree) = session.worktree.clone() else {
            return invalid(format!(
                "{} has no worktree, so its work is in {} already",
                session.name,
                session.workspace.display()
            ));
        };
        let topic = session
            .title
            .as_ref()
            .filter(|title| **title != session.name)
            .unwrap_or(&session.preview);
        let subject = topic
            .lines()
            .find(|line| !line.trim().is_empty())
            .unwrap_or(&session.name);
        let merger = Merger {
            environment: self.executor.environment.clone(),
            worktree,
            topic: format!("{subject:.LONGEST_SUBJECT$}"),
            session: session.name,
            asked,
        };
        let merged = {
            let _turn = self.merging.lock().await;
            blocking(move || merger.merge()).await?
        };
        let (Merged::Merged { into, .. }
        | Merged::NothingToMerge { into }
        | Merged::Resolving { into, .. }) = &merged;
        let note_target = |tip: &mut Tip| {
            if let Some(worktree) = &mut tip.session.worktree {
                worktree.target = Some(into.clone());
            }
        };
        supervisor.log.update(note_target).await?;
        drop(still);
        if let Merged::Resolving { into, files } = &merged {
            let text = format!(
                "The branch {into} has been merged into your work, with conflicts in: {}. Edit those files so that both sides' \
                 intent is kept and no conflict marker is left. A binary or deleted file has no marker: put its right version in place. Do not commit.",
                files.join(", ")
            );
            let input = Input {
                text,
                ..Input::default()
            };
            self.input_with_check(supervisor, input).await?;
        }
        Ok(merged)
    }
}

fn changes_of(session: &SessionRecord, environment: &Variables) -> Result<Diff> {
    if let Some(worktree) = &session.worktree {
        let git = worktree::open(environment, worktree)?;
        let start = changes::starting_point(&git, worktree)?;
        let mut diff = changes::diff(&git, Some(&start), &worktree.copied)?;
        diff.warnings
            .extend(changes::ignored_warning(&git, &worktree.copied)?);
        return Ok(diff);
    }
    let git = worktree::checkout_of(environment, &session.workspace)?;
    let start = match &session.start_commit {
        Some(commit) => Some(commit.clone()),
        None => git.commit_of("HEAD")?,
    };
    let mut diff = changes::diff(&git, start.as_deref(), &[])?;
    let warning =
        "this session has no worktree, so the diff has everyone's changes in its checkout";
    diff.warnings.push(warning.to_owned());
    Ok(diff)
}

/// The session's record, or a refusal of the deed if it is working.
pub(super) async fn idle(supervisor: &Supervisor, deed: &str) -> Result<SessionRecord> {
    let session = supervisor.session().await?;
    if session.activity != Activity::Idle {
        return Err(Error::Conflict(format!(
            "{} is working; wait for it or cancel it before {deed}",
            session.name
        )));
    }
    Ok(session)
}
