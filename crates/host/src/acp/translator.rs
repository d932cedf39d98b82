//! Turns an agent's updates into canonical events. The protocol has no turn ids: an open prompt is the turn.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;

use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{Agent, Answer, Body, Level, Pending, Result, Session, Settings, Source, Tokens, failure_code};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::{self, Call};
use super::choices::Choices;
use super::prompt::Prompt;
use super::{answers, boot};
use crate::AgentSpec;
use crate::peer::{Heard, Listener};
use crate::tip::Draft;

/// Only one is open at a time.
const PROMPT_ID: &str = "prompt";

/// What ties a session to the agent's own. It is stored with the session.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memory {
    pub session: Option<String>,
    pub has_turns: bool,
    /// The agent's session was lost, and the user has not been told yet.
    pub is_lost: bool,
    pub offers: Option<Agent>,
}

pub(crate) struct Translator {
    pub(super) memory: Memory,
    pub(super) choices: Choices,
    agent: String,
    login_advice: String,
    folder: PathBuf,
    context_window: Option<u64>,
    /// How full the window is, for agents that give no other count.
    context_used: u64,
    run: Option<Run>,
}

#[derive(Default)]
struct Run {
    id: String,
    text: Option<OpenText>,
    calls: HashMap<String, Call>,
    /// For each waiting approval, the agent's request and its call.
    requests: HashMap<String, (Value, String)>,
    queue: VecDeque<Prompt>,
    is_cancelled: bool,
}

struct OpenText {
    item_id: String,
    is_reasoning: bool,
    message_id: Value,
    text: String,
}

impl Run {
    fn close_text(&mut self) -> Option<Body> {
        self.text.take().map(|OpenText { item_id, is_reasoning, text, .. }| Body::TextCompleted {
            item_id,
            is_reasoning,
            text,
        })
    }

    fn chunk(&mut self, update: &Value, is_reasoning: bool) -> Vec<Body> {
        let content = &update["content"];
        let more = content["text"].as_str().map_or_else(
            || format!("[{}]", content["uri"].as_str().or(content["type"].as_str()).unwrap_or("?")),
            str::to_owned,
        );
        let is_another = |open: &OpenText| open.is_reasoning != is_reasoning || open.message_id != update["messageId"];
        let closed = self.text.as_ref().is_some_and(is_another).then(|| self.close_text()).flatten();
        let open = self.text.get_or_insert_with(|| OpenText {
            item_id: uuid::Uuid::new_v4().to_string(),
            is_reasoning,
            message_id: update["messageId"].clone(),
            text: String::new(),
        });
        open.text += &more;
        closed
            .into_iter()
            .chain([Body::TokenDelta { item_id: open.item_id.clone(), is_reasoning, text: more }])
            .collect()
    }

    /// Text ends where a call begins.
    fn with_call(
        &mut self,
        id: &str,
        is_new: bool,
        folder: &std::path::Path,
        take: impl FnOnce(&mut Call) -> Vec<Body>,
    ) -> Vec<Body> {
        self.calls.retain(|known, call| !(is_new && known == id && call.is_over));
        let closed = (!self.calls.contains_key(id)).then(|| self.close_text()).flatten();
        let call = self.calls.entry(id.to_owned()).or_insert_with(|| Call::new(folder));
        closed.into_iter().chain(if call.is_over { Vec::new() } else { take(call) }).collect()
    }
}

impl Translator {
    pub(super) fn new(spec: &AgentSpec, session: &Session, memory: Memory) -> Self {
        Self {
            memory,
            choices: Choices::default(),
            agent: spec.name.clone(),
            login_advice: boot::login_advice(spec),
            folder: session.workspace.clone(),
            context_window: None,
            context_used: 0,
            run: None,
        }
    }

    pub(super) fn takes_images(&self) -> bool {
        self.choices.takes_images
    }

    /// The session's settings, and the memory to store with them.
    pub(super) fn standing(&mut self) -> (Settings, Value) {
        self.memory.offers = Some(Agent { name: self.agent.clone(), ..self.choices.offers() });
        (self.choices.settings(&self.agent), json!(self.memory))
    }

