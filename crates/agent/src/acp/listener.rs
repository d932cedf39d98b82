//! An ACP agent's runs. The protocol has no turn ids: an open prompt is a run, and so is what the
//! agent does unprompted.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crossdex_session::lenient::read;
use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{
    Agent, Answer, ApprovalKind, Body, Draft, Level, Pending, Result, Settings, Source, Tokens,
    failure_code,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::OpenCall;
use super::choices::Selectors;
use super::frames::{AgentNotification, AgentRequest, PromptResult, StopReason};
use super::outgoing::{FormOutcome, InSession, PermissionOutcome, SessionRequest};
use super::prompt::Prompt;
use super::run::{self, Run, RunPhase};
use super::{answers, login, questions};
use crate::files::disclosure::Files;
use crate::outage::{Plan, is_outage_of_acp};
use crate::peer::{Heard, Listener};

/// Only one is open at a time.
const PROMPT_ID: &str = "prompt";

/// What ties a session to the agent's own. It is stored with the session.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AcpMemory {
    pub session: Option<String>,
    pub has_turns: bool,
    /// The agent's session was lost, and the user has not been told yet.
    pub is_lost: bool,
    pub offers: Option<Agent>,
    /// The prompt that makes it shorten its conversation.
    pub compaction_prompt: Option<String>,
}

/// Whether what the agent says may be its replay of a loaded session, which the log has already.
pub(super) enum Replay {
    WhileBooting,
    Until(Instant),
    Over,
}

/// A request of the agent's that waits for the user.
pub(super) struct Asked {
    pub request: Value,
    /// The call that it wants permission for. A question has none.
    pub call: Option<String>,
}

/// Hears all that an ACP agent says, and keeps its run, its calls and its requests.
pub(crate) struct AcpListener {
    pub(super) memory: AcpMemory,
    pub(super) has_changed_memory: bool,
    pub(super) choices: Selectors,
    pub(super) replay: Replay,
    pub(super) files: Files,
    pub(super) agent: String,
    login_advice: String,
    pub(super) context_window: Option<u64>,
    /// How full the window is, for agents that give no other count.
    pub(super) context_used: u64,
    pub(super) plan: Plan,
    pub(super) run: Option<Run>,
    /// By the agent's ids.
    pub(super) calls: HashMap<String, OpenCall>,
    /// By the approvals' ids.
    pub(super) asked: HashMap<String, Asked>,
}

impl Asked {
    /// The frame that tells the agent that its request is off.
    pub fn withdrawal(&self) -> String {
        let result = if self.call.is_some() {
            PermissionOutcome::Cancelled.result()
        } else {
            FormOutcome::Cancel.result()
        };
        rpc::response(&self.request, &Ok(result))
    }
}

impl AcpListener {
    pub(super) fn new(
        agent: String,
        login_advice: String,
        memory: AcpMemory,
        files: Files,
    ) -> Self {
        Self {
            memory,
            has_changed_memory: false,
            choices: Selectors::default(),
            replay: Replay::WhileBooting,
            files,
            agent,
            login_advice,
            context_window: None,
            context_used: 0,
            plan: Plan::default(),
            run: None,
            calls: HashMap::new(),
            asked: HashMap::new(),
        }
    }

    /// The session's settings, and the memory to store with them.
    pub(super) fn standing(&mut self) -> (Settings, Value) {
        self.memory.offers = Some(Agent {
            name: self.agent.clone(),
            ..self.choices.offers()
        });
        (self.choices.settings(&self.agent), json!(self.memory))
    }

    /// A run that the agent began by itself gives way.
    pub(super) fn expect(&mut self, run: &str) -> Heard {
        let mut out = Heard::default();
        if self.run().is_some_and(|open| open != run) {
            self.finish(Ok(Value::Null), &mut out);
        }
        self.run
            .get_or_insert_with(|| Run::new(run.to_owned(), RunPhase::Expected));
        out
    }

    pub(super) fn send_prompt(&mut self, prompt: Prompt, out: &mut Heard) {
        let Some(run) = &mut self.run else { return };
        run.phase = RunPhase::Prompted;
        run.has_output = false;
        run.has_usage = false;
        self.replay = Replay::Over;
        // Agents reuse their ids from turn to turn.
        self.calls.retain(|_, call| call.runs_on());
        out.drafts.push(Draft::new(Some(&run.id), prompt.message));
        let request = self.in_session(SessionRequest::Prompt {
            prompt: prompt.blocks,
        });
        out.frames
            .push(rpc::request(PROMPT_ID, request.method(), &request));
    }

