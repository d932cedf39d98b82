//! The shapes of Responses items and events.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// `input` is the whole prompt, cached part included, because Codex compacts by it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub cached: u64,
    /// The part of the prompt that was written to a cache, where that has a price of its own.
    pub cache_written: u64,
    pub output: u64,
    pub reasoning: u64,
}

impl Serialize for Usage {
    /// Codex fails and retries a reply whose usage lacks any of these.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({
            "input_tokens": self.input,
            "input_tokens_details": { "cached_tokens": self.cached },
            "output_tokens": self.output,
            "output_tokens_details": { "reasoning_tokens": self.reasoning },
            "total_tokens": self.input.saturating_add(self.output),
        })
        .serialize(serializer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Serialize)]
pub(super) struct Response {
    pub id: String,
    pub object: &'static str,
    pub created_at: u64,
    pub model: String,
    pub status: Status,
    pub output: Vec<Item>,
    pub usage: Option<Usage>,
    pub error: Option<ErrorDetail>,
    pub incomplete_details: Option<IncompleteDetails>,
}

#[derive(Serialize)]
pub(super) struct ErrorDetail {
    pub code: &'static str,
    pub message: String,
}

#[derive(Serialize)]
pub(super) struct IncompleteDetails {
    pub reason: &'static str,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item {
    Message {
        id: String,
        status: Status,
        role: &'static str,
        content: Vec<Part>,
    },
    /// No `content`: OpenAI refuses it if the thread ever moves there.
    Reasoning {
        id: String,
        summary: Vec<Part>,
        encrypted_content: Option<String>,
    },
    FunctionCall {
        #[serde(flatten)]
        head: CallHead,
        arguments: String,
    },
    CustomToolCall {
        #[serde(flatten)]
        head: CallHead,
        input: String,
    },
    ToolSearchCall {
        id: String,
        status: Status,
        call_id: String,
        execution: &'static str,
        arguments: Box<RawValue>,
    },
    Compaction {
        id: String,
        encrypted_content: String,
    },
    /// As a provider that is passed through made it.
    #[serde(untagged)]
    Passed(Value),
}

#[derive(Clone, Serialize)]
pub(super) struct CallHead {
    pub id: String,
    pub status: Status,
    pub call_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part {
    OutputText { text: String, annotations: [(); 0] },
    SummaryText { text: String },
}

/// Where in the response an event belongs.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub item_id: &'a str,
    pub output_index: usize,
    /// The name of the index of the item's one part.
    pub part: Option<&'static str>,
}

pub(super) enum Payload<'a> {
    Response(&'a Response),
    Item(&'a Item),
    Part(&'a Part),
    Delta(&'a str),
    Text(&'a str),
    Arguments(&'a str),
    Input(&'a str),
}

/// Numbered server-sent events.
#[derive(Default)]
pub(super) struct Events {
    pub bytes: Vec<u8>,
    sequence_number: u64,
}

impl Events {
    /// False if some have gone out already.
    pub fn restart(&mut self) -> bool {
        let is_unsent = self.bytes.starts_with(b"event: response.created");
        if is_unsent {
            *self = Self::default();
        }
        is_unsent
    }

    pub fn pass_on(&mut self, event: &mut Value) {
        event["sequence_number"] = self.sequence_number.into();
        let kind = event["type"].as_str().unwrap_or_default().replace(char::is_control, "");
        self.bytes.extend(format!("event: {kind}\ndata: {event}\n\n").bytes());
        self.sequence_number += 1;
    }

    pub fn pass_delta(&mut self, kind: &str, members: &[u8]) {
        self.bytes.reserve(members.len() + 128);
        self.write(["event: ", kind, "\ndata: {"]);
        self.bytes.extend_from_slice(members);
        self.member("sequence_number", &{ self.sequence_number });
        self.write(["}\n\n"]);
        self.sequence_number += 1;
    }

    /// By hand up to the payload, since each token is an event. Kinds and item ids are ours, and need no escaping.
    pub fn emit(&mut self, kind: &'static str, place: Option<Place<'_>>, payload: Payload<'_>) {
        self.bytes.reserve(320);
        self.write(["event: ", kind, "\ndata: {\"type\":\"", kind, "\""]);
        self.member("sequence_number", &{ self.sequence_number });
        if let Some(Place { item_id, output_index, part }) = place {
            self.write([",\"item_id\":\"", item_id, "\""]);
            self.member("output_index", &output_index);
            part.into_iter().for_each(|index| self.member(index, &0));
        }
        match payload {
            Payload::Response(response) => self.member("response", response),
            Payload::Item(item) => self.member("item", item),
            Payload::Part(part) => self.member("part", part),
            Payload::Delta(delta) => self.member("delta", delta),
            Payload::Text(text) => self.member("text", text),
            Payload::Arguments(arguments) => self.member("arguments", arguments),
            Payload::Input(input) => self.member("input", input),
        }
        self.write(["}\n\n"]);
        self.sequence_number += 1;
    }

    #[inline]
    fn write<const N: usize>(&mut self, texts: [&str; N]) {
        texts.into_iter().for_each(|text| self.bytes.extend_from_slice(text.as_bytes()));
    }

    #[inline]
    fn member(&mut self, name: &'static str, value: &(impl Serialize + ?Sized)) {
        self.write([",\"", name, "\":"]);
        // Writing these types to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.bytes, value);
    }
}
