//! Giving a new session a worktree.

use std::path::Path;

use crossdex_session::{NewSession, Result, SessionRecord, Status, names};
use crossdex_work::{PROJECT_FILE, Work, WorktreeOrder};

use super::{Lifecycle, NewRecord, invalid};
use crate::sessions::node::blocking;
use crate::workspace::exec::Exec;
use crate::workspace::managed;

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
}
