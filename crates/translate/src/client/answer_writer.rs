//! Writes a reply for a client whose wire answers with one message.

use serde_json::Value;

use super::answer::{Answer, AnswerPart, EventStream, Progress};
use super::{chat, gemini, messages};
use crate::conversation::ids::Ids;
use crate::conversation::{Block, Failure, ReplyEvent, ReplyWriter, Request, Usage, Wire};
use crate::json::{Field, Text};

/// Gathers an answer, and writes its steps in the client's wire.
pub(crate) struct AnswerWriter {
    wire: Wire,
    answer: Answer,
    /// `None` if the client wants one document.
    stream: Option<EventStream>,
    is_opened: bool,
    open_block: Option<Block>,
    hides_reasoning: bool,
    /// Those that are sent only if a call follows, since only then does a provider need them.
    held_envelopes: Vec<String>,
    /// JSON may have a fence around it, which is known only at its end.
    holds_text: bool,
    is_refusal: bool,
    /// The document of a reply that is carried.
    passed: Option<String>,
    has_passed_events: bool,
    /// An error that must go out in a write of its own.
    last_write: Vec<u8>,
    is_over: bool,
    failure: Option<Failure>,
}

impl AnswerWriter {
    pub fn new(request: &Request<'_>, model: &str, seed: [u8; 32], created_at: u64) -> Self {
        let id = Ids::new(seed).item(if request.wire == Wire::Chat {
            "chatcmpl-"
        } else {
            "msg_"
        });
        Self {
            wire: request.wire,
            answer: Answer {
                id,
                model: model.to_owned(),
                created_at,
                wants_usage: request.wants_usage,
                // Some clients read the input's size only at the start of a reply.
                usage: Usage {
                    input: request.tokens(),
                    ..Usage::default()
                },
                ..Answer::default()
            },
            stream: request.stream.then(EventStream::default),
            is_opened: false,
            open_block: None,
            hides_reasoning: request.hides_reasoning,
            held_envelopes: Vec::new(),
            holds_text: request.format.is_some(),
            is_refusal: false,
            passed: None,
            has_passed_events: false,
            last_write: Vec::new(),
            is_over: false,
            failure: None,
        }
    }

    pub fn set_model(&mut self, model: &str) {
        model.clone_into(&mut self.answer.model);
    }

    pub fn keep_alive(&mut self) {
        self.tell(Some(Progress::KeepAlive));
    }

    pub fn has_events(&self) -> bool {
        let has_more = |stream: &EventStream| !stream.0.is_empty();
        self.stream.as_ref().is_some_and(has_more) || !self.last_write.is_empty()
    }

