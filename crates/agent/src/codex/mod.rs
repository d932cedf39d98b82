//! The adapter for Codex: one `codex app-server` over stdio for each session.

mod answers;
mod boot;
mod listener;
mod memory;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Body, Draft, Result, Turn, TurnStatus};
use serde_json::{Value, json};

use self::listener::CodexListener;
use crate::adapter::{Adapter, LOST_THREAD};
use crate::peer::{Listener, Peer, refusal};

pub(crate) use self::boot::describe;

pub(crate) type Codex = Peer<CodexListener>;

impl Codex {
    fn thread(&self) -> Value {
        json!(self.state().listener.memory.thread)
    }

    /// The entries of a list about the session's thread.
    async fn all_pages(&self, method: &str, mut params: Value) -> Result<Vec<Value>> {
        (params["threadId"], params["limit"]) = (self.thread(), json!(100));
        let mut entries = Vec::new();
        loop {
            let mut page = self.call_briefly(method, &params).await?.map_err(refusal)?;
            entries.append(
                page.get_mut("data")
                    .and_then(Value::as_array_mut)
                    .unwrap_or(&mut Vec::new()),
            );
            if !page["nextCursor"].is_string() || page["nextCursor"] == params["cursor"] {
                return Ok(entries);
            }
            params["cursor"] = page["nextCursor"].take();
        }
    }
}

#[async_trait]
impl Adapter for Codex {
    fn has_model(&self, model: &str) -> bool {
        self.state()
            .listener
            .catalog
            .as_ref()
            .is_none_or(|catalog| catalog.contains(model))
    }

    async fn start_run(&self, run: &str, mut turn: Value) -> Result<()> {
        if std::mem::take(&mut self.state().listener.memory.is_lost) {
            self.log
                .append(
                    Some(run),
                    Body::Notice {
                        text: LOST_THREAD.to_owned(),
                    },
                )
                .await?;
        }
        self.state().listener.expect_run(run);
        turn["threadId"] = self.thread();
        let reply = self
            .call_briefly("turn/start", &turn)
            .await
            .and_then(|reply| reply.map_err(refusal));
        let turn_id = reply
            .as_ref()
            .ok()
            .and_then(|result| result["turn"]["id"].as_str());
        let (joined_another, memory) = {
            let listener = &mut self.state().listener;
            (
                listener.settle_run(run, turn_id),
                listener.take_changed_memory(),
            )
        };
        let settled = self.log.update(|tip| {
            memory
                .into_iter()
                .for_each(|memory| tip.set_agent_state(memory));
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
            if let Ok(Ok(_)) = self
                .call_briefly(
                    "turn/interrupt",
                    &json!({ "threadId": self.thread(), "turnId": turn }),
                )
                .await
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
        Ok(reply
            .map(|result| swapped(result, ids.iter().map(|(native, ours)| (native, ours))))
            .map_err(|mut error| {
                // The TUI reads ids out of error messages too.
                error.message = ids.iter().fold(error.message, |message, (native, ours)| {
                    message.replace(native, ours)
                });
                error
            }))
    }

    async fn end_commands(&self, item_ids: &[String]) -> bool {
        let Ok(terminals) = self
            .all_pages("thread/backgroundTerminals/list", json!({}))
            .await
        else {
            return false;
        };
        for terminal in terminals
            .iter()
            .filter(|terminal| item_ids.iter().any(|id| terminal["itemId"] == *id))
        {
            let params = json!({ "threadId": self.thread(), "processId": terminal["processId"] });
            if !matches!(
                self.call_briefly("thread/backgroundTerminals/terminate", &params)
                    .await,
                Ok(Ok(_))
            ) {
                return false;
            }
        }
        true
    }

    fn can_forget(&self) -> bool {
        true
    }

    /// It goes by Codex's own list of turns, which may have one that a kill kept us from noting.
    async fn forget_all_after(&self, kept: &[Turn]) -> Result<()> {
        let mut memory = self.state().listener.memory.clone();
        // Codex lists nothing for a thread that has had no turn, and refuses to.
        if memory.turns.is_empty() {
            return Ok(());
        }
        let turns = self
            .all_pages(
                "thread/turns/list",
                json!({ "sortDirection": "asc", "itemsView": "full" }),
            )
            .await?;
        memory.note_ghosts(
            &turns
                .iter()
                .filter_map(|turn| turn["id"].as_str())
                .collect::<Vec<_>>(),
        );
        let run_of = |turn: &Value| memory.run_of(turn["id"].as_str()?);
        let is_kept =
            |turn: &Value| run_of(turn).is_some_and(|run| kept.iter().any(|kept| kept.id == run));
        let after_kept = turns.iter().rposition(is_kept).map_or(0, |last| last + 1);
        // A turn that we never noted stays if it may be that of a run which stays.
        let is_noted = |turn: &&Turn| memory.turns.iter().any(|(_, run)| *run == turn.id);
        let unnoted = kept
            .iter()
            .rev()
            .take_while(|turn| !is_noted(turn) && turn.status != TurnStatus::Running);
        let prompts: Vec<_> = unnoted
            .filter_map(|turn| Some(turn.items.first()?.content.text()))
            .collect();
        let may_stay = |turn: &&Value| {
            run_of(turn).is_none()
                && prompts
                    .iter()
                    .any(|prompt| turn["items"][0]["content"][0]["text"] == *prompt)
        };
        let forgotten: Vec<_> = turns[after_kept..].iter().skip_while(may_stay).collect();
        let Some(first) = forgotten.first() else {
            return Ok(());
        };
        let revert = json!({ "threadId": memory.thread, "beforeTurnId": first["id"] });
        let Err(refused) = self.call_briefly("thread/revert", &revert).await? else {
            return Ok(());
        };
        if !refused.message.contains("unknown variant") && !refused.message.contains("paginated") {
            return Err(refusal(refused));
        }
        // Codex 0.142 has no such method, and counts the user's messages.
        let remembered = forgotten
            .iter()
            .filter(|turn| !memory.ghosts.iter().any(|ghost| turn["id"] == *ghost));
        let items = remembered.flat_map(|turn| turn["items"].as_array().into_iter().flatten());
        let messages @ 1.. = items.filter(|item| item["type"] == "userMessage").count() else {
            return Ok(());
        };
        let noted = {
            let known = &mut self.state().listener.memory;
            known.ghosts.clone_from(&memory.ghosts);
            known.rolling_back = forgotten
                .iter()
                .filter_map(|turn| Some(turn["id"].as_str()?.to_owned()))
                .collect();
            json!(known)
        };
        self.log.update(|tip| tip.set_agent_state(noted)).await?;
        match self
            .call_briefly(
                "thread/rollback",
                &json!({ "threadId": memory.thread, "numTurns": messages }),
            )
            .await?
        {
            Ok(_) => Ok(()),
            Err(error) => Err(refusal(if error.message.contains("unknown variant") {
                refused
            } else {
                error
            })),
        }
    }
}

fn swapped<'i>(value: Value, ids: impl Iterator<Item = (&'i String, &'i String)>) -> Value {
    let swap = |text: String, (from, to): (&String, &String)| {
        if text.contains(from) {
            rpc::swap_id(&text, from, to)
        } else {
            text
        }
    };
    serde_json::from_str(&ids.fold(value.to_string(), swap)).unwrap_or(value)
}
