//! The adapter for Codex: one `codex app-server` over stdio for each session.

mod answers;
mod boot;
mod frames;
mod items;
mod memory;
mod pump;
mod requests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Body, Content, Error, Frame, Result, Turn};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

pub(crate) use self::boot::list_models;
use self::frames::Translator;
use self::requests::Relayable;
use crate::log::{Draft, Log};
use crate::process::Input;

/// For requests that the agent answers at once, unless it hangs.
const PATIENCE: Duration = Duration::from_secs(60);
const LOST_THREAD: &str =
    "The agent has lost its own record of this conversation and starts without it. The history here is kept.";

pub(crate) struct Codex {
    log: Arc<Log>,
    input: Input,
    state: Mutex<State>,
    /// Set once the process is gone and all that it said is in the log.
    has_ended: watch::Sender<bool>,
}

struct State {
    translator: Translator,
    next_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Reply>>,
    last_active: Instant,
    is_stopping: bool,
    /// How the process ended.
    exit: Option<String>,
}

impl Codex {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_alive(&self) -> bool {
        self.state().exit.is_none()
    }

    pub fn has_run(&self) -> bool {
        let state = self.state();
        state.exit.is_none() && state.translator.run().is_some()
    }

    pub fn idle_for(&self) -> Duration {
        let state = self.state();
        if state.translator.is_busy() || !state.waiting.is_empty() {
            Duration::ZERO
        } else {
            state.last_active.elapsed()
        }
    }

    pub async fn ended(&self) {
        let _ = self.has_ended.subscribe().wait_for(|ended| *ended).await;
    }

    /// What is still open is closed as interrupted.
    pub async fn stop(&self) {
        self.state().is_stopping = true;
        let _ = self.input.send(None);
        self.ended().await;
    }

    /// The outer error is the agent's death, and the inner one its refusal.
    async fn call(&self, method: &str, params: &Value) -> Result<Reply> {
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
            let _ = self.input.send(Some(rpc::request(id, method, params)));
        }
        reply.await.map_err(|_| Error::Unavailable(self.state().exit.clone().unwrap_or_default()))
    }

    async fn call_briefly(&self, method: &str, params: &Value) -> Result<Reply> {
        let late = |_| Error::Unavailable(format!("the agent did not answer {method} within {} s", PATIENCE.as_secs()));
        tokio::time::timeout(PATIENCE, self.call(method, params)).await.map_err(late)?
    }

    fn thread(&self) -> Value {
        json!(self.state().translator.memory.thread)
    }

    pub async fn start_run(&self, run: &str, mut turn: Value) -> Result<()> {
        if std::mem::take(&mut self.state().translator.memory.is_lost) {
            self.log.append(Some(run), Body::Notice { text: LOST_THREAD.to_owned() }).await?;
        }
        self.state().translator.expect_run(run);
        turn["threadId"] = self.thread();
        let reply = self.call_briefly("turn/start", &turn).await.and_then(|reply| reply.map_err(refusal));
        let turn_id = reply.as_ref().ok().and_then(|result| result["turn"]["id"].as_str());
        let (joined_another, memory) = {
            let translator = &mut self.state().translator;
            (translator.settle_run(run, turn_id), translator.take_changed_memory())
        };
        let settled = self.log.update(|tip| {
            memory.into_iter().for_each(|memory| tip.set_agent_state(memory));
            if joined_another {
                tip.push(Draft::new(Some(run), Body::run_completed(false)));
            }
        });
        // The run goes on if the store is full: the pump holds it back.
        let _ = settled.await;
        reply.map(drop)
    }

    /// False if the agent has no turn that takes input just now.
    pub async fn steer(&self, turn: &Value) -> Result<bool> {
        let expected = self.state().translator.active_turns().pop();
        let params = json!({ "threadId": self.thread(), "expectedTurnId": expected, "input": turn["input"], "clientUserMessageId": turn["clientUserMessageId"] });
        match self.call_briefly("turn/steer", &params).await? {
            Err(error) if error.code == rpc::INVALID_PARAMS => Err(refusal(error)),
            reply => Ok(reply.is_ok()),
        }
    }

    /// False if the agent has no turn to interrupt just now. A review has two ids, and answers to one of them.
    pub async fn interrupt(&self) -> bool {
        let turns = self.state().translator.active_turns();
        for turn in turns.iter().rev() {
            if let Ok(Ok(_)) =
                self.call_briefly("turn/interrupt", &json!({ "threadId": self.thread(), "turnId": turn })).await
            {
                return true;
            }
        }
        false
    }

    pub fn respond(&self, hitl_id: &str, reply: Reply) {
        if let Some(id) = self.state().translator.take_request(hitl_id) {
            let _ = self.input.send(Some(rpc::response(&id, &reply)));
        }
    }

    /// Our ids go in as the agent's and come out as ours. The request's own id never crosses.
    pub async fn relay(&self, request: Relayable) -> Result<Frame> {
        let ids = self.state().translator.memory.id_pairs(self.log.id);
        let params =
            ids.iter().fold(request.params.to_string(), |params, (native, ours)| swap_if_present(params, ours, native));
        let mut reply = self.call(&request.method, &serde_json::from_str(&params).unwrap_or_default()).await?;
        // The TUI reads ids out of error messages too.
        if let Err(error) = &mut reply {
            error.message =
                ids.iter().fold(error.message.clone(), |message, (native, ours)| message.replace(native, ours));
        }
        Ok(ids
            .iter()
            .fold(rpc::response(&request.id, &reply), |frame, (native, ours)| swap_if_present(frame, native, ours))
            .into())
    }

    /// Takes these turns, the last of the history, out of the agent's thread.
    pub async fn forget(&self, turns: &[Turn]) -> Result<()> {
        let memory = self.state().translator.memory.clone();
        let remembered: Vec<_> = turns.iter().filter_map(|turn| Some((turn, memory.turn_of(&turn.id)?))).collect();
        let Some((_, first)) = remembered.first() else { return Ok(()) };
        let Err(refused) =
            self.call_briefly("thread/revert", &json!({ "threadId": memory.thread, "beforeTurnId": first })).await?
        else {
            return Ok(());
        };
        // Codex 0.142 has no such method, and counts the user's messages.
        let messages = remembered
            .iter()
            .flat_map(|(turn, _)| &turn.items)
            .filter(|item| matches!(item.content, Content::User { .. }))
            .count();
        match self.call_briefly("thread/rollback", &json!({ "threadId": memory.thread, "numTurns": messages })).await? {
            Ok(_) => Ok(()),
            Err(error) => Err(refusal(if error.message.contains("unknown variant") { refused } else { error })),
        }
    }
}

fn swap_if_present(frame: String, from: &str, to: &str) -> String {
    if frame.contains(from) { rpc::swap_id(&frame, from, to) } else { frame }
}

fn refusal(error: rpc::Error) -> Error {
    Error::Invalid(format!("the agent refused: {:.1000}", error.message))
}
