//! Giving a new session a worktree.

use std::path::Path;

use crossdex_session::{NewSession, Result, SessionRecord, Status, Tip, names};
use crossdex_work::{PROJECT_FILE, Work, WorktreeOrder};

use super::{Lifecycle, NewRecord, invalid};
use crate::sessions::node::blocking;
use crate::sessions::supervisor::Supervisor;
use crate::workspace::exec::Exec;
use crate::workspace::managed;

/// The last line is often not the cause.
const LINES_OF_A_FAILURE: usize = 6;

impl Lifecycle {
    /// Moves a new session into a worktree at `root`, which is an empty workspace of the host's.
    pub(super) async fn give_a_worktree(
        &self,
        new: &mut NewRecord,
        spec: &NewSession,
        root: &Path,
    ) -> Result<()> {
        let session = &mut new.session;
        let [short, long] = names::made_up(session.session_id);
        let order = WorktreeOrder {
            variables: self.node.variables.clone(),
            records: self.node.records.clone(),
            root: root.to_owned(),
            folder: session.workspace.clone(),
            parent: session.worktree.take(),
            base: spec
                .worktree
                .as_ref()
                .and_then(|worktree| worktree.base.clone()),
            start: new.files.take(),
            names: [session.title.clone().unwrap_or(short), long],
        };
        let root = root.to_owned();
        let made = blocking(move || order.make(|worktree| managed::note(&root, worktree))).await?;
        new.warnings.extend(made.warnings);
        session.start_commit = Some(made.worktree.base.clone());
        session.workspace.clone_from(&made.worktree.root);
        session.worktree = Some(made.worktree);
        if let Some(command) = made.setup {
            session.status = Status::SettingUp;
            new.warnings.extend(self.set_up(session, &command).await?);
            self.node.on_work(session, Work::overlook_set_up).await?;
        }
        session.workspace = made.workspace;
        Ok(())
    }

    /// Sets a worktree up anew that has taken over other jobs' work, and notes that none of that is its own.
    pub(crate) async fn start_from_here(
        &self,
        supervisor: &Supervisor,
        session: &SessionRecord,
    ) -> Result<()> {
        if let Some(command) = session
            .worktree
            .as_ref()
            .map(Work::setup_of)
            .transpose()?
            .flatten()
        {
            let being_set_up = SessionRecord {
                status: Status::SettingUp,
                ..session.clone()
            };
            supervisor
                .unless_called_off(self.set_up(&being_set_up, &command))
                .await??;
            self.node.on_work(session, Work::overlook_set_up).await?;
        }
        let (_, changes) = self.work_so_far(session).await?;
        let note = |tip: &mut Tip| {
            if let Some(job) = &mut tip.session.job {
                job.start_tree = Some(changes.tree);
            }
        };
        supervisor.log.update(note).await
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
        let lines: Vec<_> = output
            .trim()
            .lines()
            .map(|line| format!("{line:.200}"))
            .collect();
        let last_words = lines[lines.len().saturating_sub(LINES_OF_A_FAILURE)..].join(" | ");
        let advice = match session.is_sealed() {
            true => ". It is sealed, so add any folder that it needs to `read` under [sandbox]",
            false => "",
        };
        invalid(format!(
            "`setup` in {PROJECT_FILE} ended with code {}: {last_words}{advice}",
            ran.exit_code
        ))
    }
}
