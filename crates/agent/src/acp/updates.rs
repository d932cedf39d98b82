//! Turns an agent's updates and requests into canonical events.

use std::time::Instant;

use crossdex_session::{Body, Draft, Outcome, rpc};
use serde_json::Value;

use super::calls::{self, OpenCall};
use super::frames::{AgentPlan, AgentRequest, Announcement, Chunk, SessionUpdate, SlashCommands};
use super::listener::{AcpListener, Asked, Replay};
use super::outgoing::{FormOutcome, PermissionOutcome};
use super::tool_call::ToolCall;
use super::{questions, run};
use crate::files::disclosure::Files;
use crate::peer::{Heard, Listener};

const COMPACTING_COMMANDS: [&str; 2] = ["compact", "compress"];
const LONGEST_TITLE: usize = 200;

fn notice(announcement: Announcement) -> Option<Body> {
    let title = announcement.title?;
    let text = match announcement.description {
        Some(description) => format!("{title}: {description}"),
        None => title,
    };
    Some(Body::Notice { text })
}

fn compaction_notice(announcement: Announcement) -> Option<Body> {
    let text = match announcement.status.as_str() {
        "completed" if announcement.summary.is_none() => {
            "The agent has compacted its conversation."
        }
        "failed" => "The agent could not compact its conversation.",
        _ => return notice(announcement),
    };
    Some(Body::Notice {
        text: text.to_owned(),
    })
}

fn new_title(announcement: Announcement) -> Option<Body> {
    let title = announcement.title?;
    let title = Some(title.trim()).filter(|title| !title.is_empty())?;
    Some(Body::Updated {
        title: Some(format!("{title:.LONGEST_TITLE$}")),
        settings: None,
    })
}

impl AcpListener {
    pub(super) fn is_replay(&self, update: &SessionUpdate) -> bool {
        let may_be = match self.replay {
            Replay::WhileBooting => true,
            Replay::Until(end) => Instant::now() < end,
            Replay::Over => false,
        };
        may_be && update.is_part_of_history()
    }

    pub(super) fn update(&mut self, update: SessionUpdate, out: &mut Heard) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.chunk(chunk, false, out),
            SessionUpdate::AgentThoughtChunk(chunk) => self.chunk(chunk, true, out),
            SessionUpdate::ToolCall(call) => self.update_call(call, true, out),
            SessionUpdate::ToolCallUpdate(call) => self.update_call(call, false, out),
            SessionUpdate::Plan(AgentPlan { entries }) => self.say(entries.map(calls::plan), out),
            SessionUpdate::Settings(_) if matches!(self.replay, Replay::WhileBooting) => {}
            SessionUpdate::Settings(report) => {
                self.choices.update(&report);
                let settings = Some(self.choices.settings(&self.agent));
                self.say(
                    [Body::Updated {
                        title: None,
                        settings,
                    }],
                    out,
                );
            }
            SessionUpdate::UsageUpdate(window) => {
                self.context_window = window.size;
                self.context_used = window.used;
                self.plan.hear_claude(&window.meta["_claude/rateLimit"]);
            }
            SessionUpdate::SessionInfoUpdate(news) => self.say(new_title(news), out),
            SessionUpdate::AvailableCommandsUpdate(commands) => self.note_commands(&commands),
            SessionUpdate::Notice(news) => self.say(notice(news), out),
            SessionUpdate::CompactionUpdate(news) => self.say(compaction_notice(news), out),
            SessionUpdate::Echo | SessionUpdate::Unknown => {}
        }
    }

    fn note_commands(&mut self, commands: &SlashCommands) {
        let mut names = commands.available_commands.iter().map(|one| &*one.name);
        let compacting = names.find(|name| COMPACTING_COMMANDS.contains(name));
        let prompt = compacting.map(|name| format!("/{name}"));
        self.has_changed_memory |= prompt != self.memory.compaction_prompt;
        self.memory.compaction_prompt = prompt;
    }

    /// Qwen Code reports each step's tokens in a chunk that has no text.
    fn chunk(&mut self, mut chunk: Chunk, is_reasoning: bool, out: &mut Heard) {
        let counts = chunk.meta.usage.take();
        if chunk.content.text.as_deref() != Some("") {
            let bodies = self.current_run(out).chunk(chunk, is_reasoning);
            self.say(bodies, out);
        }
        let usage = counts.and_then(|counts| self.usage(run::tokens_in(counts)));
        if let (Some(run), Some(usage)) = (&mut self.run, usage) {
            run.has_usage = true;
            self.say([usage], out);
        }
    }

    fn update_call(&mut self, update: ToolCall, is_new: bool, out: &mut Heard) {
        let id = update.tool_call_id.clone();
        self.with_call(&id, is_new, out, |call, files| call.update(update, files));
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
                let closed = if begins { run.close_text() } else { None };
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

    pub(super) fn request(&mut self, id: Value, request: AgentRequest, out: &mut Heard) {
        let hitl_id = uuid::Uuid::new_v4().to_string();
        let cannot_ask = matches!(self.replay, Replay::WhileBooting)
            || self.run.as_ref().is_some_and(|run| run.is_cancelled);
        match request {
            AgentRequest::Permission(_) if cannot_ask => {
                let result = PermissionOutcome::Cancelled.result();
                out.frames.push(rpc::response(&id, &Ok(result)));
            }
            AgentRequest::Permission(request) => {
                let call = request.tool_call.tool_call_id.clone();
                let asked = Asked {
                    request: id,
                    call: Some(call.clone()),
                };
                self.asked.insert(hitl_id.clone(), asked);
                self.with_call(&call, true, out, |call, files| {
                    call.ask(*request, hitl_id, files)
                });
            }
            AgentRequest::Form(form) => match questions::approval_for(&form) {
                Some(payload) if !cannot_ask => {
                    let asked = Asked {
                        request: id,
                        call: None,
                    };
                    self.asked.insert(hitl_id.clone(), asked);
                    let closed = self.current_run(out).close_text();
                    self.say(closed, out);
                    self.say([Body::ApprovalRequested { hitl_id, payload }], out);
                }
                _ => {
                    let result = FormOutcome::Cancel.result();
                    out.frames.push(rpc::response(&id, &Ok(result)));
                }
            },
            AgentRequest::Unknown => out.refuse(&id),
        }
    }

    pub(super) fn withdraw(&mut self, request: &Value, out: &mut Heard) {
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
