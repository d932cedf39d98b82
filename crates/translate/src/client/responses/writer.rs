//! Writes a reply's events as Responses items and events.

use serde_json::Value;
use serde_json::value::RawValue;

use super::echo::Echo;
use super::gaps::Gaps;
use super::outbox::{Outbox, Payload, Place, Transport};
use super::shapes::{
    CallHead, ErrorDetail, IncompleteDetails, OutputItem, OutputPart, OutputStatus, Response,
    UsageShape,
};
use crate::conversation::ids::Ids;
use crate::conversation::{
    Block, Class, Failure, Finish, ReplyEvent, ReplyWriter, ToolCall, ToolKind, Usage,
};
use crate::json::{raw, to_json, with_whole_surrogates};

/// Builds one response, and tells each step of that as an event.
pub(crate) struct ResponsesWriter {
    ids: Ids,
    outbox: Outbox,
    response: Response,
    /// The open block, and its item's id.
    open: Option<(Block, String)>,
    /// The id of the search that is under way.
    open_search: Option<String>,
    has_passed_events: bool,
    end_time: u64,
    /// The closing response of a provider of this wire.
    passed: Option<Value>,
    /// `None` for Codex, which needs no indexes.
    gaps: Option<Gaps>,
}

/// What Responses calls the events of one kind of block.
struct EventNames {
    part_added: &'static str,
    delta: &'static str,
    text_done: &'static str,
    part_done: &'static str,
    part_index: &'static str,
}

const OF_A_MESSAGE: EventNames = EventNames {
    part_added: "response.content_part.added",
    delta: "response.output_text.delta",
    text_done: "response.output_text.done",
    part_done: "response.content_part.done",
    part_index: "content_index",
};
const OF_A_REFUSAL: EventNames = EventNames {
    delta: "response.refusal.delta",
    text_done: "response.refusal.done",
    ..OF_A_MESSAGE
};
const OF_REASONING: EventNames = EventNames {
    part_added: "response.reasoning_summary_part.added",
    delta: "response.reasoning_summary_text.delta",
    text_done: "response.reasoning_summary_text.done",
    part_done: "response.reasoning_summary_part.done",
    part_index: "summary_index",
};

fn names_of(block: Block) -> &'static EventNames {
    match block {
        Block::Message => &OF_A_MESSAGE,
        Block::Reasoning => &OF_REASONING,
        Block::Refusal => &OF_A_REFUSAL,
    }
}

fn part_of(block: Block, text: String) -> OutputPart {
    match block {
        Block::Message => OutputPart::OutputText {
            text,
            annotations: [],
            logprobs: [],
        },
        Block::Reasoning => OutputPart::SummaryText { text },
        Block::Refusal => OutputPart::Refusal { refusal: text },
    }
}

