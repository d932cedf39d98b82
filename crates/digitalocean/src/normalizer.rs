//! Makes our events out of DigitalOcean's, which have no item ids and have native frames only when
//! live.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::payloads;
use crossdex_session::lenient::read;
use crossdex_session::rpc::{self, Message};
use crossdex_session::{
    Body, Change, Content, Event, Fold, Frame, Item, SessionId, Source, Time, codex,
};

/// Turns another kind of host's events into ours.
#[derive(Clone, Default)]
pub(crate) struct Normalizer {
    pub fold: Fold,
    session: SessionId,
    seq: u64,
    ended_runs: HashSet<String>,
    approvals: HashSet<String>,
    /// The prompt that we have shown, and that the agent may yet echo.
    prompt: Option<String>,
    /// The open text item that has an id of our making, and the agent's ids that turned out to mean
    /// such a one.
    unnamed: Option<String>,
    aliases: HashMap<String, String>,
}

pub(crate) type Folded = Vec<(Event, Vec<Change>)>;

/// What the event's native frame says of an item, if it has such a frame.
fn progress_in(source: &Source) -> Option<Body> {
    match Message::parse(&source.frame.as_ref()?.0) {
        Ok(Message::Notification { method, params }) => codex::progress(&method, &params),
        _ => None,
    }
}

impl Normalizer {
    /// One that has seen no event of this session.
    pub fn new(session: SessionId) -> Self {
        Self {
            session,
            ..Self::default()
        }
    }

    fn run_of(&self, raw: &Value) -> Option<String> {
        // The parent run stands for the session, and fails when the agent is lost.
        let run = raw["run_id"]
            .as_str()
            .filter(|run| !run.is_empty() && run.parse() != Ok(self.session))
            .map(str::to_owned);
        if raw["type"] == "run.failed" {
            return run.or_else(|| self.fold.run_id().map(str::to_owned));
        }
        run
    }

    /// Turns the next event into ours.
    pub fn take(&mut self, raw: &Value) -> Folded {
        let mut out = Vec::new();
        let kind = raw["type"].as_str().unwrap_or_default();
        let data = &raw["data"];
        let run = self.run_of(raw);
        let source = self.source(raw);
        let is_new_run = run
            .as_ref()
            .is_some_and(|run| self.fold.run_id() != Some(run) && !self.ended_runs.contains(run));
        if is_new_run && !matches!(kind, "run.started" | "run.log") {
            // Its start is older than the host's window.
            self.push(
                raw,
                &run,
                Body::RunStarted {
                    prompt: String::new(),
                    input_key: None,
                },
                Source::default(),
                &mut out,
            );
        }
        let crosses_items = matches!(
            source.method.as_deref(),
            Some("item/started" | "item/completed")
        );
        let bodies = match progress_in(&source) {
            Some(Body::UserMessage { text, .. })
                if self.prompt.take_if(|shown| *shown == text).is_some() =>
            {
                return out;
            }
            Some(body) => vec![body],
            None if kind == "run.token_delta" => self.delta(data),
            None if kind == "run.started" && !is_new_run => return out,
            None if kind == "run.started" => self.start(run.as_deref(), data),
            None => {
                let ends_text = matches!(kind, "run.tool_call_started" | "run.completed")
                    || (crosses_items && source.frame.is_none());
                let mut bodies = if ends_text {
                    self.finish_text(|_| true)
                } else {
                    Vec::new()
                };
                bodies.push(payloads::body(raw, &self.fold));
                bodies
            }
        };
        let owner = if kind == "run.started" {
            0
        } else {
            bodies.len().saturating_sub(1)
        };
        for (place, body) in bodies.into_iter().enumerate() {
            match &body {
                // A waiting approval is sent again to each new stream.
                Body::ApprovalRequested { hitl_id, .. }
                    if !self.approvals.insert(hitl_id.clone()) =>
                {
                    continue;
                }
                Body::Log { .. }
                    if self.prompt.is_some()
                        && source.method.as_deref() == Some("item/started") =>
                {
                    continue;
                }
                _ => self.push(
                    raw,
                    &run,
                    body,
                    if place == owner {
                        source.clone()
                    } else {
                        Source::default()
                    },
                    &mut out,
                ),
            }
        }
        out
    }

