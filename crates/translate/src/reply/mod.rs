//! Assembles deltas into Responses items and events.
//!
//! ```text
//! nothing open ──text──▶ Message ──reasoning──▶ Reasoning ──text──▶ Message … ──end──▶ calls, completed
//!       └──reasoning──▶ Reasoning                    any state ──failure──▶ failed
//! ```
//!
//! One item is open at a time: Codex prints interleaved items twice.

mod calls;
mod events;
mod special;

use std::collections::HashSet;

use serde::de::IgnoredAny;

pub use self::events::Usage;
use self::events::{ErrorDetail, Events, IncompleteDetails, Item, Part, Payload, Place, Response, Status};
pub(crate) use self::special::FALLBACK_NOTE;
use crate::delta::{Delta, Ending, Piece};
use crate::envelope::{Envelope, Origin, Thought};
use crate::ids::Ids;
use crate::json::{is_object, to_json};
use crate::salvage::unfenced;
use crate::{Failure, Notices, Plan};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Message,
    Reasoning(Origin),
}

struct Open {
    kind: Kind,
    id: String,
    text: String,
}

pub struct Reply {
    ids: Ids,
    events: Events,
    response: Response,
    open: Option<Open>,
    /// Blanks that will start a message only if words follow.
    blanks: String,
    /// Reasoning that was streamed as text before its closing tag showed what it was.
    retracted: Option<String>,
    notices: Notices,
    /// The text of a reply to a compaction request.
    summary: String,
    has_passed_events: bool,
    /// The closing response of a provider that is passed through.
    passed: Option<serde_json::Value>,
}

impl Reply {
    /// `seed` must be random: every id is drawn from it.
    pub fn new(model: &str, seed: [u8; 32], created_at: u64) -> Self {
        let mut ids = Ids::new(seed);
        let response = Response {
            id: ids.item("resp_"),
            object: "response",
            created_at,
            model: model.to_owned(),
            status: Status::InProgress,
            output: Vec::new(),
            usage: None,
            error: None,
            incomplete_details: None,
        };
        let mut events = Events::default();
        events.emit("response.created", None, Payload::Response(&response));
        events.emit("response.in_progress", None, Payload::Response(&response));
        Self {
            ids,
            events,
            response,
            open: None,
            blanks: String::new(),
            retracted: None,
            notices: Notices::default(),
            summary: String::new(),
            has_passed_events: false,
            passed: None,
        }
    }