impl ReplyWriter for ResponsesWriter {
    fn write(&mut self, event: ReplyEvent<'_>) {
        match event {
            ReplyEvent::Began(block) => self.begin_block(block),
            ReplyEvent::Text(text) => self.emit_in_block(|names| names.delta, Payload::Delta(text)),
            ReplyEvent::MessageEnded { text, is_cut } => {
                let status = if is_cut {
                    OutputStatus::Incomplete
                } else {
                    OutputStatus::Completed
                };
                self.end_block(text, |id, part| OutputItem::Message {
                    id,
                    status,
                    role: "assistant",
                    content: vec![part],
                });
            }
            ReplyEvent::ReasoningEnded { text, envelope } => {
                self.end_block(text, |id, part| OutputItem::Reasoning {
                    id,
                    summary: vec![part],
                    encrypted_content: Some(envelope),
                });
            }
            ReplyEvent::State { envelope } => {
                self.whole_item("rs_", |id| OutputItem::Reasoning {
                    id,
                    summary: Vec::new(),
                    encrypted_content: Some(envelope),
                });
            }
            ReplyEvent::Summary { envelope } => {
                self.whole_item("cmp_", |id| OutputItem::Compaction {
                    id,
                    encrypted_content: envelope,
                })
            }
            ReplyEvent::Call(call) => self.call(call),
            ReplyEvent::SearchBegan => self.begin_search(),
            // This wire has no stop sequences.
            ReplyEvent::StoppedAt(_) => {}
            ReplyEvent::SearchEnded { query, has_failed } => self.end_search(query, has_failed),
            ReplyEvent::Finished {
                usage,
                finish,
                goes_on,
            } => {
                self.response.end_turn = goes_on.then_some(false);
                self.finish(usage, &finish);
            }
            ReplyEvent::Failed(failure) => {
                let (code, message) = failure.for_codex();
                self.response.error = Some(ErrorDetail { code, message });
                self.conclude(OutputStatus::Failed, "response.failed");
            }
            ReplyEvent::Passed(event) if self.outbox.pass_delta(event, self.gaps.as_ref()) => {
                self.has_passed_events = true
            }
            ReplyEvent::Passed(event) => {
                if let Ok(event) = serde_json::from_str(&with_whole_surrogates(event)) {
                    self.pass_on(event);
                }
            }
            ReplyEvent::PassedAll(_) => self.response.status = OutputStatus::Completed,
        }
    }
}

impl ResponsesWriter {
    /// `seed` must be random: the ids of items are drawn from it.
    pub fn new(
        model: &str,
        seed: [u8; 32],
        created_at: u64,
        transport: Transport,
        echo: Echo,
    ) -> Self {
        let mut ids = Ids::new(seed);
        let gaps = echo.is_full.then(Gaps::default);
        let response = Response {
            id: ids.item("resp_"),
            object: "response",
            created_at,
            model: model.to_owned(),
            status: OutputStatus::InProgress,
            output: Vec::new(),
            usage: None,
            error: None,
            incomplete_details: None,
            completed_at: None,
            end_turn: None,
            echo: Box::new(echo),
        };
        let mut outbox = Outbox::new(transport);
        outbox.emit("response.created", None, Payload::Response(&response));
        outbox.emit("response.in_progress", None, Payload::Response(&response));
        Self {
            ids,
            outbox,
            response,
            open: None,
            open_search: None,
            has_passed_events: false,
            end_time: created_at,
            passed: None,
            gaps,
        }
    }

    pub fn take_stream(&mut self) -> Vec<u8> {
        self.outbox.take_stream()
    }

    pub fn take_messages(&mut self) -> Vec<Vec<u8>> {
        self.outbox.take_messages()
    }

