//! Messages events, or one whole message, to pieces of a reply.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::usage::Tally;
use crate::conversation::delta::{Ending, Output, Piece};
use crate::conversation::envelope::ThoughtOrigin;
use crate::conversation::{Failure, Usage};
use crate::json::{Field, Pieces, raw};
use crate::provider::chat::Calls;
use crate::provider::codec::{Decode, parse_event};

/// Among an envelope's thinking blocks, these stand for the text or the call that came between two.
/// A number stands for that many bytes of the text, where more text follows.
pub(super) const TEXT_PLACE: &str = r#""text""#;
pub(super) const CALL_PLACE: &str = r#""call""#;

#[derive(Default)]
pub(crate) struct Decoder {
    calls: Calls,
    /// Thinking blocks and places, each with its index.
    layout: Vec<(Option<i64>, Value)>,
    tally: Tally,
    /// Bytes of text since the last place of text began.
    text_length: usize,
    /// Of text, arguments, thinking and signatures.
    pieces: [Pieces; 4],
    ending: Ending,
    has_stop_reason: bool,
    has_terminator: bool,
    signs_early: bool,
}

impl Decoder {
    pub fn new(signs_early: bool) -> Self {
        Self {
            signs_early,
            ..Self::default()
        }
    }

    fn start(
        &mut self,
        index: Option<i64>,
        block: &Value,
        out: &mut dyn FnMut(Piece),
    ) -> Result<(), Failure> {
        let text = |name| block[name].as_str().unwrap_or_default().to_owned();
        match block["type"].as_str() {
            Some("text") => self.say(text("text"), out),
            Some("thinking" | "redacted_thinking") => {
                out(Piece::Reasoning(ThoughtOrigin::Display, text("thinking")));
                self.layout.push((index, block.clone()));
            }
            Some("tool_use") => {
                self.calls.open(index, text("id"), text("name"))?;
                if block["input"]
                    .as_object()
                    .is_some_and(|input| !input.is_empty())
                {
                    self.calls.append(index, &block["input"].to_string());
                }
                self.layout.push((index, json!("call")));
            }
            _ => out(Piece::Other(Output::of_kind(block["type"].as_str()))),
        }
        Ok(())
    }

    fn say(&mut self, text: String, out: &mut dyn FnMut(Piece)) {
        if self.signs_early
            && !text.trim().is_empty()
            && !self.layout.is_empty()
            && self.layout.iter().all(|(_, block)| block.is_object())
        {
            out(Piece::Signed(
                self.layout
                    .drain(..)
                    .map(|(_, block)| raw(&block))
                    .collect(),
            ));
        }
        if !text.trim().is_empty() && self.layout.last().is_none_or(|(_, last)| last != "text") {
            if let Some((_, earlier)) = self.layout.iter_mut().rfind(|(_, place)| place == "text") {
                *earlier = json!(std::mem::take(&mut self.text_length));
            }
            self.layout.push((None, json!("text")));
        }
        self.text_length += text.len();
        out(Piece::Text(text));
    }

    fn delta(&mut self, index: Option<i64>, delta: Field<'_>, out: &mut dyn FnMut(Piece)) {
        let fields = delta.fields(["text", "partial_json", "thinking", "signature"]);
        let [text, arguments, thinking, signature] =
            std::array::from_fn(|place| Some(self.pieces[place].decode(&fields[place].text()?)));
        text.into_iter().for_each(|text| self.say(text, out));
        arguments
            .into_iter()
            .for_each(|piece| self.calls.append(index, &piece));
        for (member, more) in [("thinking", &thinking), ("signature", &signature)] {
            if let Some(more) = more
                && let Some((_, block)) = self
                    .layout
                    .iter_mut()
                    .rfind(|(at, block)| *at == index && block.is_object())
            {
                match &mut block[member] {
                    Value::String(text) => text.push_str(more),
                    absent => *absent = json!(more),
                }
            }
        }
        thinking
            .into_iter()
            .for_each(|text| out(Piece::Reasoning(ThoughtOrigin::Display, text)));
    }

    fn progress(&mut self, usage: &Value, stop: &Value) {
        self.tally.count(usage);
        let Some(reason) = stop["stop_reason"].as_str() else {
            return;
        };
        self.has_stop_reason = true;
        self.ending.stop_for(reason);
        self.ending.stop_sequence = stop["stop_sequence"].as_str().map(str::to_owned);
        if let Some(failure) = &mut self.ending.failure {
            for detail in ["category", "explanation"]
                .iter()
                .filter_map(|name| stop["stop_details"][name].as_str())
            {
                failure.message += &format!(": {detail:.500}");
            }
        }
    }
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        let [kind, index, delta] = Field(Some(data)).fields(["type", "index", "delta"]);
        if kind.string().as_deref() == Some("content_block_delta") {
            self.delta(index.parse(), delta, out);
            return Ok(());
        }
        let Some(event) = parse_event(data)? else {
            return Ok(());
        };
        let index = event["index"].as_i64();
        match event["type"].as_str() {
            Some("message_start") => self.progress(&event["message"]["usage"], &Value::Null),
            Some("content_block_start") => self.start(index, &event["content_block"], out)?,

            Some("message_delta") => self.progress(&event["usage"], &event["delta"]),
            Some("message_stop") => self.has_terminator = true,
            Some("message") => {
                let mut blocks = event["content"].as_array().into_iter().flatten().zip(0..);
                blocks.try_for_each(|(block, index)| self.start(Some(index), block, out))?;
                self.progress(&event["usage"], &event);
            }
            Some("error") | None => return Err(Failure::in_stream(data)),
            Some(_) => {}
        }
        Ok(())
    }

    fn is_whole(&self) -> bool {
        self.has_stop_reason
    }

    fn has_terminator(&self) -> bool {
        self.has_terminator
    }

    fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    fn unsaid_bytes(&self) -> usize {
        self.calls.bytes()
    }

    fn usage(&self) -> Option<Usage> {
        self.tally.usage()
    }

    fn finish(&mut self) -> Result<Ending, Failure> {
        if !self.has_stop_reason
            && (!self.has_terminator || self.layout.is_empty() || self.calls.has_open_arguments())
        {
            return Err(Failure::cut());
        }
        while self.layout.pop_if(|(_, last)| last.is_string()).is_some() {}
        let details: Vec<Box<RawValue>> = self.layout.iter().map(|(_, block)| raw(block)).collect();
        Ok(Ending {
            calls: self.calls.finish(),
            details,
            ..std::mem::take(&mut self.ending)
        })
    }
}
