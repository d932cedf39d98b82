//! An agent's process as a JSON-RPC peer whose every word goes into a session's log.

mod pump;
mod rules;
#[cfg(test)]
pub(crate) mod testing;

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use crossdex_seal::{Entrance, Refusals};
use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{
    Answer, Body, Draft, Environment, Error, Level, Pending, Result, Tip, Variables,
};
use rustix::process::{Pid, Signal};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

use crate::adapter::Running;
use crate::assignment::{Assignment, Controls, Journal};
use crate::confiner::{Purpose, Role};
use crate::files::disclosure::Files;
use crate::process::strays::{Mark, Recent};
use crate::process::{Input, Process};
use crate::spec::AgentSpec;

/// For requests that the agent answers at once, unless it hangs.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// The reason of an answer that a session's manifest gave beforehand.
pub(crate) const BY_RULE: &str = "permissions.default";

/// One protocol's reading of what an agent says.
pub(crate) trait Listener: Send + 'static {
    /// What each frame to the agent starts with.
    const OPENING: &str;
    /// Whether the agent ends a command when it is asked to, so that only what has got away needs
    /// looking for.
    const ENDS_ITS_COMMANDS: bool;
    /// `message` is `None` for a line that is not JSON-RPC, which is kept all the same.
    fn hear(&mut self, line: String, message: Option<Message>, out: &mut Heard);
    fn run(&self) -> Option<&str>;
    /// Whether input would join the run under way.
    fn is_joinable(&self) -> bool {
        self.run().is_some()
    }
    /// Whether its run may end by nothing more being said.
    fn awaits_quiet(&self) -> bool {
        false
    }
    fn hear_quiet(&mut self, _lasted: Duration, _out: &mut Heard) {}
    fn is_busy(&self) -> bool;
    fn take_changed_memory(&mut self) -> Option<Value>;
    fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply>;
    /// The frames that give the agent this answer.
    fn respond(&mut self, hitl_id: &str, reply: Reply, approves: bool) -> Vec<String>;
}

/// What some of an agent's lines came to: events for the log, and frames to send back.
#[derive(Default)]
pub(crate) struct Heard {
    pub drafts: Vec<Draft>,
    /// For the agent, once the drafts are committed.
    pub frames: Vec<String>,
}

impl Heard {
    /// Answers a request of the agent's with an error.
    pub fn refuse(&mut self, request: &Value) {
        let refusal = rpc::Error::new(
            rpc::METHOD_NOT_FOUND,
            "crossdex does not answer this request",
        );
        self.frames.push(rpc::response(request, &Err(refusal)));
    }
}

/// A running agent. `L` is its protocol's reading of what it says.
pub(crate) struct Peer<L> {
    pub log: Journal,
    controls: Controls,
    input: Input,
    pub environment: Environment,
    entrance: Option<Entrance>,
    lent: Option<Arc<Variables>>,
    mark: Mark,
    /// The names of the variables that its process has a value for.
    pub set_variables: std::collections::HashSet<String>,
    group: Option<Pid>,
    /// What to add if it dies as it starts.
    advice: Option<&'static str>,
    state: Mutex<PeerState<L>>,
    /// Held while another thread has `state` for long.
    hearing: tokio::sync::Mutex<()>,
    /// How the process ended.
    exit: OnceLock<String>,
    /// Set once the process is gone and all that it said is in the log.
    has_ended: watch::Sender<bool>,
}

/// What the pump and the supervisor's calls share.
pub(crate) struct PeerState<L> {
    pub listener: L,
    next_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Reply>>,
    last_active: Instant,
    booted: Instant,
    is_stopping: bool,
}

impl<L: Listener> Peer<L> {
    /// Starts the agent's process, and the task that reads it.
    pub async fn spawn(
        spec: &AgentSpec,
        assignment: Assignment,
        listener: impl FnOnce(Files) -> L,
    ) -> Result<Arc<Self>> {
        let Assignment {
            log,
            lent,
            environment,
            workspaces,
            store_files,
            room,
            controls,
            ..
        } = assignment;
        let session = log.look(|tip| tip.session.clone()).await?;
        let workspace = session.workspace.clone();
        let purpose = Purpose::of(&session, lent.as_deref());
        let mut command = spec
            .launcher
            .command(purpose)
            .await
            .map_err(Error::Unavailable)?;
        command.envs(environment.variables());
        let command = spec
            .launcher
            .confine(command, purpose, Role::Agent, &workspaces)
            .await;
        let process = command
            .and_then(|command| Process::spawn(command, &workspace))
            .map_err(Error::Unavailable)?;
        let is_confined = session.is_sealed();
        let listener = listener(Files {
            workspace,
            store: store_files,
            is_confined,
            environment: environment.clone(),
        });
        let waiting = HashMap::new();
        let now = Instant::now();
        let state = PeerState {
            listener,
            next_id: 0,
            waiting,
            last_active: now,
            booted: now,
            is_stopping: false,
        };
        let openings = session
            .confinement
            .seal()
            .map(|seal| seal.openings())
            .unwrap_or_default();
        let advice = match openings.memory.is_some() || openings.processes.is_some() {
            true => {
                "It may need more than `memory` or `processes` under [sandbox] allow. If it lacks a file, add that folder to `read` there."
            }
            false => {
                "If it lacks a file that is outside its seal, add that folder to `read` under [sandbox] in the config file."
            }
        };
        let peer = Arc::new(Self {
            log,
            controls,
            input: process.input.clone(),
            environment,
            lent,
            entrance: process.entrance.clone(),
            mark: process.mark.clone(),
            set_variables: process.set_variables.clone(),
            group: process.group,
            advice: is_confined.then_some(advice),
            state: Mutex::new(state),
            hearing: Default::default(),
            exit: OnceLock::new(),
            has_ended: watch::Sender::new(false),
        });
        tokio::spawn(peer.clone().follow_lease(process.signals.clone()));
        if let Some(refusals) = process.refusals.clone() {
            tokio::spawn(peer.clone().log_refusals(refusals));
        }
        tokio::spawn(peer.clone().pump(process, room));
        Ok(peer)
    }

