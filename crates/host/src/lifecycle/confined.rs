//! Shell commands that run an agent's files: checks, and a set-up that runs again.

use std::sync::Arc;

use crossdex_agent::abilities_of;
use crossdex_session::{Confinement, Limit, Result, SessionRecord};
use tokio::sync::mpsc;

use super::Lifecycle;
use crate::sessions::node::detached;
use crate::sessions::supervisor::Supervisor;
use crate::workspace::exec::{Exec, MOST_SECONDS};

impl Lifecycle {
    /// Runs a shell command with no more rights than the agent has, and gives its exit code.
    /// It has an hour, or the session's time limit if that is shorter. Only a sealed session needs no supervisor for it.
    pub(super) async fn run_confined(
        &self,
        supervisor: Option<&Arc<Supervisor>>,
        session: &SessionRecord,
        command: &str,
        output: mpsc::Sender<Vec<u8>>,
    ) -> Result<i64> {
        let limits = self
            .node
            .limits
            .get()
            .in_force(session.default_limits(), session.limits);
        let seconds = limits
            .turn_seconds
            .and_then(Limit::amount)
            .map_or(MOST_SECONDS, |seconds| {
                (seconds.ceil() as u64).min(MOST_SECONDS)
            });
        let mut exec = Exec::of_shell(command);
        if let Some(supervisor) = supervisor.filter(|_| is_run_by_the_agent(session)) {
            // Starting the agent must not be dropped halfway.
            let supervisor = supervisor.clone();
            let ran =
                detached(async move { supervisor.run_in_its_sandbox(exec.argv, seconds).await })
                    .await?;
            let _ = output.send(ran.output.into_bytes()).await;
            return Ok(ran.exit_code);
        }
        exec.timeout_seconds = Some(seconds);
        exec.stdout = Some(output.clone());
        exec.stderr = Some(output.clone());
        let ran = self
            .executor
            .exec(exec, session, &session.workspace)
            .await?;
        let _ = output.send(ran.stderr.into_bytes()).await;
        Ok(ran.exit_code.into())
    }
}

/// Whether the only sandbox that the session has is its agent's own.
pub(super) fn is_run_by_the_agent(session: &SessionRecord) -> bool {
    abilities_of(session).has_policies && session.confinement == Confinement::Veiled
}
