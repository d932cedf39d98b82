//! Chat Completions chunks, or one whole completion, to pieces of a reply.

use crate::conversation::delta::is_alarming;
use serde_json::Value;
use serde_json::value::to_raw_value;

use super::calls::Calls;
use super::chunk::{Choice, ChoiceContent, Chunk, is_set};
use super::usage::Tally;
use crate::conversation::delta::{Ending, Output, Piece};
use crate::conversation::envelope::ThoughtOrigin;
use crate::conversation::{Failure, Usage};
use crate::json::{Cursor, Field, Pieces, is_object};
use crate::provider::codec::Decode;

#[derive(Default)]
pub(crate) struct Decoder {
    text: Pieces,
    reasoning: Pieces,
    calls: Calls,
    details: Vec<Value>,
    thinking_blocks: Vec<Value>,
    ending: Ending,
    tally: Tally,
    has_content: bool,
    has_finish_reason: bool,
    /// More came after a finish reason, so this provider's do not show the end.
    went_on: bool,
    has_terminator: bool,
}

impl Decode for Decoder {
    fn is_whole(&self) -> bool {
        self.has_finish_reason && !self.went_on && !self.calls.has_open_arguments()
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
        self.tally.usage(self.has_finish_reason)
    }

    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        let Some(chunk) = Cursor::whole(data, Chunk::scan) else {
            match data.trim() {
                "[DONE]" => self.has_terminator = true,
                "" | "null" | "ping" | "keep-alive" => {}
                other if self.is_whole() && !other.starts_with(['{', '[']) => {}
                _ => return Err(Failure::in_stream(data)),
            }
            return Ok(());
        };
        self.tally.chunk(chunk.service_tier);
        self.tally.count(chunk.x_groq.fields(["usage"])[0]);
        self.tally.count(chunk.usage);
        if chunk.reports_an_error {
            return Err(Failure::in_stream(data));
        }
        // We ask for one choice. Some relays put its text in the first and its calls in a second.
        chunk
            .choices
            .into_iter()
            .flatten()
            .try_for_each(|choice| self.choice(choice, out))
    }

    fn finish(&mut self) -> Result<Ending, Failure> {
        if !self.has_finish_reason && (!self.has_terminator || !self.has_content) {
            return Err(Failure::cut());
        }
        let mut ending = std::mem::take(&mut self.ending);
        if ending.failure.is_some() {
            return Ok(ending);
        }
        ending.details = self
            .details
            .iter()
            .chain(
                self.thinking_blocks
                    .iter()
                    .filter(|block| !is_unsigned(block)),
            )
            .filter_map(|detail| to_raw_value(detail).ok())
            .collect();
        ending.calls = self.calls.finish();
        // Relays append `[DONE]` to streams that broke.
        let is_vouched_for = self.has_finish_reason && (self.has_terminator || !self.went_on);
        if !is_vouched_for && ending.calls.iter().any(|call| !is_object(&call.arguments)) {
            return Err(Failure::cut());
        }
        Ok(ending)
    }
}

