//! An agent's process as a JSON-RPC peer whose every word goes into a session's log.

mod pump;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{Answer, Error, Pending, Permission, Result};
use rustix::process::Signal;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

use crate::adapter::Running;
use crate::environment::Environment;
use crate::log::Log;
use crate::process::{Input, Process};
use crate::tip::Draft;
use crate::{AgentSpec, Purpose};

/// For requests that the agent answers at once, unless it hangs.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// One protocol's reading of what an agent says.
pub(crate) trait Listener: Send + 'static {
    /// What each frame to the agent starts with.
    const OPENING: &str;
    /// `message` is `None` for a line that is not JSON-RPC, which is kept all the same.
    fn hear(&mut self, line: String, message: Option<Message>, out: &mut Heard);
    fn run(&self) -> Option<&str>;
    fn is_busy(&self) -> bool;
    fn take_changed_memory(&mut self) -> Option<Value>;
    fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply>;
    /// The frames that give the agent this answer.
    fn respond(&mut self, hitl_id: &str, reply: Reply, approves: bool) -> Vec<String>;
}

#[derive(Default)]
pub(crate) struct Heard {
    pub drafts: Vec<Draft>,
    /// For the agent, once the drafts are committed.
    pub frames: Vec<String>,
}

impl Heard {
    pub fn refuse(&mut self, request: &Value) {
        let refusal = rpc::Error::new(rpc::METHOD_NOT_FOUND, "crossdex does not answer this request");
        self.frames.push(rpc::response(request, &Err(refusal)));
    }
}

pub(crate) struct Peer<L> {
    pub log: Arc<Log>,
    input: Input,
    environment: Environment,
    state: Mutex<State<L>>,
    /// Set once the process is gone and all that it said is in the log.
    has_ended: watch::Sender<bool>,
}

pub(crate) struct State<L> {
    pub listener: L,
    next_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Reply>>,
    last_active: Instant,
    is_stopping: bool,
    /// How the process ended.
    exit: Option<String>,
}

impl<L: Listener> Peer<L> {
    pub async fn spawn(spec: &AgentSpec, log: Arc<Log>, listener: L) -> Result<Arc<Self>> {
        let (workspace, permission) = log.look(|tip| (tip.session.workspace.clone(), tip.session.permission)).await?;
        let environment = log.node.store.environment(log.id).await?;
        let must_ask = permission.is_some_and(|permission| permission != Permission::Allow);
        let (room, others) = (log.node.room_for_agent()?, log.node.store.workspaces().await?);
        let mut command = spec
            .launcher
            .command(Purpose { session: Some(log.id), workspace: &workspace, must_ask })
            .await
            .map_err(Error::Unavailable)?;
        command.envs(environment.variables());
        let command = spec.launcher.confine(command, &workspace, &others);
        let process = command.and_then(|command| Process::spawn(command, &workspace)).map_err(Error::Unavailable)?;
        let (waiting, last_active) = (HashMap::new(), Instant::now());
        let state = Mutex::new(State { listener, next_id: 0, waiting, last_active, is_stopping: false, exit: None });
        let peer = Arc::new(Self {
            log,
            input: process.input.clone(),
            environment,
            state,
            has_ended: watch::Sender::new(false),
        });
        tokio::spawn(peer.clone().follow_lease(process.signals.clone()));
        tokio::spawn(peer.clone().pump(process, room));
        Ok(peer)
    }

    /// Holds the agent still while its lease is in doubt, and ends it once that is lost.
    async fn follow_lease(self: Arc<Self>, signals: mpsc::UnboundedSender<Signal>) {
        let mut is_cut_off = self.log.node.is_cut_off.subscribe();
        is_cut_off.mark_changed();
        loop {
            let signal = tokio::select! {
                biased;
                () = signals.closed() => return,
                () = self.log.lost.cancelled() => return signals.send(Signal::KILL).unwrap_or_default(),
                _ = is_cut_off.changed() => if *is_cut_off.borrow() { Signal::STOP } else { Signal::CONT },
            };
            let _ = signals.send(signal);
        }
    }

    /// Stops the agent unless `steps` succeed. A conflict means that somebody called the start off.
    pub async fn boot_with(&self, steps: impl Future<Output = Result<()>>) -> Result<()> {
        let outcome = tokio::select! {
            outcome = steps => outcome.map_err(|error| Error::Unavailable(error.to_string())),
            () = self.log.start_called_off.notified() => Err(Error::Conflict("the agent was stopped as it started".to_owned())),
        };
        if outcome.is_err() {
            self.stop().await;
        }
        outcome
    }

    pub fn state(&self) -> MutexGuard<'_, State<L>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send(&self, frame: &str) {
        let _ = self.input.send(Some(frame.replacen('{', L::OPENING, 1)));
    }

    /// The outer error is the agent's death, and the inner one its refusal.
    pub async fn call(&self, method: &str, params: &Value) -> Result<Reply> {
        let (sender, reply) = oneshot::channel();
        {
            let mut state = self.state();
            state.next_id += 1;
            let id = state.next_id;
            if state.exit.is_none() {
                state.waiting.insert(id, sender);
            } else {
                drop(sender);
            }
            self.send(&rpc::request(id, method, params));
        }
        reply.await.map_err(|_| Error::Unavailable(self.state().exit.clone().unwrap_or_default()))
    }

    pub async fn call_briefly(&self, method: &str, params: &Value) -> Result<Reply> {
        let late = |_| Error::Unavailable(format!("the agent did not answer {method} within {} s", PATIENCE.as_secs()));
        tokio::time::timeout(PATIENCE, self.call(method, params)).await.map_err(late)?
    }
}

#[async_trait]
impl<L: Listener> Running for Peer<L> {
    fn is_alive(&self) -> bool {
        self.state().exit.is_none()
    }

    fn has_run(&self) -> bool {
        let state = self.state();
        state.exit.is_none() && state.listener.run().is_some()
    }

    fn idle_for(&self) -> Duration {
        let state = self.state();
        if state.listener.is_busy() || !state.waiting.is_empty() { Duration::ZERO } else { state.last_active.elapsed() }
    }

    async fn ended(&self) {
        let _ = self.has_ended.subscribe().wait_for(|ended| *ended).await;
    }

    async fn stop(&self) {
        self.state().is_stopping = true;
        let _ = self.input.send(None);
        self.ended().await;
    }

    fn response_to(&self, pending: &Pending, answer: &Answer) -> Result<Reply> {
        L::response_to(pending, answer)
    }

    fn respond(&self, hitl_id: &str, reply: Reply, approves: bool) {
        let frames = self.state().listener.respond(hitl_id, reply, approves);
        frames.iter().for_each(|frame| self.send(frame));
    }
}

pub(crate) fn refusal(error: rpc::Error) -> Error {
    Error::Invalid(format!("the agent refused: {:.1000}", error.message))
}
