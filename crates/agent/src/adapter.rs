//! What the supervisor needs from a running agent, whatever its protocol. Requests to it are in
//! Codex's terms.

use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::rpc::Reply;
use crossdex_session::{
    Answer, Draft, Error, Pending, Result, SessionRecord, Tip, Turn, Variables,
};
use serde_json::Value;

pub(crate) const LOST_THREAD: &str = "The agent has lost its own record of this conversation and starts without its memory. The history here is kept.";

/// How a command ended that an agent ran for the host.
pub struct Ran {
    pub exit_code: i64,
    pub output: String,
}

/// What a running agent does alike in every protocol.
#[async_trait]
pub trait Running: Send + Sync {
    fn is_alive(&self) -> bool;
    /// Whether it has a run that input would join.
    fn has_run(&self) -> bool;
    /// The way into its seal's network, if it has a seal.
    fn entrance(&self) -> Option<crossdex_seal::Entrance>;
    /// Those that it was started with.
    fn lent_variables(&self) -> Option<&Variables>;
    /// Ends, by their processes, the commands that it started in the last `age`. False if that
    /// cannot be done here.
    async fn end_processes(&self, age: Duration) -> bool;
    fn idle_for(&self) -> Duration;
    /// Until this returns, the other methods may block the thread.
    async fn caught_up(&self);
    async fn ended(&self);
    /// What is still open is closed as interrupted.
    async fn stop(&self);
    fn response_to(&self, pending: &Pending, answer: &Answer) -> Result<Reply>;
    fn respond(&self, hitl_id: &str, reply: Reply, approves: bool);
}

/// A running agent, in the terms that the supervisor uses for all.
#[async_trait]
pub trait Adapter: Running {
    /// What the agent says from now on belongs to this run. Returns what must be logged before the
    /// run begins.
    fn expect_run(&self, _run: &str) -> Vec<Draft> {
        Vec::new()
    }
    /// For a run that was expected, and never reached the agent.
    fn abandon_run(&self) {}
    /// Whether it knew of this model when it started.
    fn has_model(&self, model: &str) -> bool;
    /// Whether it has had no turn of this session.
    fn is_blank(&self) -> bool;
    /// `turn` is the params of `turn/start`. The agent reads `briefing` first, and the history does not show it.
    async fn start_run(&self, run: &str, turn: Value, briefing: Option<String>) -> Result<()>;
    /// The turns of a thread that has just been imported, each as its events.
    async fn recall(&self) -> Result<Vec<Vec<Draft>>> {
        Err(Error::Invalid("only Codex can import a thread".to_owned()))
    }
    /// False if the agent has no turn that takes input just now.
    async fn steer(&self, turn: &Value) -> Result<bool>;
    /// False if the agent has no turn to interrupt just now.
    async fn interrupt(&self) -> bool;
    async fn relay(&self, method: &str, params: Value) -> Result<Reply>;
    /// Runs a command under the session's sandbox policy. Only an agent that has policies can.
    async fn run_command(
        &self,
        _command: Vec<String>,
        _session: &SessionRecord,
        _longest: Duration,
    ) -> Result<Ran> {
        Err(Error::Invalid(
            "this agent has no sandbox to run a command in".to_owned(),
        ))
    }
    /// Asks it to end the commands of these items. True if they are then known to be over.
    async fn end_commands(&self, item_ids: &[String]) -> bool;
    /// Takes all that came after these turns out of the agent's memory. It does no harm to ask
    /// twice.
    async fn forget_all_after(&self, kept: &[Turn]) -> Result<()>;
}

/// An adapter's own notes. Starting without them would silently cost the agent its memory.
pub(crate) fn memory_in<M: Default + serde::de::DeserializeOwned>(tip: &Tip) -> Result<M> {
    match tip.agent_state() {
        Value::Null => Ok(M::default()),
        state => M::deserialize(state).map_err(|_| {
            Error::Unavailable(format!(
                "the session {} is damaged: its tie to the agent's own thread cannot be read",
                tip.session.name
            ))
        }),
    }
}