impl Decoder {
    fn choice(&mut self, choice: Choice<'_>, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        if let Some(error) = choice.error.0.filter(|_| is_set(choice.error)) {
            return Err(Failure::in_stream(error));
        }
        self.tally.count(choice.usage);
        self.has_terminator |=
            choice.message.is_some() && choice.delta.is_none() && !self.has_content;
        if let Some(delta) = choice.delta {
            self.went_on |= self.has_finish_reason && delta.says_something();
            if self.tally.is_up_to_date() && delta.says_something() {
                self.tally.note_output();
            }
            self.content(delta, false, out)?;
        }
        // Some servers repeat the whole message in their last chunk, and only there give its calls.
        match choice.message {
            Some(message) if !self.has_content => self.content(message, true, out)?,
            Some(ChoiceContent { tool_calls, .. }) if !self.has_calls() => {
                self.content(
                    ChoiceContent {
                        tool_calls,
                        ..ChoiceContent::default()
                    },
                    true,
                    out,
                )?;
            }
            _ => {}
        }
        if let Some(reason) = choice
            .finish_reason
            .string()
            .filter(|reason| !reason.eq_ignore_ascii_case("null"))
        {
            let native = choice
                .native_reason
                .string()
                .filter(|native| is_alarming(native));
            self.ending.stop_for(&native.unwrap_or(reason));
            self.has_finish_reason = true;
        }
        Ok(())
    }

    fn content(
        &mut self,
        content: ChoiceContent<'_>,
        whole: bool,
        out: &mut dyn FnMut(Piece),
    ) -> Result<(), Failure> {
        let fields = [
            (ThoughtOrigin::ReasoningContent, content.reasoning_content),
            (ThoughtOrigin::Reasoning, content.reasoning),
            (ThoughtOrigin::ReasoningText, content.reasoning_text),
        ];
        let thought = fields.into_iter().find_map(|(origin, field)| {
            Some((
                origin,
                field.text().filter(|text| !text.escaped().is_empty())?,
            ))
        });
        if let Some((origin, text)) = &thought {
            self.has_content = true;
            out(Piece::Reasoning(*origin, self.reasoning.decode(text)));
        }
        for detail in content
            .reasoning_details
            .parse::<Vec<Value>>()
            .unwrap_or_default()
        {
            if let Some(text) = detail["text"]
                .as_str()
                .or(detail["summary"].as_str())
                .filter(|_| thought.is_none())
            {
                out(Piece::Reasoning(ThoughtOrigin::Display, text.to_owned()));
            }
            self.add_detail(detail);
        }
        for block in content
            .thinking_blocks
            .parse::<Vec<Value>>()
            .unwrap_or_default()
        {
            self.add_thinking_block(block);
        }
        self.say(content.content, false, out);
        if content.refusal.string().is_some() {
            out(Piece::Declines);
        }
        self.say(content.refusal, false, out);
        if content.audio.fields(["data"])[0].string().is_some()
            || !content.images.entries().is_empty()
        {
            self.has_content = true;
            out(Piece::Other(Output::Media));
        }
        if content
            .extra_content
            .0
            .is_some_and(|extra| extra.contains("signature"))
        {
            self.ending.signature = content.extra_content.to_raw();
        }
        let fragments = content.tool_calls.filter(|fragments| !fragments.is_empty());
        for fragment in fragments.unwrap_or_else(|| content.function_call.into_iter().collect()) {
            self.calls.add(fragment, whole)?;
        }
        self.has_content |= self.has_calls();
        Ok(())
    }

    fn say(&mut self, field: Field<'_>, thinking: bool, out: &mut dyn FnMut(Piece)) {
        if let Some(text) = field.text() {
            self.has_content |= !text.escaped().is_empty();
            return out(if thinking {
                Piece::Reasoning(ThoughtOrigin::ContentPart, self.reasoning.decode(&text))
            } else {
                Piece::Text(self.text.decode(&text))
            });
        }
        // Mistral's reasoning models send content as parts.
        for [text, thought] in field
            .scan(|cursor| cursor.items(|cursor| cursor.fields(["text", "thinking"])))
            .unwrap_or_default()
        {
            if !thinking {
                self.say(thought, true, out);
            }
            if text.text().is_some() {
                self.say(text, thinking, out);
            }
        }
    }

    /// OpenRouter streams one record in pieces, its signature last, and wants the whole record
    /// back.
    fn add_detail(&mut self, detail: Value) {
        let key = if detail["type"] == "reasoning.summary" {
            "summary"
        } else {
            "text"
        };
        let continued = self.details.last_mut().filter(|last| {
            (last["type"] == "reasoning.text" || last["type"] == "reasoning.summary")
                && ["type", "index"]
                    .iter()
                    .all(|member| last[member] == detail[member])
                && (last["id"] == detail["id"] || detail["id"].is_null())
                && last["signature"].as_str().is_none_or(str::is_empty)
        });
        let (Some(Value::Object(last)), Some(members)) = (continued, detail.as_object()) else {
            return self.details.push(detail);
        };
        for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            match (last.get_mut(name), value) {
                (Some(Value::String(text)), Value::String(more)) if name == key => {
                    text.push_str(more)
                }
                _ => drop(last.insert(name.clone(), value.clone())),
            }
        }
    }

    /// A block comes in pieces, its signature last. The last piece may repeat all the text.
    fn add_thinking_block(&mut self, piece: Value) {
        let open = self
            .thinking_blocks
            .last_mut()
            .filter(|last| is_unsigned(last) && piece["type"] == "thinking");
        let Some(block) = open else {
            return self
                .thinking_blocks
                .extend(piece.is_object().then_some(piece));
        };
        let is_repeated = !is_unsigned(&piece) && piece["thinking"] == block["thinking"];
        if let (Value::String(text), Some(more), false) = (
            &mut block["thinking"],
            piece["thinking"].as_str(),
            is_repeated,
        ) {
            text.push_str(more);
        }
        block["signature"] = piece["signature"].clone();
    }
}

fn is_unsigned(block: &Value) -> bool {
    block["type"] != "redacted_thinking" && block["signature"].as_str().is_none_or(str::is_empty)
}
