//! What the supervisor needs from a running agent, whatever its protocol. Requests to it are in Codex's terms.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::rpc::Reply;
use crossdex_session::{Answer, Pending, Result, Turn};
use serde_json::Value;

use crate::Protocol;
use crate::acp::Acp;
use crate::agents::Known;
use crate::codex::Codex;
use crate::log::Log;

pub(crate) const LOST_THREAD: &str =
    "The agent has lost its own record of this conversation and starts without its memory. The history here is kept.";

/// What a [`Peer`](crate::peer::Peer) does alike for every protocol.
#[async_trait]
pub(crate) trait Running: Send + Sync {
    fn is_alive(&self) -> bool;
    fn has_run(&self) -> bool;
    fn idle_for(&self) -> Duration;
    async fn ended(&self);
    /// What is still open is closed as interrupted.
    async fn stop(&self);
    fn response_to(&self, pending: &Pending, answer: &Answer) -> Result<Reply>;
    fn respond(&self, hitl_id: &str, reply: Reply, approves: bool);
}

#[async_trait]
pub(crate) trait Adapter: Running {
    /// `turn` is the params of `turn/start`.
    async fn start_run(&self, run: &str, turn: Value) -> Result<()>;
    /// False if the agent has no turn that takes input just now.
    async fn steer(&self, turn: &Value) -> Result<bool>;
    /// False if the agent has no turn to interrupt just now.
    async fn interrupt(&self) -> bool;
    async fn relay(&self, method: &str, params: Value) -> Result<Reply>;
    /// Takes these turns, the last of the history, out of the agent's memory.
    async fn forget(&self, turns: &[Turn]) -> Result<()>;
}

/// `forks`: the log is a fresh copy of its parent's, and the agent must copy the parent's thread.
pub(crate) async fn start(known: &Known, log: Arc<Log>, forks: bool) -> Result<Arc<dyn Adapter>> {
    Ok(match known.spec.protocol {
        Protocol::Codex => Codex::start(&known.spec, log, forks).await?,
        Protocol::Acp => Acp::start(&known.spec, log, forks).await?,
    })
}
