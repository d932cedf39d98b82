//! `generateContent` responses to pieces of a reply. Calls arrive whole, and the finish reason may come later.

use serde_json::Value;

use crate::delta::{Ending, Piece, WireCall};
use crate::envelope::Origin;
use crate::json::raw;
use crate::wire::{Decode, parse_event};
use crate::{Class, Failure, Usage};

#[derive(Default)]
pub(crate) struct Decoder {
    ending: Ending,
    has_finish_reason: bool,
}

impl Decoder {
    fn part(&mut self, part: &Value, out: &mut dyn FnMut(Piece)) {
        let signature = part.get("thoughtSignature").filter(|signature| signature.is_string()).map(raw);
        if let Some(call) = part.get("functionCall") {
            let [id, name] = ["id", "name"].map(|member| call[member].as_str().unwrap_or_default().to_owned());
            let arguments = call.get("args").filter(|args| !args.is_null()).map_or("{}".to_owned(), Value::to_string);
            return self.ending.calls.push(WireCall { id, name, arguments, signature });
        }
        self.ending.signature = signature.or(self.ending.signature.take());
        let text = part["text"].as_str().unwrap_or_default().to_owned();
        out(if part["thought"] == true { Piece::Reasoning(Origin::Display, text) } else { Piece::Text(text) });
    }

    fn count(&mut self, usage: &Value) {
        let [input, cached, answer, reasoning] =
            ["promptTokenCount", "cachedContentTokenCount", "candidatesTokenCount", "thoughtsTokenCount"]
                .map(|name| usage[name].as_u64().unwrap_or(0));
        if input > 0 {
            self.ending.usage = Some(Usage { input, cached, output: answer.saturating_add(reasoning), reasoning });
        }
    }
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        // Where `alt=sse` is lost on the way, the chunks come as one array.
        if let Ok(chunks) = serde_json::from_str::<Vec<&serde_json::value::RawValue>>(data) {
            return chunks
                .iter()
                .filter(|chunk| chunk.get().starts_with('{'))
                .try_for_each(|chunk| self.event(chunk.get(), out));
        }
        let Some(event) = parse_event(data)? else { return Ok(()) };
        if !event["error"].is_null() {
            return Err(Failure::in_stream(data));
        }
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            return Err(Failure::new(Class::BadRequest, format!("the provider blocked the request: {reason:.100}")));
        }
        self.count(&event["usageMetadata"]);
        let candidate = &event["candidates"][0];
        candidate["content"]["parts"].as_array().into_iter().flatten().for_each(|part| self.part(part, out));
        let Some(reason) = candidate["finishReason"].as_str().filter(|reason| !reason.ends_with("UNSPECIFIED")) else {
            return Ok(());
        };
        self.has_finish_reason = true;
        self.ending.stop_for(reason)
    }

    fn is_whole(&self) -> bool {
        self.has_finish_reason
    }

    fn has_terminator(&self) -> bool {
        false
    }

    fn has_calls(&self) -> bool {
        !self.ending.calls.is_empty()
    }

    fn finish(&mut self) -> Result<Ending, Failure> {
        if self.has_finish_reason { Ok(std::mem::take(&mut self.ending)) } else { Err(Failure::cut()) }
    }
}
