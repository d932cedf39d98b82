//! The adapter for Codex: one `codex app-server` over stdio for each session.

mod answers;
mod boot;
mod frames;
mod memory;

use async_trait::async_trait;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Body, Content, Result, Turn};
use serde_json::{Value, json};

pub(crate) use self::boot::describe;
use self::frames::Translator;
use crate::adapter::{Adapter, LOST_THREAD};
use crate::peer::{Listener, Peer, refusal};
use crate::tip::Draft;

pub(crate) type Codex = Peer<Translator>;

impl Codex {
    fn thread(&self) -> Value {
        json!(self.state().listener.memory.thread)
    }
}

#[async_trait]
impl Adapter for Codex {
    async fn start_run(&self, run: &str, mut turn: Value) -> Result<()> {
        if std::mem::take(&mut self.state().listener.memory.is_lost) {
            self.log.append(Some(run), Body::Notice { text: LOST_THREAD.to_owned() }).await?;
        }
        self.state().listener.expect_run(run);
        turn["threadId"] = self.thread();
        let reply = self.call_briefly("turn/start", &turn).await.and_then(|reply| reply.map_err(refusal));
        let turn_id = reply.as_ref().ok().and_then(|result| result["turn"]["id"].as_str());
        let (joined_another, memory) = {
            let translator = &mut self.state().listener;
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

    async fn steer(&self, turn: &Value) -> Result<bool> {
        let expected = self.state().listener.active_turns().pop();
        let params = json!({ "threadId": self.thread(), "expectedTurnId": expected, "input": turn["input"], "clientUserMessageId": turn["clientUserMessageId"] });
        match self.call_briefly("turn/steer", &params).await? {
            Err(error) if error.code == rpc::INVALID_PARAMS => Err(refusal(error)),
            reply => Ok(reply.is_ok()),
        }
    }

    /// A review has two ids, and answers to one of them.
    async fn interrupt(&self) -> bool {
        let turns = self.state().listener.active_turns();
        for turn in turns.iter().rev() {
            if let Ok(Ok(_)) =
                self.call_briefly("turn/interrupt", &json!({ "threadId": self.thread(), "turnId": turn })).await
            {
                return true;
            }
        }
        false
    }

    /// Our ids go in as the agent's and come out as ours.
    async fn relay(&self, method: &str, params: Value) -> Result<Reply> {
        let ids = self.state().listener.memory.id_pairs(self.log.id);
        let params = swapped(params, ids.iter().map(|(native, ours)| (ours, native)));
        let reply = self.call(method, &params).await?;
        Ok(reply.map(|result| swapped(result, ids.iter().map(|(native, ours)| (native, ours)))).map_err(|mut error| {
            // The TUI reads ids out of error messages too.
            error.message = ids.iter().fold(error.message, |message, (native, ours)| message.replace(native, ours));
            error
        }))
    }

    async fn forget(&self, turns: &[Turn]) -> Result<()> {
        let memory = self.state().listener.memory.clone();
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

fn swapped<'i>(value: Value, ids: impl Iterator<Item = (&'i String, &'i String)>) -> Value {
    let swap = |text: String, (from, to): (&String, &String)| {
        if text.contains(from) { rpc::swap_id(&text, from, to) } else { text }
    };
    serde_json::from_str(&ids.fold(value.to_string(), swap)).unwrap_or(value)
}
