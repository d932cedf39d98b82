//! A reply for the wires whose answer is one message. Each says how a step of it is streamed, and
//! how the whole looks.

use serde::Serialize;
use serde_json::{Value, json};

use crate::conversation::{Block, Failure, Finish, Usage};

pub(super) enum AnswerPart {
    Text(String),
    /// Only on the Chat wire. The others have it as text.
    Refusal(String),
    Thought {
        text: String,
        envelope: String,
    },
    /// An envelope with no reasoning to show.
    State(String),
    Call {
        id: String,
        name: String,
        arguments: String,
    },
}

/// The reply so far.
#[derive(Default)]
pub(super) struct Answer {
    pub id: String,
    pub model: String,
    pub created_at: u64,
    pub parts: Vec<AnswerPart>,
    pub usage: Usage,
    pub stop_sequence: Option<String>,
    pub wants_usage: bool,
    pub finish: Finish,
}

/// What has just happened to the answer.
#[derive(Clone, Copy)]
pub(super) enum Progress<'p> {
    Opened,
    Began(Block),
    Text(Block, &'p str),
    /// It is the last of the answer's parts by now. Text and thoughts have been streamed.
    Added(&'p AnswerPart),
    Finished,
    Failed(&'p Failure),
    KeepAlive,
}

impl Answer {
    pub fn count_calls(&self) -> usize {
        self.parts
            .iter()
            .filter(|part| matches!(part, AnswerPart::Call { .. }))
            .count()
    }

    pub fn envelopes(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            AnswerPart::Thought { envelope, .. } | AnswerPart::State(envelope) => {
                Some(envelope.as_str())
            }
            _ => None,
        })
    }
}

/// For wires that have a call's arguments as an object.
pub(super) fn as_object(arguments: &str) -> Value {
    serde_json::from_str(arguments)
        .ok()
        .filter(Value::is_object)
        .unwrap_or_else(|| json!({ "invalid_arguments": arguments }))
}

/// Server-sent events.
#[derive(Default)]
pub(super) struct EventStream(pub Vec<u8>);

impl EventStream {
    /// By hand, since each token is an event.
    pub fn around(&mut self, start: &str, value: &(impl Serialize + ?Sized), end: &str) {
        self.raw(start);
        // Writing to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.0, value);
        self.raw(end);
    }

    pub fn data(&mut self, value: &Value) {
        self.around("data: ", value, "\n\n");
    }

    pub fn raw(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
    }
}
