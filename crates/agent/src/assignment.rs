//! What an agent is given when it is started for a session. It never sees the store or the lease
//! behind these.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use crossdex_session::{Body, Draft, Environment, Error, Result, SessionId, Tip, Variables};
use tokio::sync::{Notify, OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;

use crate::files::disk::StoreFiles;

/// One start of an agent for one session.
pub struct Assignment {
    pub log: Journal,
    /// The log is a fresh copy of its parent's, and the agent must copy the parent's thread.
    pub forks: bool,
    /// The variables of the local command that last drove the session.
    pub lent: Option<Arc<Variables>>,
    /// Those of its manifest.
    pub environment: Environment,
    /// The workspaces of all sessions, which a sandbox hides.
    pub workspaces: Vec<PathBuf>,
    pub store_files: StoreFiles,
    /// Its place among the agents that may run at once. It is given back when the process ends.
    pub room: OwnedSemaphorePermit,
    pub controls: Controls,
}

/// How the host holds an agent back or ends it, whatever it is doing.
#[derive(Clone)]
pub struct Controls {
    /// While this is true the agent stands still, as another node may soon take the session.
    pub is_cut_off: watch::Receiver<bool>,
    /// Another node may have the session, so the agent is killed.
    pub lease_lost: CancellationToken,
    /// Somebody wants the agent stopped, and will not wait for it to start.
    pub start_called_off: Arc<Notify>,
}

/// A look at the end of a log.
pub type Reading<'a> = Box<dyn FnOnce(&Tip) + Send + 'a>;
/// A change at the end of a log.
pub type Writing<'a> = Box<dyn FnOnce(&mut Tip) + Send + 'a>;

/// A session's log, as its writer offers it to an agent.
#[async_trait]
pub trait SessionLog: Send + Sync {
    async fn read(&self, reading: Reading<'_>) -> Result<()>;
    /// Returns once the change is committed.
    async fn commit(&self, writing: Writing<'_>) -> Result<()>;
}

/// A [`SessionLog`] whose readings and changes can return a value.
#[derive(Clone)]
pub struct Journal {
    pub id: SessionId,
    log: Arc<dyn SessionLog>,
}

impl Journal {
    /// The journal of the session with this id.
    pub fn new(id: SessionId, log: Arc<dyn SessionLog>) -> Self {
        Self { id, log }
    }

    pub(crate) async fn look<T: Send>(&self, look: impl FnOnce(&Tip) -> T + Send) -> Result<T> {
        let mut seen = None;
        self.log
            .read(Box::new(|tip| seen = Some(look(tip))))
            .await?;
        seen.ok_or_else(not_run)
    }

    pub(crate) async fn update<T: Send>(
        &self,
        change: impl FnOnce(&mut Tip) -> T + Send,
    ) -> Result<T> {
        let mut outcome = None;
        self.log
            .commit(Box::new(|tip| outcome = Some(change(tip))))
            .await?;
        outcome.ok_or_else(not_run)
    }

    pub(crate) async fn append(&self, run_id: Option<&str>, body: Body) -> Result<()> {
        self.update(|tip| tip.push(Draft::new(run_id, body))).await
    }
}

fn not_run() -> Error {
    Error::Unavailable("the session's log was not opened".to_owned())
}
