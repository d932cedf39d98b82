//! Deleting sessions, and the workspaces that the host made for them.

use std::sync::Arc;

use crossdex_session::{Result, Time};

use super::Lifecycle;
use crate::sessions::supervisor::Supervisor;

const UNUSED_SESSIONS_LAST_MS: u64 = 7 * 24 * 3600 * 1000;
const TIME_TO_CLAIM_MS: u64 = 60_000;

impl Lifecycle {
    /// Deletes a session, unless that would lose work.
    pub async fn destroy(&self, supervisor: Arc<Supervisor>) -> Result<()> {
        let session = self.node.store.logs.load(supervisor.log.id).await?.session;
        if self.check_merged(&session).await? && session.damage.is_none() {
            // The agent may have written meanwhile.
            supervisor.stop().await?;
            self.check_merged(&session).await?;
        }
        self.discard(supervisor).await
    }

    /// Deletes a session with all its work.
    pub async fn discard(&self, supervisor: Arc<Supervisor>) -> Result<()> {
        let id = supervisor.log.id;
        let workspace = self.node.store.logs.load(id).await?.session.workspace;
        let unsettled = self.managed.unsettle(&workspace)?;
        supervisor.destroy().await?;
        self.node.shells.forget(id);
        // So that no earlier copy of its rows is left in the write-ahead log.
        let _ = self.node.store.give_space_back().await;
        if let Some(unsettled) = unsettled {
            self.managed.settle(unsettled).await?;
        }
        Ok(())
    }

    /// Deletes the sessions that a TUI opened and never used, and those whose making was cut short.
    pub async fn delete_abandoned(&self) -> Result<()> {
        let ago = |ms| Time(Time::now().0.saturating_sub(ms));
        // Another node may be between copying a log and claiming the copy.
        let begun_before = if self.node.store.is_shared() {
            ago(TIME_TO_CLAIM_MS)
        } else {
            Time(u64::MAX)
        };
        let logs = &self.node.store.logs;
        for workspace in logs
            .delete_abandoned(ago(UNUSED_SESSIONS_LAST_MS), begun_before)
            .await?
        {
            if let Some(unsettled) = self.managed.unsettle(&workspace)? {
                self.managed.settle(unsettled).await?;
            }
        }
        Ok(())
    }
}