    pub(super) fn in_session(&self, request: SessionRequest) -> InSession {
        InSession {
            session_id: self.memory.session.clone(),
            request,
        }
    }

    pub(super) fn enqueue(&mut self, prompt: Prompt) -> bool {
        let is_joinable = self.is_joinable();
        match &mut self.run {
            Some(run) if is_joinable && !run.is_cancelled => {
                run.queue.push_back(prompt);
                true
            }
            _ => false,
        }
    }

    pub(super) fn cancellation(&self) -> String {
        let request = self.in_session(SessionRequest::Cancel {});
        rpc::notification(request.method(), &request)
    }

    pub(super) fn cancel(&mut self) -> Vec<String> {
        let Some(run) = self
            .run
            .as_mut()
            .filter(|run| !matches!(run.phase, RunPhase::Expected))
        else {
            return Vec::new();
        };
        run.is_cancelled = true;
        let mut frames = vec![self.cancellation()];
        frames.extend(self.asked.drain().map(|(_, asked)| asked.withdrawal()));
        frames
    }

    /// The run under way, or else a new one of the agent's own.
    pub(super) fn current_run(&mut self, out: &mut Heard) -> &mut Run {
        let run = self.run.get_or_insert_with(|| {
            let id = uuid::Uuid::new_v4().to_string();
            out.drafts.push(Draft::new(
                Some(&id),
                Body::RunStarted {
                    prompt: String::new(),
                    input_key: None,
                },
            ));
            Run::new(id, RunPhase::Unprompted)
        });
        run.has_output = true;
        run
    }

    pub(super) fn say(&self, bodies: impl IntoIterator<Item = Body>, out: &mut Heard) {
        out.drafts
            .extend(bodies.into_iter().map(|body| Draft::new(self.run(), body)));
    }

    fn has_work_under_way(&self) -> bool {
        !self.asked.is_empty() || self.calls.values().any(OpenCall::holds_its_run)
    }

    fn prompt_returned(&mut self, reply: Reply, out: &mut Heard) {
        let has_work = self.has_work_under_way();
        let Some(run) = self
            .run
            .as_mut()
            .filter(|run| matches!(run.phase, RunPhase::Prompted))
        else {
            return;
        };
        let ended_well = !run.is_cancelled
            && reply.as_ref().is_ok_and(|result| {
                read::<PromptResult>(result).stop_reason == StopReason::EndTurn
            });
        if ended_well && (has_work || !run.has_output) {
            run.phase = RunPhase::Answered(reply);
        } else {
            self.finish(reply, out);
        }
    }

    /// Ends the run, or goes on with a message that has waited for this.
    fn finish(&mut self, reply: Reply, out: &mut Heard) {
        let Some(mut run) = self.run.take() else {
            return;
        };
        let reply = match std::mem::replace(&mut run.phase, RunPhase::Expected) {
            RunPhase::Answered(earlier) => earlier,
            _ => reply,
        };
        let result: PromptResult = reply.as_ref().map(read).unwrap_or_default();
        let is_cancelled = run.is_cancelled || result.stop_reason == StopReason::Cancelled;
        let ended_well = reply.is_ok() && !is_cancelled;
        let mut bodies = Vec::from_iter(run.close_text());
        bodies.extend(
            self.calls
                .values_mut()
                .flat_map(|call| call.outlast(&run.id, ended_well, &self.files)),
        );
        out.frames
            .extend(self.asked.drain().map(|(_, asked)| asked.withdrawal()));
        let tokens = match result.usage {
            None => Tokens {
                input_tokens: self.context_used,
                ..Tokens::default()
            },
            Some(usage) => run::tokens_in(usage),
        };
        let usage = self.usage(tokens);
        if !run.has_usage {
            bodies.extend(usage);
        }
        bodies.extend(run::cut_short(result.stop_reason));
        let queued = run.queue.pop_front();
        let next = if ended_well { queued } else { None };
        match reply {
            _ if next.is_some() => {}
            Err(error) if !is_cancelled => {
                let message = login::explain(&error, &self.login_advice);
                if is_outage_of_acp(&error) {
                    bodies.push(Body::outage(&message, self.plan.reset()));
                }
                let code = failure_code::MODEL;
                bodies.push(Body::RunFailed { code, message });
            }
            _ => bodies.push(Body::run_completed(is_cancelled)),
        }
        out.drafts.extend(
            bodies
                .into_iter()
                .map(|body| Draft::new(Some(&run.id), body)),
        );
        if let Some(next) = next {
            self.run = Some(run);
            self.send_prompt(next, out);
        }
    }