    pub(super) fn begin(&mut self, run: &str, prompt: Prompt, out: &mut Heard) {
        self.run = Some(Run { id: run.to_owned(), ..Run::default() });
        out.drafts.push(Draft::new(Some(run), prompt.message));
        out.frames.push(self.prompt_frame(&prompt.blocks));
    }

    fn prompt_frame(&self, blocks: &[Value]) -> String {
        rpc::request(PROMPT_ID, "session/prompt", &json!({ "sessionId": self.memory.session, "prompt": blocks }))
    }

    pub(super) fn abandon_run(&mut self) {
        self.run = None;
    }

    pub(super) fn enqueue(&mut self, prompt: Prompt) -> bool {
        self.run.as_mut().filter(|run| !run.is_cancelled).map(|run| run.queue.push_back(prompt)).is_some()
    }

    pub(super) fn cancel(&mut self) -> Vec<String> {
        let Some(run) = &mut self.run else { return Vec::new() };
        run.is_cancelled = true;
        let cancel = rpc::notification("session/cancel", &json!({ "sessionId": self.memory.session }));
        let withdrawn = run.requests.drain().map(|(_, (id, _))| rpc::response(&id, &Ok(answers::cancelled())));
        std::iter::once(cancel).chain(withdrawn).collect()
    }

    fn update(&mut self, update: &Value) -> Option<Vec<Body>> {
        let tag = update["sessionUpdate"].as_str().unwrap_or_default();
        Some(match (tag, &mut self.run) {
            ("config_option_update" | "current_mode_update", Some(_)) => {
                self.choices.update(update);
                vec![Body::Updated { title: None, settings: Some(self.choices.settings(&self.agent)) }]
            }
            ("usage_update", _) => {
                (self.context_window, self.context_used) =
                    (update["size"].as_u64(), update["used"].as_u64().unwrap_or(0));
                Vec::new()
            }
            // The replay of a loaded session, which the log has already.
            (_, None) if tag.ends_with("_chunk") || tag.starts_with("tool_call") => return None,
            ("agent_message_chunk" | "agent_thought_chunk", Some(run)) => {
                run.chunk(update, tag == "agent_thought_chunk")
            }
            ("tool_call" | "tool_call_update", Some(run)) => {
                let id = update["toolCallId"].as_str().unwrap_or_default();
                run.with_call(id, tag == "tool_call", &self.folder, |call| call.update(update))
            }
            ("plan", Some(_)) => calls::plan(&update["entries"]).into_iter().collect(),
            _ => Vec::new(),
        })
    }

    fn permission(&mut self, id: Value, request: &Value, out: &mut Heard) -> Vec<Body> {
        let Some(run) = self.run.as_mut().filter(|run| !run.is_cancelled) else {
            out.frames.push(rpc::response(&id, &Ok(answers::cancelled())));
            return Vec::new();
        };
        let (hitl_id, call) =
            (uuid::Uuid::new_v4().to_string(), request["toolCall"]["toolCallId"].as_str().unwrap_or_default());
        run.requests.insert(hitl_id.clone(), (id, call.to_owned()));
        run.with_call(call, true, &self.folder, |call| call.ask(request, hitl_id))
    }

    fn prompt_returned(&mut self, reply: Reply, out: &mut Heard) -> Vec<Body> {
        let Some(mut run) = self.run.take() else { return Vec::new() };
        let mut bodies: Vec<_> =
            run.close_text().into_iter().chain(run.calls.drain().flat_map(|(_, mut call)| call.abandon())).collect();
        let result = reply.as_ref().unwrap_or(&Value::Null);
        bodies.extend(self.usage(&result["usage"]));
        let cut_short = match result["stopReason"].as_str() {
            Some("max_tokens") => Some("The model reached its output limit."),
            Some("max_turn_requests") => Some("The agent reached its limit of steps for one turn."),
            Some("refusal") => Some("The model refused to go on."),
            _ => None,
        };
        bodies.extend(cut_short.map(|text| Body::Notice { text: text.to_owned() }));
        let is_cancelled = run.is_cancelled || result["stopReason"] == "cancelled";
        if let Some(next) = run.queue.pop_front().filter(|_| reply.is_ok() && !is_cancelled) {
            out.frames.push(self.prompt_frame(&next.blocks));
            self.run = Some(run);
            return [bodies, vec![next.message]].concat();
        }
        bodies.push(match reply {
            Err(error) if !is_cancelled => {
                Body::RunFailed { code: failure_code::MODEL, message: boot::explain(&error, &self.login_advice) }
            }
            _ => Body::run_completed(is_cancelled),
        });
        bodies
    }

