//! Turns an agent's updates and requests into canonical events.

use std::time::Instant;

use crossdex_session::{Body, Draft, Outcome, rpc};
use serde_json::Value;

use super::calls::{self, OpenCall};
use super::listener::{AcpListener, Asked, Replay};
use super::{answers, questions, run};
use crate::files::disclosure::Files;
use crate::peer::{Heard, Listener};

const COMPACTING_COMMANDS: [&str; 2] = ["compact", "compress"];
const LONGEST_TITLE: usize = 200;

fn tag(update: &Value) -> &str {
    update["sessionUpdate"].as_str().unwrap_or_default()
}

fn notice(update: &Value) -> Option<Body> {
    let text = match (
        tag(update),
        update["status"].as_str(),
        update["description"].as_str(),
    ) {
        ("compaction_update", Some("completed"), _) if update["summary"].is_null() => {
            "The agent has compacted its conversation.".to_owned()
        }
        ("compaction_update", Some("failed"), _) => {
            "The agent could not compact its conversation.".to_owned()
        }
        (_, _, Some(description)) => format!("{}: {description}", update["title"].as_str()?),
        _ => update["title"].as_str()?.to_owned(),
    };
    Some(Body::Notice { text })
}

impl AcpListener {
    pub(super) fn is_replay(&self, update: &Value) -> bool {
        let may_be = match self.replay {
            Replay::WhileBooting => true,
            Replay::Until(end) => Instant::now() < end,
            Replay::Over => false,
        };
        let tag = tag(update);
        may_be
            && (tag.ends_with("_chunk")
                || tag.starts_with("tool_call")
                || ["plan", "compaction_update"].contains(&tag))
    }

    pub(super) fn notification(&mut self, method: &str, params: &Value, out: &mut Heard) {
        match method {
            "session/update" => self.update(&params["update"], out),
            "$/cancel_request" => self.withdraw(&params["requestId"], out),
            _ => {}
        }
    }

    fn update(&mut self, update: &Value, out: &mut Heard) {
        match tag(update) {
            "config_option_update" | "current_mode_update"
                if !matches!(self.replay, Replay::WhileBooting) =>
            {
                self.choices.update(update);
                self.say(
                    [Body::Updated {
                        title: None,
                        settings: Some(self.choices.settings(&self.agent)),
                    }],
                    out,
                );
            }
            "usage_update" => {
                (self.context_window, self.context_used) = (
                    update["size"].as_u64(),
                    update["used"].as_u64().unwrap_or(0),
                );
            }
            "session_info_update" => {
                let title = update["title"]
                    .as_str()
                    .map(str::trim)
                    .filter(|title| !title.is_empty());
                let updated = |title: &str| Body::Updated {
                    title: Some(format!("{title:.LONGEST_TITLE$}")),
                    settings: None,
                };
                self.say(title.map(updated), out);
            }
            "available_commands_update" => {
                let names = update["availableCommands"].as_array().into_iter().flatten();
                let compacts = names
                    .filter_map(|command| command["name"].as_str())
                    .find(|name| COMPACTING_COMMANDS.contains(name));
                let prompt = compacts.map(|name| format!("/{name}"));
                self.has_changed_memory |= prompt != self.memory.compaction_prompt;
                self.memory.compaction_prompt = prompt;
            }
            "notice" | "compaction_update" => self.say(notice(update), out),
            tag @ ("agent_message_chunk" | "agent_thought_chunk") => {
                self.chunk(update, tag == "agent_thought_chunk", out)
            }
            tag @ ("tool_call" | "tool_call_update") => {
                let id = update["toolCallId"].as_str().unwrap_or_default();
                self.with_call(id, tag == "tool_call", out, |call, files| {
                    call.update(update, files)
                });
            }
            "plan" => self.say(calls::plan(&update["entries"]), out),
            _ => {}
        }
    }

