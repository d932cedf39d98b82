//! Running a project's `setup` in a worktree.
//!
//! It runs the project's own scripts, so it has the network only on files that no agent has touched. Whenever it runs
//! again, it is held as the job is.

use std::sync::Arc;

use crossdex_session::{Result, SessionRecord, Status};
use crossdex_work::{PROJECT_FILE, Work};
use tokio::sync::mpsc;

use super::{Lifecycle, invalid};
use crate::sessions::node::blocking;
use crate::sessions::supervisor::Supervisor;
use crate::workspace::exec::Exec;

/// The last line is often not the cause.
const LINES_OF_A_FAILURE: usize = 6;
const BYTES_OF_A_FAILURE: usize = 16 << 10;

impl Lifecycle {
    /// Runs it in a new worktree, or gives a warning that says why not. The session's workspace is the worktree's top.
    pub(super) async fn set_up(
        &self,
        session: &SessionRecord,
        command: &str,
    ) -> Result<Option<String>> {
        if !(self.is_trusted)(session.project()) {
            let reason = crossdex_work::not_trusted(session.project());
            return Ok(Some(format!(
                "`setup` in {PROJECT_FILE} was not run, since {reason}"
            )));
        }
        let being_set_up = SessionRecord {
            status: Status::SettingUp,
            ..session.clone()
        };
        let ran = self
            .executor
            .exec(Exec::of_shell(command), &being_set_up, &session.workspace)
            .await?;
        if ran.exit_code == 0 {
            return self
                .node
                .on_work(session, Work::note_set_up)
                .await
                .map(|()| None);
        }
        let advice = match session.is_sealed() {
            true => ". It is sealed, so add any folder that it needs to `read` under [sandbox]",
            false => "",
        };
        invalid(format!(
            "`setup` in {PROJECT_FILE} ended with code {}: {}{advice}",
            ran.exit_code,
            last_words(&(ran.stdout + &ran.stderr))
        ))
    }

    /// The command that sets the session's worktree up, if there is one that may run.
    pub(super) fn set_up_of(&self, session: &SessionRecord) -> Result<Option<String>> {
        let command = session.worktree.as_ref().map(Work::setup_of).transpose()?;
        Ok(command
            .flatten()
            .filter(|_| (self.is_trusted)(session.project())))
    }

    /// Runs it anew in a worktree that has taken in an agent's work, and gives what the user must be told.
    pub(super) async fn renew_set_up(
        &self,
        supervisor: Option<&Arc<Supervisor>>,
        session: &SessionRecord,
    ) -> Result<Vec<String>> {
        if self.set_up_of(session)?.is_none() {
            return Ok(Vec::new());
        }
        let trial = self.node.on_work(session, Work::begin_trial).await?;
        let mut warnings = self.set_up_on_trial(supervisor, session).await?;
        if warnings.is_empty() {
            blocking(move || trial.keep_the_set_up()).await?;
        } else {
            warnings.extend(blocking(move || trial.end()).await?);
        }
        Ok(warnings)
    }

    /// Runs it anew within a trial. If it fails, all is as it was, and a warning says so.
    pub(super) async fn set_up_on_trial(
        &self,
        supervisor: Option<&Arc<Supervisor>>,
        session: &SessionRecord,
    ) -> Result<Vec<String>> {
        let Some((command, worktree)) = self.set_up_of(session)?.zip(session.worktree.as_ref())
        else {
            return Ok(Vec::new());
        };
        if !self.node.on_work(session, Work::clear_for_set_up).await? {
            return Ok(Vec::new());
        }
        let inner = session.workspace.strip_prefix(&worktree.root);
        let up = "/..".repeat(inner.map_or(0, |inner| inner.iter().count()));
        let script = format!("cd .{up} || exit; {command}");
        let (sender, pieces) = mpsc::channel(1);
        let (exit_code, output) = tokio::join!(
            self.run_confined(supervisor, session, &script, sender),
            end_of(pieces)
        );
        let exit_code = exit_code?;
        let after = move |work: &Work| work.after_set_up(exit_code == 0);
        let mut warnings = self.node.on_work(session, after).await?;
        if exit_code != 0 {
            let environment = self.node.environment_of(session.session_id).await?;
            let output = environment.without_secrets(output);
            warnings.push(format!(
                "`setup` could not be run again on these files, so what it made before is used. With no more network than the job has, it ended with code {exit_code}: {}",
                last_words(&output)
            ));
        }
        Ok(warnings)
    }
}

async fn end_of(mut pieces: mpsc::Receiver<Vec<u8>>) -> String {
    let mut end = Vec::new();
    while let Some(piece) = pieces.recv().await {
        end.extend(piece);
        end.drain(..end.len().saturating_sub(BYTES_OF_A_FAILURE));
    }
    String::from_utf8_lossy(&end).into_owned()
}

fn last_words(output: &str) -> String {
    let lines: Vec<_> = output
        .trim()
        .lines()
        .map(|line| format!("{line:.200}"))
        .collect();
    lines[lines.len().saturating_sub(LINES_OF_A_FAILURE)..].join(" | ")
}