    fn source(&mut self, raw: &Value) -> Source {
        let method = raw["source_event_type"].as_str().map(str::to_owned);
        let frame = Frame::deserialize(&raw["source_raw"]).ok();
        let Some((
            frame,
            Ok(Message::Notification { params, .. } | Message::Request { params, .. }),
        )) = frame.map(|frame| (frame.0.trim_end().to_owned(), Message::parse(&frame.0)))
        else {
            return Source {
                method,
                ..Source::default()
            };
        };
        let subject: codex::Subject = read(&params);
        let thread = subject.thread();
        let turn = subject.turn();
        let frame = match self.alias(method.as_deref(), &params) {
            Some((native, ours)) => rpc::swap_id(&frame, &native, &ours),
            None => frame,
        };
        Source {
            method,
            frame: Some(frame.into()),
            thread: thread.map(str::to_owned),
            turn: turn.map(str::to_owned),
        }
    }

    /// Frames may begin in the middle of a message whose start came without them.
    fn alias(&mut self, method: Option<&str>, params: &Value) -> Option<(String, String)> {
        let native = params["itemId"]
            .as_str()
            .or(params["item"]["id"].as_str())?
            .to_owned();
        let is_reasoning = match codex::progress(method?, params) {
            Some(
                Body::TokenDelta { is_reasoning, .. } | Body::TextCompleted { is_reasoning, .. },
            ) => Some(is_reasoning),
            _ => None,
        };
        let continued = is_reasoning
            .and_then(|is_reasoning| self.open_text(is_reasoning))
            .map(|item| item.id.clone());
        if !self.fold.is_open(&native)
            && !self.aliases.contains_key(&native)
            && continued == self.unnamed
        {
            self.aliases
                .extend(self.unnamed.take().map(|ours| (native.clone(), ours)));
        }
        self.aliases
            .get(&native)
            .cloned()
            .map(|ours| (native, ours))
    }

    fn start(&mut self, run: Option<&str>, data: &Value) -> Vec<Body> {
        let prompt = data["agent"]
            .as_str()
            .or(data["user_input"].as_str())
            .unwrap_or_default()
            .to_owned();
        self.prompt = Some(prompt.clone()).filter(|prompt| !prompt.is_empty());
        self.aliases.clear();
        let item_id = format!("{}-prompt", run.unwrap_or_default());
        let message = self.prompt.clone().map(|text| Body::UserMessage {
            item_id,
            text,
            images: Vec::new(),
            client_id: None,
        });
        [Body::RunStarted {
            prompt,
            input_key: None,
        }]
        .into_iter()
        .chain(message)
        .collect()
    }

    fn open_text(&self, is_reasoning: bool) -> Option<&Item> {
        self.fold
            .items
            .iter()
            .rfind(|item| text_kind(item) == Some(is_reasoning))
    }

    fn delta(&mut self, data: &Value) -> Vec<Body> {
        let is_reasoning = data["is_reasoning"] == true;
        let mut bodies = self.finish_text(|other| other != is_reasoning);
        let item_id = match self.open_text(is_reasoning) {
            Some(item) => item.id.clone(),
            None => self
                .unnamed
                .insert(format!(
                    "{}-text-{}",
                    self.fold.run_id().unwrap_or_default(),
                    self.seq
                ))
                .clone(),
        };
        bodies.push(Body::TokenDelta {
            item_id,
            is_reasoning,
            text: data["text"].as_str().unwrap_or_default().to_owned(),
        });
        bodies
    }

    fn finish_text(&self, of_kind: impl Fn(bool) -> bool) -> Vec<Body> {
        let finish = |item: &Item| {
            let is_reasoning = text_kind(item).filter(|is_reasoning| of_kind(*is_reasoning))?;
            Some(Body::TextCompleted {
                item_id: item.id.clone(),
                is_reasoning,
                text: item.content.text().to_owned(),
            })
        };
        self.fold.items.iter().filter_map(finish).collect()
    }

    fn push(
        &mut self,
        raw: &Value,
        run_id: &Option<String>,
        body: Body,
        source: Source,
        out: &mut Folded,
    ) {
        self.seq += 1;
        if body.ends_run() {
            self.ended_runs.extend(run_id.clone());
        }
        let event = Event {
            event_id: raw["event_id"].as_str().unwrap_or_default().to_owned(),
            session_id: self.session,
            run_id: run_id.clone(),
            seq: self.seq,
            timestamp: Time::deserialize(&raw["timestamp"]).unwrap_or_else(|_| Time::now()),
            body,
            source,
        };
        let changes = self.fold.apply(&event);
        out.push((event, changes));
    }
}

/// For text, whether it is reasoning.
fn text_kind(item: &Item) -> Option<bool> {
    match item.content {
        Content::Message { .. } => Some(false),
        Content::Reasoning { .. } => Some(true),
        _ => None,
    }
}