    /// Agents differ on whether cached and thought tokens are part of input and output, but not on the total.
    fn usage(&self, usage: &Value) -> Option<Body> {
        let [input, cached, output, thought, total] =
            ["inputTokens", "cachedReadTokens", "outputTokens", "thoughtTokens", "totalTokens"]
                .map(|count| usage[count].as_u64().unwrap_or(0));
        let output_tokens = if input.saturating_add(output) >= total { output } else { output.saturating_add(thought) };
        let input_tokens =
            total.saturating_sub(output_tokens).max(if usage.is_null() { self.context_used } else { input });
        let usage = Tokens { input_tokens, cached_input_tokens: cached, output_tokens, reasoning_tokens: thought };
        let (step_id, context_window) = (uuid::Uuid::new_v4().to_string(), self.context_window);
        (usage != Tokens::default()).then_some(Body::UsageRecorded {
            step_id,
            model_id: String::new(),
            usage,
            context_window,
        })
    }
}

impl Listener for Translator {
    const OPENING: &str = r#"{"jsonrpc":"2.0","#;

    fn hear(&mut self, line: String, message: Option<Message>, out: &mut Heard) {
        let run_id = self.run().map(str::to_owned);
        let (method, mut bodies) = match message {
            Some(Message::Notification { method, params }) if method == "session/update" => {
                let Some(bodies) = self.update(&params["update"]) else { return };
                (method, bodies)
            }
            Some(Message::Request { id, method, params }) if method == "session/request_permission" => {
                (method, self.permission(id, &params, out))
            }
            Some(Message::Request { id, method, .. }) => {
                out.refuse(&id);
                (method, Vec::new())
            }
            Some(Message::Response { id, reply }) if id == PROMPT_ID => {
                ("session/prompt".to_owned(), self.prompt_returned(reply, out))
            }
            Some(Message::Notification { method, .. }) => (method, Vec::new()),
            _ => ("unreadable".to_owned(), Vec::new()),
        };
        let body = bodies.pop().unwrap_or_else(|| Body::log(Level::DEBUG, format!("unhandled:{method}")));
        out.drafts.extend(bodies.into_iter().map(|body| Draft::new(run_id.as_deref(), body)));
        out.drafts.push(Draft {
            run_id,
            body,
            source: Source { method: Some(method), frame: Some(line.into()), ..Source::default() },
        });
    }

    fn run(&self) -> Option<&str> {
        self.run.as_ref().map(|run| run.id.as_str())
    }

    fn is_busy(&self) -> bool {
        self.run.is_some()
    }

    fn take_changed_memory(&mut self) -> Option<Value> {
        None
    }

    fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply> {
        answers::response_to(pending, answer)
    }

    fn respond(&mut self, hitl_id: &str, reply: Reply, approves: bool) -> Vec<String> {
        let Some(run) = &mut self.run else { return Vec::new() };
        let Some((id, call)) = run.requests.remove(hitl_id) else { return Vec::new() };
        run.calls.entry(call).and_modify(|call| call.was_declined = !approves);
        let ends_the_turn = reply.as_ref().is_ok_and(|result| *result == answers::cancelled());
        let mut frames = if ends_the_turn { self.cancel() } else { Vec::new() };
        frames.push(rpc::response(&id, &reply));
        frames
    }
}