    /// The events written since the last call.
    pub fn take_events(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.events.bytes)
    }

    pub fn has_events(&self) -> bool {
        !self.events.bytes.is_empty()
    }

    pub fn has_output(&self) -> bool {
        self.open.is_some() || !self.response.output.is_empty() || self.has_passed_events
    }

    pub fn is_over(&self) -> bool {
        self.response.status != Status::InProgress
    }

    pub fn usage(&self) -> Option<Usage> {
        self.response.usage
    }

    pub fn notices(&self) -> &Notices {
        &self.notices
    }

    /// The response as one JSON document.
    pub fn whole(&self) -> String {
        self.passed.as_ref().map_or_else(|| to_json(&self.response), to_json)
    }

    /// A real event, since comments do not reset Codex's idle timer.
    pub fn keep_alive(&mut self) {
        let output = std::mem::take(&mut self.response.output);
        self.events.emit("response.in_progress", None, Payload::Response(&self.response));
        self.response.output = output;
    }

    /// The open item is left unfinished, so that it stays out of the client's history.
    pub fn fail(&mut self, failure: &Failure) {
        if !self.is_over() {
            let (code, message) = failure.for_codex();
            self.response.error = Some(ErrorDetail { code, message });
            self.conclude(Status::Failed, "response.failed");
        }
    }

    pub fn push(&mut self, Delta(piece): Delta, plan: &Plan) {
        let in_message = self.open.as_ref().is_some_and(|open| open.kind == Kind::Message);
        match piece {
            _ if self.is_over() => {}
            Piece::Event(event) => self.pass_on(*event),
            Piece::PassedDelta { kind, members } => {
                self.has_passed_events = true;
                self.events.pass_delta(&kind, &members);
            }
            piece if plan.compacts => self.summarise(piece, plan),
            Piece::Text(text) if !in_message && text.trim().is_empty() => self.blanks += &text,
            Piece::Text(text) => {
                let text = if self.blanks.is_empty() { text } else { std::mem::take(&mut self.blanks) + &text };
                self.write(Kind::Message, &text, plan);
            }
            Piece::Reasoning(origin, text) => self.write(Kind::Reasoning(origin), &text, plan),
            Piece::TextWasReasoning => self.retracted = self.open.as_mut().map(|open| std::mem::take(&mut open.text)),
            Piece::End(ending) => self.end(*ending, plan),
        }
    }

    fn write(&mut self, kind: Kind, text: &str, plan: &Plan) {
        if self.open.as_ref().is_some_and(|open| (open.kind == Kind::Message) != (kind == Kind::Message)) {
            self.close(Envelope::new(plan.issuer.clone()), Status::Completed, plan);
        }
        let mut open = self.open.take().unwrap_or_else(|| self.begin(kind));
        open.text += text;
        let event =
            if kind == Kind::Message { "response.output_text.delta" } else { "response.reasoning_summary_text.delta" };
        self.events.emit(event, Some(open.place(self.response.output.len())), Payload::Delta(text));
        self.open = Some(open);
    }

    fn begin(&mut self, kind: Kind) -> Open {
        let id = self.ids.item(if kind == Kind::Message { "msg_" } else { "rs_" });
        let open = Open { kind, id: id.clone(), text: String::new() };
        let (item, event) = match kind {
            Kind::Message => (
                Item::Message { id, status: Status::InProgress, role: "assistant", content: Vec::new() },
                "response.content_part.added",
            ),
            Kind::Reasoning(_) => (
                Item::Reasoning { id, summary: Vec::new(), encrypted_content: None },
                "response.reasoning_summary_part.added",
            ),
        };
        self.added(&open.id, &item);
        self.events.emit(event, Some(open.place(self.response.output.len())), Payload::Part(&open.part()));
        open
    }

    /// Finishes the open item. A reasoning item takes the envelope; otherwise it is handed back.
    fn close(&mut self, mut envelope: Envelope, status: Status, plan: &Plan) -> Option<Envelope> {
        let Some(mut open) = self.open.take() else { return Some(envelope) };
        if plan.wants_json
            && open.kind == Kind::Message
            && serde_json::from_str::<IgnoredAny>(unfenced(&open.text)).is_ok()
        {
            open.text = unfenced(&open.text).trim().to_owned();
        }
        let (place, part) = (Some(open.place(self.response.output.len())), open.part());
        let [text_done, part_done] = match open.kind {
            Kind::Message => ["response.output_text.done", "response.content_part.done"],
            Kind::Reasoning(_) => ["response.reasoning_summary_text.done", "response.reasoning_summary_part.done"],
        };
        self.events.emit(text_done, place, Payload::Text(&open.text));
        self.events.emit(part_done, place, Payload::Part(&part));
        let id = open.id.clone();
        let Kind::Reasoning(origin) = open.kind else {
            self.done(&open.id, Item::Message { id, status, role: "assistant", content: vec![part] });
            return Some(envelope);
        };
        envelope.thought = Some(Thought { origin, text: open.text });
        self.done(&open.id, Item::Reasoning { id, summary: vec![part], encrypted_content: Some(envelope.seal()) });
        None
    }

    fn end(&mut self, mut ending: Ending, plan: &Plan) {
        let status = if ending.hit_token_limit { Status::Incomplete } else { Status::Completed };
        if ending.hit_token_limit {
            let made = ending.calls.len();
            ending.calls.retain(|call| !call.name.is_empty() && is_object(&call.arguments));
            if ending.calls.len() < made {
                self.notices.add("left out a call that the output limit cut short");
            }
        }
        if let Some(thought) = self.retracted.take() {
            self.write(Kind::Reasoning(Origin::ThinkTags), &thought, plan);
        }
        let mut envelope =
            Envelope { details: ending.details, signature: ending.signature, ..Envelope::new(plan.issuer.clone()) };
        let mut taken = HashSet::new();
        for call in &mut ending.calls {
            if call.id.trim().is_empty() || plan.used_call_ids.contains(&call.id) || !taken.insert(call.id.clone()) {
                call.id = self.ids.call();
            }
            envelope.call_signatures.extend(call.signature.take().map(|signature| (call.id.clone(), signature)));
        }
        // Before the calls, so that a call is never in the history without its signature.
        if let Some(envelope) = self.close(envelope, status, plan).filter(Envelope::has_opaque_state) {
            let id = self.ids.item("rs_");
            let item =
                Item::Reasoning { id: id.clone(), summary: Vec::new(), encrypted_content: Some(envelope.seal()) };
            self.added(&id, &item);
            self.done(&id, item);
        }
        for call in &ending.calls {
            let id = self.ids.item("fc_");
            let item = calls::raise(call, id.clone(), call.id.clone(), &plan.tools, &mut self.notices);
            self.deliver(&id, item);
        }
        if self.response.output.iter().all(|item| matches!(item, Item::Reasoning { .. })) {
            self.notices.add("the model ended its reply with neither text nor a call");
        }
        self.response.usage = ending.usage;
        self.response.incomplete_details =
            ending.hit_token_limit.then_some(IncompleteDetails { reason: "max_output_tokens" });
        self.conclude(status, if ending.hit_token_limit { "response.incomplete" } else { "response.completed" });
    }

    fn deliver(&mut self, id: &str, call: Item) {
        let mut opening = call.clone();
        if let Item::FunctionCall { head, arguments: text } | Item::CustomToolCall { head, input: text } = &mut opening
        {
            head.status = Status::InProgress;
            text.clear();
        }
        self.added(id, &opening);
        let place = Some(item_place(id, self.response.output.len()));
        match &call {
            Item::FunctionCall { arguments, .. } => {
                self.events.emit("response.function_call_arguments.delta", place, Payload::Delta(arguments));
                self.events.emit("response.function_call_arguments.done", place, Payload::Arguments(arguments));
            }
            Item::CustomToolCall { input, .. } => {
                self.events.emit("response.custom_tool_call_input.delta", place, Payload::Delta(input));
                self.events.emit("response.custom_tool_call_input.done", place, Payload::Input(input));
            }
            _ => {}
        }
        self.done(id, call);
    }

    fn added(&mut self, id: &str, item: &Item) {
        self.events.emit(
            "response.output_item.added",
            Some(item_place(id, self.response.output.len())),
            Payload::Item(item),
        );
    }

    fn done(&mut self, id: &str, item: Item) {
        self.events.emit(
            "response.output_item.done",
            Some(item_place(id, self.response.output.len())),
            Payload::Item(&item),
        );
        self.response.output.push(item);
    }

    fn conclude(&mut self, status: Status, event: &'static str) {
        self.response.status = status;
        self.events.emit(event, None, Payload::Response(&self.response));
    }
}

fn item_place(item_id: &str, output_index: usize) -> Place<'_> {
    Place { item_id, output_index, part: None }
}

impl Open {
    fn place(&self, output_index: usize) -> Place<'_> {
        match self.kind {
            Kind::Message => Place { part: Some("content_index"), ..item_place(&self.id, output_index) },
            Kind::Reasoning(_) => Place { part: Some("summary_index"), ..item_place(&self.id, output_index) },
        }
    }

    fn part(&self) -> Part {
        match self.kind {
            Kind::Message => Part::OutputText { text: self.text.clone(), annotations: [] },
            Kind::Reasoning(_) => Part::SummaryText { text: self.text.clone() },
        }
    }
}