    pub(super) fn usage(&self, usage: Tokens) -> Option<Body> {
        let step_id = uuid::Uuid::new_v4().to_string();
        let context_window = self.context_window;
        let recorded = Body::UsageRecorded {
            step_id,
            model_id: String::new(),
            usage,
            context_window,
        };
        (usage != Tokens::default()).then_some(recorded)
    }
}

impl Listener for AcpListener {
    const OPENING: &str = r#"{"jsonrpc":"2.0","#;
    const ENDS_ITS_COMMANDS: bool = false;

    fn hear(&mut self, line: String, message: Option<Message>, out: &mut Heard) {
        let before = out.drafts.len();
        let method = match message {
            Some(Message::Notification { method, params }) => {
                match AgentNotification::read(&method, &params) {
                    AgentNotification::Update(update) if self.is_replay(&update) => return,
                    AgentNotification::Update(update) => self.update(*update, out),
                    AgentNotification::CancelRequest(id) => self.withdraw(&id, out),
                    AgentNotification::Unknown => {}
                }
                method
            }
            Some(Message::Request { id, method, params }) => {
                self.request(id, AgentRequest::read(&method, &params), out);
                method
            }
            Some(Message::Response { id, reply }) if id == PROMPT_ID => {
                self.prompt_returned(reply, out);
                "session/prompt".to_owned()
            }
            _ => "unreadable".to_owned(),
        };
        if out.drafts.len() == before {
            self.say(
                [Body::log(Level::DEBUG, format!("unhandled:{method}"))],
                out,
            );
        }
        if let Some(last) = out.drafts.last_mut() {
            last.source = Source {
                method: Some(method),
                frame: Some(line.into()),
                ..Source::default()
            };
        }
    }

    fn run(&self) -> Option<&str> {
        self.run.as_ref().map(|run| run.id.as_str())
    }

    fn is_joinable(&self) -> bool {
        let is_awaited =
            |run: &Run| !matches!(run.phase, RunPhase::Unprompted) || !run.queue.is_empty();
        self.run
            .as_ref()
            .is_some_and(|run| is_awaited(run) || self.has_work_under_way())
    }

    fn awaits_quiet(&self) -> bool {
        self.run
            .as_ref()
            .is_some_and(|run| run.ends_after().is_some())
    }

    fn hear_quiet(&mut self, lasted: Duration, out: &mut Heard) {
        let Some(run) = self
            .run
            .as_ref()
            .filter(|run| run.ends_after().is_some_and(|enough| lasted >= enough))
        else {
            return;
        };
        let is_at_work = match run.phase {
            RunPhase::Unprompted => self.has_work_under_way(),
            _ => !self.asked.is_empty(),
        };
        if run.is_cancelled || !is_at_work {
            self.finish(Ok(Value::Null), out);
        }
    }

    fn is_busy(&self) -> bool {
        self.run.is_some() || self.calls.values().any(OpenCall::runs_on)
    }

    fn take_changed_memory(&mut self) -> Option<Value> {
        std::mem::take(&mut self.has_changed_memory).then(|| json!(self.memory))
    }

    fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply> {
        match pending.payload.kind {
            ApprovalKind::Question => questions::response_to(pending, answer),
            _ => answers::response_to(pending, answer),
        }
    }

    fn respond(&mut self, hitl_id: &str, reply: Reply, approves: bool) -> Vec<String> {
        let Some(Asked { request, call }) = self.asked.remove(hitl_id) else {
            return Vec::new();
        };
        if let Some(call) = call.and_then(|call| self.calls.get_mut(&call)) {
            call.may_run = Some(approves);
        }
        let ends_the_turn = reply
            .as_ref()
            .is_ok_and(|result| *result == PermissionOutcome::Cancelled.result());
        let mut frames = if ends_the_turn {
            self.cancel()
        } else {
            Vec::new()
        };
        frames.push(rpc::response(&request, &reply));
        frames
    }
}
