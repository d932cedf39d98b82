//! Several forks from one checkpoint.

use crossdex_session::{
    Checkpoint, CheckpointCommand, CheckpointKind, Command, Fork, NewCheckpoint, NewSession,
    Result, Session, SessionId, Sessions,
};
use futures_util::future::join_all;

use super::Host;

impl Host {
    /// Makes so many forks from a checkpoint, or from a new one. If one cannot be made, none is left.
    pub(crate) async fn fork_all(
        &self,
        id: SessionId,
        checkpoint_id: Option<String>,
        count: usize,
    ) -> Result<Vec<Session>> {
        let checkpoint_id = match checkpoint_id {
            Some(given) => given,
            None => {
                let now = NewCheckpoint {
                    kind: CheckpointKind::Implicit,
                    label: String::new(),
                };
                let made = self
                    .command(id, Command::Checkpoint(CheckpointCommand::Make(now)))
                    .await?;
                Checkpoint::try_from(made)?.checkpoint_id
            }
        };
        let spec = NewSession {
            fork: Some(Fork {
                session_id: id,
                before_run_id: None,
                checkpoint_id: Some(checkpoint_id),
            }),
            ..NewSession::default()
        };
        let mut forks: Vec<Session> = Vec::new();
        for _ in 0..count {
            match self.create(spec.clone()).await {
                Ok(fork) => forks.push(fork),
                Err(error) => {
                    join_all(forks.iter().map(|fork| self.discard(fork.session_id))).await;
                    return Err(error);
                }
            }
        }
        Ok(forks)
    }
}
