//! The adapter for Codex: one `codex app-server` over stdio for each session.

mod answers;
mod boot;
mod forgetting;
mod frames;
mod imported;
mod listener;
mod memory;
mod outgoing;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::codex::Subject;
use crossdex_session::lenient::read;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Body, Draft, Error, Result, SessionRecord, Turn};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::frames::{BackgroundTerminal, CommandEnd, ListPage};
use self::listener::CodexListener;
use self::outgoing::{InThread, RunCommand, ThreadRequest};
use crate::adapter::{Adapter, LOST_THREAD, Ran, Running};
use crate::peer::{Listener, Peer, refusal};

pub(crate) use self::boot::describe;
pub use self::imported::state_for_import;

pub(crate) type Codex = Peer<CodexListener>;

impl Codex {
    fn thread(&self) -> Option<String> {
        self.state().listener.memory.thread.clone()
    }

    /// The outer error is the agent's death, and the inner one its refusal.
    async fn ask(&self, request: ThreadRequest) -> Result<Reply> {
        let method = request.method();
        let thread_id = self.thread();
        self.call_briefly(method, &InThread { thread_id, request })
            .await
    }

    /// The entries of a list about the session's thread. `page_at` asks for the page at a cursor.
    async fn all_pages<T: DeserializeOwned + Default>(
        &self,
        page_at: fn(Option<String>) -> ThreadRequest,
    ) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        let mut cursor = None;
        loop {
            let reply = self.ask(page_at(cursor.clone())).await?;
            let page: ListPage = read(&reply.map_err(refusal)?);
            entries.extend(page.data.iter().map(read));
            if page.next_cursor.is_none() || page.next_cursor == cursor {
                return Ok(entries);
            }
            cursor = page.next_cursor;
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

    fn is_blank(&self) -> bool {
        self.state().listener.memory.turns.is_empty()
    }

    async fn recall(&self) -> Result<Vec<Vec<Draft>>> {
        imported::recall(self).await
    }

    async fn start_run(&self, run: &str, mut turn: Value, briefing: Option<String>) -> Result<()> {
        if let Some(text) = briefing {
            self.ask(ThreadRequest::telling(&text))
                .await?
                .map_err(refusal)?;
        }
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
        turn["threadId"] = self.thread().into();
        // Off the sessions' thread, since it may hold megabytes of images.
        let turn = tokio::task::spawn_blocking(move || serde_json::value::to_raw_value(&turn))
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?
            .map_err(|error| Error::Invalid(error.to_string()))?;
        self.state().listener.expect_run(run);
        let reply = self
            .call_briefly("turn/start", &turn)
            .await
            .and_then(|reply| reply.map_err(refusal));
        // Codex may be repeating the message's images by now.
        self.caught_up().await;
        let started: Subject = reply.as_ref().map(read).unwrap_or_default();
        let (joined_another, memory) = {
            let listener = &mut self.state().listener;
            (
                listener.settle_run(run, started.turn()),
                listener.take_changed_memory(),
            )
        };
        let settled = self.log.update(|tip| {
            if let Some(memory) = memory {
                tip.set_agent_state(memory);
            }
            if joined_another {
                tip.push(Draft::new(Some(run), Body::run_completed(false)));
            }
        });
        // The run goes on if the store is full: the pump holds it back.
        let _ = settled.await;
        reply.map(drop)
    }

    async fn steer(&self, turn: &Value) -> Result<bool> {
        let request = ThreadRequest::Steer {
            expected_turn_id: self.state().listener.active_turns().pop(),
            input: turn["input"].clone(),
            client_user_message_id: turn["clientUserMessageId"].clone(),
        };
        match self.ask(request).await? {
            Err(error) if error.code == rpc::INVALID_PARAMS => Err(refusal(error)),
            reply => Ok(reply.is_ok()),
        }
    }

    /// A review has two ids, and answers to one of them.
    async fn interrupt(&self) -> bool {
        let turns = self.state().listener.active_turns();
        for turn_id in turns.into_iter().rev() {
            if let Ok(Ok(_)) = self.ask(ThreadRequest::Interrupt { turn_id }).await {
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

    async fn run_command(
        &self,
        command: Vec<String>,
        session: &SessionRecord,
        longest: Duration,
    ) -> Result<Ran> {
        let request = RunCommand {
            command,
            cwd: &session.workspace,
            sandbox_policy: &session.settings.sandbox,
            timeout_ms: longest.as_millis(),
        };
        Ok(match self.call("command/exec", &request).await? {
            Ok(result) => {
                let ended: CommandEnd = read(&result);
                Ran {
                    exit_code: ended.exit_code.unwrap_or(1),
                    output: ended.stdout + &ended.stderr,
                }
            }
            // It may have been the sandbox that stopped the command.
            Err(error) => Ran {
                exit_code: 1,
                output: error.message,
            },
        })
    }

    async fn end_commands(&self, item_ids: &[String]) -> bool {
        let Ok(terminals) = self.all_pages(ThreadRequest::page_of_terminals).await else {
            return false;
        };
        for BackgroundTerminal {
            item_id,
            process_id,
        } in terminals
        {
            if !item_ids.contains(&item_id) {
                continue;
            }
            let Ok(Ok(_)) = self.ask(ThreadRequest::EndTerminal { process_id }).await else {
                return false;
            };
        }
        true
    }

    async fn forget_all_after(&self, kept: &[Turn]) -> Result<()> {
        forgetting::forget_all_after(self, kept).await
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
