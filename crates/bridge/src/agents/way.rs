//! What differs between protocols when an agent is launched.

use std::time::SystemTime;

use anyhow::{Result, bail};
use async_trait::async_trait;
use crossdex_agent::{ModelChoice, ModelWish, Purpose};
use crossdex_session::{SessionRecord, ThreadFile};
use tokio::process::Command;

use super::installed::InstalledAgent;

/// The way to launch the agents of one protocol, and to put them on the gateway.
#[async_trait]
pub(super) trait Way: Send + Sync {
    /// The command that starts the agent, on the gateway or on its own login.
    async fn command(&self, agent: &InstalledAgent, purpose: Purpose<'_>) -> Result<Command>;

    /// The session's model on the gateway. `None` if it is on its own login.
    async fn on_gateway(
        &self,
        agent: &InstalledAgent,
        session: &SessionRecord,
        wish: ModelWish<'_>,
    ) -> Result<Option<ModelChoice>, String>;

    /// When the user's own settings for the agent were last changed, if it reads them only as it starts.
    fn settings_changed_at(&self) -> Option<SystemTime> {
        None
    }

    /// Whether a model that is not listed may work too.
    fn takes_any_model(&self, _agent: &InstalledAgent) -> bool {
        false
    }

    /// Puts the files of an imported thread where the agent will find them.
    fn keep_thread(
        &self,
        agent: &InstalledAgent,
        _files: &[ThreadFile],
        _session: &SessionRecord,
    ) -> Result<()> {
        bail!(agent.cannot_import())
    }
}
