//! Numbers the events of a response, and frames them for the transport that carries them.

use serde::Serialize;
use serde_json::Value;

use super::gaps::Gaps;
use super::shapes::{OutputItem, OutputPart, Response};
use crate::json::{Field, Splices, may_have_surrogates};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Transport {
    /// Server-sent events, as one run of bytes.
    #[default]
    Stream,
    /// One message for each event.
    WebSocket,
}

/// Where in the response an event belongs.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub item_id: &'a str,
    pub output_index: usize,
    /// The name of the index of the item's one part.
    pub part: Option<&'static str>,
    /// An empty list, which strict readers want beside a message's text.
    pub has_logprobs: bool,
}

/// The one member that says what an event brings.
pub(super) enum Payload<'a> {
    Response(&'a Response),
    Item(&'a OutputItem),
    Part(&'a OutputPart),
    Delta(&'a str),
    Text(&'a str),
    Refusal(&'a str),
    Arguments(&'a str),
    Input(&'a str),
}

/// The events that have been written and not yet taken.
#[derive(Default)]
pub(super) struct Outbox {
    transport: Transport,
    /// All of them for a stream. For a WebSocket, only the one that is being written.
    bytes: Vec<u8>,
    messages: Vec<Vec<u8>>,
    sequence_number: u64,
    has_sent_any: bool,
}

impl Outbox {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.messages.is_empty()
    }

    pub fn take_stream(&mut self) -> Vec<u8> {
        self.has_sent_any = true;
        std::mem::take(&mut self.bytes)
    }

    pub fn take_messages(&mut self) -> Vec<Vec<u8>> {
        self.has_sent_any = true;
        std::mem::take(&mut self.messages)
    }

    /// Forgets all events. False if some have gone out already.
    pub fn restart(&mut self) -> bool {
        if self.has_sent_any {
            return false;
        }
        *self = Self::new(self.transport);
        true
    }

    pub fn pass_on(&mut self, event: &mut Value) {
        event["sequence_number"] = self.sequence_number.into();
        self.begin(
            &event["type"]
                .as_str()
                .unwrap_or_default()
                .replace(char::is_control, ""),
        );
        self.value(event);
        self.end();
    }

    /// A delta is most events, so it is copied and not built. False for any other event, and for one
    /// that has `gaps` to fill.
    pub fn pass_delta(&mut self, event: &str, gaps: Option<&Gaps>) -> bool {
        let [kind, number, index] =
            Field(Some(event)).fields(["type", "sequence_number", "output_index"]);
        let kind = kind.0.unwrap_or_default().trim_matches('"');
        let is_complete = gaps.is_none_or(|gaps| index.0.is_some() && gaps.is_ready_for(kind));
        let is_copied = kind.ends_with(".delta") && is_complete;
        if !is_copied || event.contains(['\n', '\r']) || may_have_surrogates(event) {
            return false;
        }
        let own_number = self.sequence_number.to_string();
        let mut splices = Splices::new(event);
        match number.0 {
            Some(number) if number == own_number => {}
            Some(number) => splices.replace(number, own_number),
            None => splices.add_member(event, "sequence_number", &own_number),
        }
        self.bytes.reserve(event.len() + 128);
        self.begin(kind);
        self.write([splices.finish().as_deref().unwrap_or(event)]);
        self.end();
        true
    }

    /// By hand up to the payload, since each token is an event. Kinds and item ids are ours, and
    /// need no escaping.
    pub fn emit(&mut self, kind: &'static str, place: Option<Place<'_>>, payload: Payload<'_>) {
        self.bytes.reserve(320);
        self.begin(kind);
        self.write(["{\"type\":\"", kind, "\""]);
        self.member("sequence_number", &{ self.sequence_number });
        if let Some(Place {
            item_id,
            output_index,
            part,
            has_logprobs,
        }) = place
        {
            self.write([",\"item_id\":\"", item_id, "\""]);
            self.member("output_index", &output_index);
            part.into_iter().for_each(|index| self.member(index, &0));
            if has_logprobs {
                self.write([",\"logprobs\":[]"]);
            }
        }
        match payload {
            Payload::Response(response) => self.member("response", response),
            Payload::Item(item) => self.member("item", item),
            Payload::Part(part) => self.member("part", part),
            Payload::Delta(delta) => self.member("delta", delta),
            Payload::Text(text) => self.member("text", text),
            Payload::Refusal(text) => self.member("refusal", text),
            Payload::Arguments(arguments) => self.member("arguments", arguments),
            Payload::Input(input) => self.member("input", input),
        }
        self.write(["}"]);
        self.end();
    }

    #[inline]
    fn begin(&mut self, kind: &str) {
        if self.transport == Transport::Stream {
            self.write(["event: ", kind, "\ndata: "]);
        }
    }

    #[inline]
    fn end(&mut self) {
        match self.transport {
            Transport::Stream => self.write(["\n\n"]),
            Transport::WebSocket => self.messages.push(std::mem::take(&mut self.bytes)),
        }
        self.sequence_number += 1;
    }

    #[inline]
    fn write<const N: usize>(&mut self, texts: [&str; N]) {
        texts
            .into_iter()
            .for_each(|text| self.bytes.extend_from_slice(text.as_bytes()));
    }

    #[inline]
    fn member(&mut self, name: &'static str, value: &(impl Serialize + ?Sized)) {
        self.write([",\"", name, "\":"]);
        self.value(value);
    }

    #[inline]
    fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        // Writing these types to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.bytes, value);
    }
}