    /// Qwen Code reports each step's tokens in a chunk that has no text.
    fn chunk(&mut self, update: &Value, is_reasoning: bool, out: &mut Heard) {
        if update["content"]["text"] != "" {
            let bodies = self.current_run(out).chunk(update, is_reasoning);
            self.say(bodies, out);
        }
        let usage = self.usage(run::tokens_in(&update["_meta"]["usage"]));
        if let Some((run, usage)) = self.run.as_mut().zip(usage) {
            run.has_usage = true;
            self.say([usage], out);
        }
    }

    /// `is_new`: an earlier call of this id has nothing to do with this one.
    fn with_call(
        &mut self,
        id: &str,
        is_new: bool,
        out: &mut Heard,
        take: impl FnOnce(&mut OpenCall, &Files) -> Vec<Body>,
    ) {
        if is_new
            && self
                .calls
                .get(id)
                .is_some_and(|call| call.is_over || call.runs_on())
        {
            // One that runs on is kept, so that it can still be ended.
            let earlier = self.calls.remove(id).filter(OpenCall::runs_on);
            self.calls
                .extend(earlier.map(|call| (call.item_id.clone(), call)));
        }
        match self.calls.get_mut(id) {
            Some(call) if call.is_over => {}
            Some(call) if call.runs_on() => {
                let run = call.outlived_run.clone();
                out.drafts.extend(
                    take(call, &self.files)
                        .into_iter()
                        .map(|body| Draft::new(run.as_deref(), body)),
                );
            }
            known => {
                let begins = known.is_none();
                let run = self.current_run(out);
                // Text ends where a call begins.
                let closed = begins.then(|| run.close_text()).flatten();
                let bodies = take(
                    self.calls
                        .entry(id.to_owned())
                        .or_insert_with(OpenCall::new),
                    &self.files,
                );
                self.say(closed.into_iter().chain(bodies), out);
            }
        }
    }

    pub(super) fn request(&mut self, id: Value, method: &str, params: &Value, out: &mut Heard) {
        let hitl_id = uuid::Uuid::new_v4().to_string();
        let cannot_ask = matches!(self.replay, Replay::WhileBooting)
            || self.run.as_ref().is_some_and(|run| run.is_cancelled);
        match method {
            "session/request_permission" if cannot_ask => out
                .frames
                .push(rpc::response(&id, &Ok(answers::cancelled()))),
            "session/request_permission" => {
                let call = params["toolCall"]["toolCallId"]
                    .as_str()
                    .unwrap_or_default();
                self.asked.insert(
                    hitl_id.clone(),
                    Asked {
                        request: id,
                        call: Some(call.to_owned()),
                    },
                );
                self.with_call(call, true, out, |call, files| {
                    call.ask(params, hitl_id, files)
                });
            }
            "elicitation/create" => match questions::approval_for(params).filter(|_| !cannot_ask) {
                Some(payload) => {
                    self.asked.insert(
                        hitl_id.clone(),
                        Asked {
                            request: id,
                            call: None,
                        },
                    );
                    let closed = self.current_run(out).close_text();
                    self.say(
                        closed
                            .into_iter()
                            .chain([Body::ApprovalRequested { hitl_id, payload }]),
                        out,
                    );
                }
                None => out
                    .frames
                    .push(rpc::response(&id, &Ok(questions::cancelled()))),
            },
            _ => out.refuse(&id),
        }
    }

    fn withdraw(&mut self, request: &Value, out: &mut Heard) {
        let Some((hitl_id, asked)) = self
            .asked
            .extract_if(|_, asked| asked.request == *request)
            .next()
        else {
            return;
        };
        out.frames.push(asked.withdrawal());
        let reason = Some("the agent withdrew it".to_owned());
        out.drafts.push(Draft::new(
            self.run(),
            Body::ApprovalResolved {
                hitl_id,
                outcome: Outcome::Defer,
                reason,
                by: None,
            },
        ));
    }
}