    /// The next events must not arrive together with those before.
    pub fn stands_apart(&self) -> bool {
        !self.last_write.is_empty()
            && self
                .stream
                .as_ref()
                .is_some_and(|stream| stream.0.is_empty())
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn failure(&self) -> Option<Failure> {
        self.failure.clone()
    }

    pub fn has_output(&self) -> bool {
        self.open_block.is_some() || !self.answer.parts.is_empty() || self.has_passed_events
    }

    pub fn take_stream(&mut self) -> Vec<u8> {
        match &mut self.stream {
            Some(stream) if !stream.0.is_empty() => std::mem::take(&mut stream.0),
            _ => std::mem::take(&mut self.last_write),
        }
    }

    pub fn document(&self) -> String {
        if let Some(passed) = &self.passed {
            return passed.clone();
        }
        match self.wire {
            Wire::Anthropic => messages::document(&self.answer),
            Wire::Gemini => gemini::document(&self.answer),
            Wire::Chat | Wire::Responses => chat::document(&self.answer),
        }
        .to_string()
    }

    /// `None` stands for the part that was added last.
    fn tell(&mut self, progress: Option<Progress<'_>>) {
        let Some(stream) = &mut self.stream else {
            return;
        };
        let write = match self.wire {
            Wire::Anthropic => messages::stream,
            Wire::Gemini => gemini::stream,
            Wire::Chat | Wire::Responses => chat::stream,
        };
        // Not before the first output: a fallback may change the model, or open the reply itself.
        let is_output = !matches!(progress, Some(Progress::KeepAlive | Progress::Failed(_)));
        if is_output && !std::mem::replace(&mut self.is_opened, true) {
            write(Progress::Opened, &self.answer, stream);
        }
        if let Some(progress) = progress.or(self.answer.parts.last().map(Progress::Added)) {
            write(progress, &self.answer, stream);
        }
    }

    fn add(&mut self, part: AnswerPart) {
        self.open_block = None;
        self.answer.parts.push(part);
        self.tell(None);
    }

    fn is_held(&self, block: Block) -> bool {
        match block {
            Block::Message => self.holds_text,
            Block::Reasoning => self.hides_reasoning,
            Block::Refusal => false,
        }
    }

    fn pass_on(&mut self, event: &str) {
        let is_first = !std::mem::replace(&mut self.has_passed_events, true);
        let named = is_first.then(|| self.with_its_names(event)).flatten();
        let event = named.as_deref().unwrap_or(event);
        let Some(stream) = &mut self.stream else {
            return;
        };
        if self.wire == Wire::Anthropic {
            let [kind] = Field(Some(event)).fields(["type"]);
            stream.raw("event: ");
            stream.raw(kind.text().as_ref().map_or("", Text::escaped));
            stream.raw("\n");
        }
        stream.raw("data: ");
        // In JSON a line break is only ever a blank.
        for line in event.split(['\n', '\r']) {
            stream.raw(line);
        }
        stream.raw("\n\n");
    }

    /// Claude Code joins replies that have one id, and drops the thinking of one that names no model.
    fn with_its_names(&self, event: &str) -> Option<String> {
        if self.wire != Wire::Anthropic {
            return None;
        }
        let mut event: Value = serde_json::from_str(event).ok()?;
        let message = event.get_mut("message")?.as_object_mut()?;
        let has_no_id = message.get("id").is_none_or(|id| id == "msg_0");
        if !has_no_id && message.contains_key("model") {
            return None;
        }
        if has_no_id {
            message.insert("id".to_owned(), self.answer.id.clone().into());
        }
        message
            .entry("model")
            .or_insert(self.answer.model.clone().into());
        Some(event.to_string())
    }

    fn fail(&mut self, failure: &Failure) {
        self.failure = Some(failure.clone());
        self.is_over = true;
        // Google's JavaScript SDK sees an error only if it is bare JSON, and all that one read gives.
        if self.wire == Wire::Gemini && self.stream.is_some() {
            self.last_write = format!("{}\n", gemini::error_for(failure).1).into_bytes();
        } else {
            self.tell(Some(Progress::Failed(failure)));
        }
    }
}

impl ReplyWriter for AnswerWriter {
    fn write(&mut self, event: ReplyEvent<'_>) {
        match event {
            ReplyEvent::Began(Block::Refusal) if self.wire != Wire::Chat => {
                self.write(ReplyEvent::Began(Block::Message))
            }
            ReplyEvent::Began(block) if self.is_held(block) => {}
            ReplyEvent::Began(block) => {
                self.open_block = Some(block);
                self.is_refusal = block == Block::Refusal;
                self.tell(Some(Progress::Began(block)));
            }
            ReplyEvent::Text(text) => self
                .open_block
                .into_iter()
                .for_each(|block| self.tell(Some(Progress::Text(block, text)))),
            ReplyEvent::MessageEnded { text, .. } if self.is_refusal => {
                self.add(AnswerPart::Refusal(text))
            }
            ReplyEvent::MessageEnded { text, .. } => {
                if self.holds_text {
                    self.tell(Some(Progress::Began(Block::Message)));
                    self.tell(Some(Progress::Text(Block::Message, &text)));
                }
                self.add(AnswerPart::Text(text));
            }
            ReplyEvent::ReasoningEnded { envelope, .. } | ReplyEvent::State { envelope }
                if self.hides_reasoning =>
            {
                self.held_envelopes.push(envelope)
            }
            // Claude Code takes the last block for the answer.
            ReplyEvent::State { envelope } if self.wire == Wire::Anthropic => {
                self.held_envelopes.push(envelope)
            }
            ReplyEvent::ReasoningEnded { text, envelope } => {
                self.add(AnswerPart::Thought { text, envelope })
            }
            ReplyEvent::State { envelope } => self.add(AnswerPart::State(envelope)),
            ReplyEvent::Call(call) => {
                for envelope in std::mem::take(&mut self.held_envelopes) {
                    self.add(AnswerPart::State(envelope));
                }
                let name = crate::conversation::names::joined(&call.tool);
                self.add(AnswerPart::Call {
                    id: call.id.to_owned(),
                    name,
                    arguments: call.input,
                });
            }
            ReplyEvent::StoppedAt(sequence) => self.answer.stop_sequence = Some(sequence),
            ReplyEvent::Finished { usage, finish, .. } => {
                self.answer.usage = usage.unwrap_or_default();
                self.answer.finish = finish;
                self.is_over = true;
                self.tell(Some(Progress::Finished));
            }
            ReplyEvent::Failed(failure) => self.fail(failure),
            ReplyEvent::Passed(event) => self.pass_on(event),
            ReplyEvent::PassedAll(document) => {
                self.passed = document;
                self.is_over = true;
                if let Some(stream) = &mut self.stream
                    && self.wire == Wire::Chat
                {
                    stream.raw(chat::DONE);
                }
            }
            // Only a Responses request leads to these.
            ReplyEvent::SearchBegan
            | ReplyEvent::SearchEnded { .. }
            | ReplyEvent::Summary { .. } => {}
        }
    }
}