    /// Adds each connection that its seal refuses to the log, for as long as it lives.
    async fn log_refusals(self: Arc<Self>, refusals: Refusals) {
        for place in 0.. {
            let words = tokio::select! {
                biased;
                words = refusals.at(place) => words,
                () = self.ended() => return,
            };
            let text = self.environment.without_secrets(words);
            let note = |tip: &mut Tip| {
                let run = tip.fold.run_id().map(str::to_owned);
                let body = match run {
                    Some(_) => Body::Notice { text },
                    None => Body::log(Level::WARNING, text),
                };
                tip.push(Draft::new(run.as_deref(), body));
            };
            let _ = self.log.update(note).await;
        }
    }

    /// Holds the agent still while its lease is in doubt, and ends it once that is lost.
    async fn follow_lease(self: Arc<Self>, signals: mpsc::UnboundedSender<Signal>) {
        let mut is_cut_off = self.controls.is_cut_off.clone();
        is_cut_off.mark_changed();
        loop {
            let signal = tokio::select! {
                biased;
                () = signals.closed() => return,
                () = self.controls.lease_lost.cancelled() => return signals.send(Signal::KILL).unwrap_or_default(),
                _ = is_cut_off.changed() => if *is_cut_off.borrow() { Signal::STOP } else { Signal::CONT },
            };
            let _ = signals.send(signal);
        }
    }

    /// Stops the agent unless `steps` succeed. A conflict means that somebody called the start off.
    pub async fn boot_with(&self, steps: impl Future<Output = Result<()>>) -> Result<()> {
        let outcome = tokio::select! {
            outcome = steps => outcome.map_err(|error| match &self.advice {
                Some(advice) if !self.is_alive() || error.to_string().contains("did not answer") => Error::Unavailable(format!("{error}\n{advice}")),
                _ => Error::Unavailable(error.to_string()),
            }),
            () = self.controls.start_called_off.notified() => Err(Error::CalledOff),
        };
        self.state().booted = Instant::now();
        if outcome.is_err() {
            self.stop().await;
        }
        outcome
    }

    /// Locks what is known of the running agent.
    pub fn state(&self) -> MutexGuard<'_, PeerState<L>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes a frame to the agent.
    pub fn send(&self, mut frame: String) {
        // In place, since a frame may hold megabytes of images.
        if frame.starts_with('{') {
            frame.replace_range(..1, L::OPENING);
        }
        let _ = self.input.send(Some(frame));
    }

    /// The outer error is the agent's death, and the inner one its refusal.
    pub async fn call(&self, method: &str, params: &impl Serialize) -> Result<Reply> {
        let (sender, reply) = oneshot::channel();
        {
            let mut state = self.state();
            state.last_active = Instant::now();
            // Those whose caller has given up.
            state.waiting.retain(|_, caller| !caller.is_closed());
            state.next_id += 1;
            let id = state.next_id;
            if self.is_alive() {
                state.waiting.insert(id, sender);
            } else {
                drop(sender);
            }
            self.send(rpc::request(id, method, params));
        }
        reply
            .await
            .map_err(|_| Error::Unavailable(self.exit.get().cloned().unwrap_or_default()))
    }

    /// Sends a request that the agent must answer soon, and waits for the reply.
    pub async fn call_briefly(&self, method: &str, params: &impl Serialize) -> Result<Reply> {
        let late = |_| {
            Error::Unavailable(format!(
                "the agent did not answer {method} within {} s",
                PATIENCE.as_secs()
            ))
        };
        tokio::time::timeout(PATIENCE, self.call(method, params))
            .await
            .map_err(late)?
    }
}

#[async_trait]
impl<L: Listener> Running for Peer<L> {
    fn is_alive(&self) -> bool {
        self.exit.get().is_none()
    }

    fn has_run(&self) -> bool {
        self.is_alive() && self.state().listener.is_joinable()
    }

    fn entrance(&self) -> Option<Entrance> {
        self.entrance.clone()
    }

    fn lent_variables(&self) -> Option<&Variables> {
        self.lent.as_deref()
    }

    async fn end_processes(&self, age: Duration) -> bool {
        let Some(agent) = self.group else {
            return false;
        };
        // What it started as it booted is its own, such as its MCP servers.
        let recent = Recent {
            age: age.min(self.state().booted.elapsed()),
            agent,
            with_children: !L::ENDS_ITS_COMMANDS,
        };
        let mark = self.mark.clone();
        tokio::task::spawn_blocking(move || mark.end_recent(recent))
            .await
            .unwrap_or(false)
    }

    /// A request that it never answers does not keep it from being idle.
    fn idle_for(&self) -> Duration {
        if self.hearing.try_lock().is_err() {
            return Duration::ZERO;
        }
        let state = self.state();
        if state.listener.is_busy() {
            Duration::ZERO
        } else {
            state.last_active.elapsed()
        }
    }

    async fn caught_up(&self) {
        drop(self.hearing.lock().await);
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
        for frame in frames {
            self.send(frame);
        }
    }
}

pub(crate) fn refusal(error: rpc::Error) -> Error {
    Error::Invalid(format!("the agent refused: {:.1000}", error.message))
}