    pub fn has_events(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub fn has_output(&self) -> bool {
        self.open.is_some() || !self.response.output.is_empty() || self.has_passed_events
    }

    pub fn is_over(&self) -> bool {
        self.response.status != OutputStatus::InProgress
    }

    pub fn set_end_time(&mut self, time: u64) {
        self.end_time = time;
    }

    pub fn failure(&self) -> Option<Failure> {
        let error = self.response.error.as_ref()?;
        Some(Failure::new(Class::Overload, error.message.clone()))
    }

    pub fn set_model(&mut self, model: &str) {
        model.clone_into(&mut self.response.model);
    }

    pub fn document(&self) -> String {
        let Some(mut passed) = self.passed.clone().filter(Value::is_object) else {
            return to_json(&self.response);
        };
        // The ChatGPT plan does not repeat the items in its closing event.
        if passed["output"][0].is_null() {
            passed["output"] = serde_json::json!(self.response.output);
        }
        to_json(&passed)
    }

    pub fn continuation(&self) -> Option<(String, Vec<Box<RawValue>>)> {
        if self.response.status == OutputStatus::Failed {
            return None;
        }
        let passed_id = self
            .passed
            .as_ref()
            .and_then(|passed| passed["id"].as_str());
        Some((
            passed_id.unwrap_or(&self.response.id).to_owned(),
            self.response.output.iter().map(raw).collect(),
        ))
    }

    /// A real event, since comments do not reset Codex's idle timer.
    pub fn keep_alive(&mut self) {
        let output = std::mem::take(&mut self.response.output);
        self.outbox.emit(
            "response.in_progress",
            None,
            Payload::Response(&self.response),
        );
        self.response.output = output;
    }

    fn begin_block(&mut self, block: Block) {
        let id = self.ids.item(if block == Block::Reasoning {
            "rs_"
        } else {
            "msg_"
        });
        let item = match block {
            Block::Message | Block::Refusal => OutputItem::Message {
                id: id.clone(),
                status: OutputStatus::InProgress,
                role: "assistant",
                content: Vec::new(),
            },
            Block::Reasoning => OutputItem::Reasoning {
                id: id.clone(),
                summary: Vec::new(),
                encrypted_content: None,
            },
        };
        self.item_added(&id, &item);
        self.open = Some((block, id));
        self.emit_in_block(
            |names| names.part_added,
            Payload::Part(&part_of(block, String::new())),
        );
    }

    fn end_block(&mut self, text: String, item: impl FnOnce(String, OutputPart) -> OutputItem) {
        let Some((block, id)) = self.open.clone() else {
            return;
        };
        let whole = match block {
            Block::Refusal => Payload::Refusal(&text),
            _ => Payload::Text(&text),
        };
        self.emit_in_block(|names| names.text_done, whole);
        let part = part_of(block, text);
        self.emit_in_block(|names| names.part_done, Payload::Part(&part));
        self.open = None;
        self.item_done(&id, item(id.clone(), part));
    }

    fn emit_in_block(
        &mut self,
        kind: impl FnOnce(&EventNames) -> &'static str,
        payload: Payload<'_>,
    ) {
        let Some((block, item_id)) = &self.open else {
            return;
        };
        let names = names_of(*block);
        let place = Place {
            item_id,
            output_index: self.response.output.len(),
            part: Some(names.part_index),
            has_logprobs: self.response.echo.is_full
                && *block == Block::Message
                && !matches!(payload, Payload::Part(_)),
        };
        self.outbox.emit(kind(names), Some(place), payload);
    }

    fn whole_item(&mut self, id_prefix: &str, item: impl FnOnce(String) -> OutputItem) {
        let id = self.ids.item(id_prefix);
        let item = item(id.clone());
        self.item_added(&id, &item);
        self.item_done(&id, item);
    }

    fn call(
        &mut self,
        ToolCall {
            id: call_id,
            tool,
            kind,
            input,
        }: ToolCall<'_>,
    ) {
        let id = self.ids.item("fc_");
        let head = |status| CallHead {
            id: id.clone(),
            status,
            call_id: call_id.to_owned(),
            namespace: tool.namespace.as_deref().map(str::to_owned),
            name: tool.name.to_string(),
        };
        let place = Some(self.place_of(&id));
        let item = match kind {
            ToolKind::Function | ToolKind::WebSearch => {
                self.item_added(
                    &id,
                    &OutputItem::FunctionCall {
                        head: head(OutputStatus::InProgress),
                        arguments: String::new(),
                    },
                );
                self.outbox.emit(
                    "response.function_call_arguments.delta",
                    place,
                    Payload::Delta(&input),
                );
                self.outbox.emit(
                    "response.function_call_arguments.done",
                    place,
                    Payload::Arguments(&input),
                );
                OutputItem::FunctionCall {
                    head: head(OutputStatus::Completed),
                    arguments: input,
                }
            }
            ToolKind::Custom | ToolKind::Patch => {
                self.item_added(
                    &id,
                    &OutputItem::CustomToolCall {
                        head: head(OutputStatus::InProgress),
                        input: String::new(),
                    },
                );
                self.outbox.emit(
                    "response.custom_tool_call_input.delta",
                    place,
                    Payload::Delta(&input),
                );
                self.outbox.emit(
                    "response.custom_tool_call_input.done",
                    place,
                    Payload::Input(&input),
                );
                OutputItem::CustomToolCall {
                    head: head(OutputStatus::Completed),
                    input,
                }
            }
            ToolKind::Search => {
                // Parsed, since a line break in the text as it was written would end the event.
                let arguments = serde_json::from_str(&input).unwrap_or(Value::String(input));
                let search = OutputItem::ToolSearchCall {
                    id: id.clone(),
                    status: OutputStatus::Completed,
                    call_id: call_id.to_owned(),
                    execution: "client",
                    arguments,
                };
                self.item_added(&id, &search);
                search
            }
        };
        self.item_done(&id, item);
    }

    fn begin_search(&mut self) {
        let id = self.ids.item("ws_");
        self.item_added(
            &id,
            &OutputItem::WebSearchCall {
                id: id.clone(),
                status: OutputStatus::InProgress,
                action: None,
            },
        );
        self.open_search = Some(id);
    }

    fn end_search(&mut self, query: &str, has_failed: bool) {
        let Some(id) = self.open_search.take() else {
            return;
        };
        // Codex shows a failed search like any other.
        let (status, shown) = match has_failed {
            true => (OutputStatus::Failed, format!("{query} (the search failed)")),
            false => (OutputStatus::Completed, query.to_owned()),
        };
        let action = Some(serde_json::json!({ "type": "search", "query": shown }));
        self.item_done(
            &id,
            OutputItem::WebSearchCall {
                id: id.clone(),
                status,
                action,
            },
        );
    }

    fn finish(&mut self, usage: Option<Usage>, finish: &Finish) {
        self.response.usage = usage.map(UsageShape);
        let reason = match finish {
            Finish::Cut | Finish::WindowFull => "max_output_tokens",
            Finish::Stopped(_) => "content_filter",
            Finish::Done => {
                self.response.completed_at = Some(self.end_time);
                return self.conclude(OutputStatus::Completed, "response.completed");
            }
        };
        self.response.incomplete_details = Some(IncompleteDetails { reason });
        self.conclude(OutputStatus::Incomplete, "response.incomplete");
    }

    /// The provider's own opening replaces ours, unless the client has had ours already.
    fn pass_on(&mut self, mut event: Value) {
        let is_first = !std::mem::replace(&mut self.has_passed_events, true);
        if event["type"] == "response.created" {
            let may_open = is_first && self.response.output.is_empty() && self.outbox.restart();
            if !may_open {
                return;
            }
        }
        let missing = self.gaps.as_mut().map(|gaps| gaps.close(&mut event));
        for mut opening in missing.unwrap_or_default() {
            self.outbox.pass_on(&mut opening);
        }
        self.outbox.pass_on(&mut event);
        match event["type"].as_str() {
            Some("response.output_item.done") => self
                .response
                .output
                .push(OutputItem::Passed(event["item"].take())),
            Some("response.completed" | "response.incomplete") => {
                self.passed = Some(event["response"].take())
            }
            _ => {}
        }
    }

    fn place_of<'i>(&self, item_id: &'i str) -> Place<'i> {
        Place {
            item_id,
            output_index: self.response.output.len(),
            part: None,
            has_logprobs: false,
        }
    }

    fn item_added(&mut self, id: &str, item: &OutputItem) {
        self.outbox.emit(
            "response.output_item.added",
            Some(self.place_of(id)),
            Payload::Item(item),
        );
    }

    fn item_done(&mut self, id: &str, item: OutputItem) {
        self.outbox.emit(
            "response.output_item.done",
            Some(self.place_of(id)),
            Payload::Item(&item),
        );
        self.response.output.push(item);
    }

    fn conclude(&mut self, status: OutputStatus, event: &'static str) {
        self.response.status = status;
        self.outbox
            .emit(event, None, Payload::Response(&self.response));
    }
}
