//! Checks: shell commands that judge a session's work, asked for now or to follow a run.

use std::sync::Arc;

use crossdex_agent::abilities_of;
use crossdex_session::{
    Check, DueCheck, Error, Excerpt, Input, Result, SessionRecord, Tip, TurnStatus,
};

use super::{Lifecycle, invalid};
use crate::sessions::node::detached;
use crate::sessions::supervisor::Supervisor;
use crate::workspace::exec::{Exec, MOST_SECONDS};

const LONGEST_CHECK: usize = 4096;
/// How much of a check's output the session's record keeps.
const LINES_KEPT: usize = 40;
const LONGEST_LINE_KEPT: usize = 500;

/// Refuses a command that is blank or too long.
pub(crate) fn check_is_a_check(command: &str) -> Result<()> {
    if command.trim().is_empty() || command.len() > LONGEST_CHECK {
        return invalid(format!(
            "a check is a shell command of 1 to {LONGEST_CHECK} bytes"
        ));
    }
    Ok(())
}

impl Lifecycle {
    /// Gives the session its input. Its check, if it has one, runs when the run is done, whether or not a client waits.
    pub async fn input_with_check(
        self: &Arc<Self>,
        supervisor: Arc<Supervisor>,
        input: Input,
    ) -> Result<String> {
        if let Some(command) = &input.check {
            check_is_a_check(command)?;
        }
        let run = supervisor.clone().input(input).await?;
        let has_check = |tip: &Tip| tip.session.awaited_check().is_some();
        if supervisor.log.look(has_check).await? {
            tokio::spawn(self.clone().run_due_check(supervisor));
        }
        Ok(run)
    }

    async fn run_due_check(self: Arc<Self>, supervisor: Arc<Supervisor>) -> Result<()> {
        // A repeated input must not run it a second time.
        let _alone = supervisor.due_check.lock().await;
        let log = &supervisor.log;
        tokio::select! {
            () = log.wait_until(|tip| tip.fold.run.is_none() || tip.session.awaited_check().is_none()) => {}
            () = log.lost.cancelled() => return Ok(()),
        }
        let session = supervisor.session().await?;
        let Some(command) = session.awaited_check() else {
            return Ok(());
        };
        let obstacle = match session.last_turn_status {
            Some(TurnStatus::Completed) => self
                .check(&supervisor, command.to_owned())
                .await
                .err()
                .map(|error| error.to_string()),
            _ => Some("the turn did not finish".to_owned()),
        };
        // In a worktree, what the check has changed goes with the turn, and so with its undo.
        if session.worktree.is_some() && obstacle.is_none() {
            let excerpt = log.node.store.logs.excerpt(log.id, Excerpt::tip()).await?;
            if let Some(turn) = excerpt.turns.last() {
                supervisor.renew_checkpoint(turn).await?;
            }
        }
        let finish = |tip: &mut Tip| match obstacle {
            _ if tip.session.last_run_at != session.last_run_at => {}
            Some(reason) => tip.session.give_up_check(&reason),
            None => tip.session.due_check = None,
        };
        log.update(finish).await
    }

    /// Runs a check now, and records its verdict unless another run has begun meanwhile.
    pub async fn check(&self, supervisor: &Arc<Supervisor>, command: String) -> Result<Check> {
        check_is_a_check(&command)?;
        let _checking = supervisor.checks.read().await;
        let session = supervisor.idle("checking").await?;
        let (exit_code, output) = tokio::select! {
            ran = self.run_check(supervisor, &session, &command) => ran?,
            () = supervisor.checks_called_off.notified() => {
                // An agent ends a command that it runs for the host only as it stops.
                if is_run_by_the_agent(&session) {
                    supervisor.stop().await?;
                }
                return Err(Error::Conflict("it was cancelled".to_owned()));
            }
        };
        let environment = self.node.environment_of(session.session_id).await?;
        let output = environment.without_secrets(output);
        let kept = Check {
            command,
            exit_code,
            output: last_lines(&output),
        };
        let record = |tip: &mut Tip| {
            if tip.session.last_run_at == session.last_run_at {
                tip.session.check = Some(kept.clone());
                tip.session
                    .due_check
                    .take_if(|due| matches!(due, DueCheck::NotRun(_)));
            }
        };
        supervisor.log.update(record).await?;
        Ok(Check { output, ..kept })
    }

    /// Gives its exit code and its output.
    async fn run_check(
        &self,
        supervisor: &Arc<Supervisor>,
        session: &SessionRecord,
        command: &str,
    ) -> Result<(i64, String)> {
        let exec = Exec::of_shell(command);
        if is_run_by_the_agent(session) {
            // Starting the agent must not be dropped halfway.
            let supervisor = supervisor.clone();
            let ran =
                detached(
                    async move { supervisor.run_in_its_sandbox(exec.argv, MOST_SECONDS).await },
                )
                .await?;
            return Ok((ran.exit_code, ran.output));
        }
        let ran = self
            .executor
            .exec(exec, session, &session.workspace)
            .await?;
        Ok((ran.exit_code.into(), ran.stdout + &ran.stderr))
    }
}

/// Whether the only sandbox that the session has is its agent's own.
fn is_run_by_the_agent(session: &SessionRecord) -> bool {
    abilities_of(session).has_policies && !session.is_sealed()
}

fn last_lines(output: &str) -> String {
    let lines = output.trim_end().lines().rev().take(LINES_KEPT);
    let mut kept: Vec<_> = lines
        .map(|line| format!("{line:.LONGEST_LINE_KEPT$}"))
        .collect();
    kept.reverse();
    kept.join("\n")
}
