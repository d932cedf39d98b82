//! `generateContent` responses to pieces of a reply. Calls arrive whole, and the finish reason may
//! come later.

use super::chunk::{Candidate, Chunk, Part};
use super::usage::Tally;
use crate::conversation::delta::{Ending, Output, Piece, WireCall, allow_calls};
use crate::conversation::envelope::ThoughtOrigin;
use crate::conversation::{Class, Failure, Usage};
use crate::json::{Cursor, Pieces};
use crate::provider::codec::{Decode, parse_event};

#[derive(Default)]
pub(crate) struct Decoder {
    ending: Ending,
    tally: Tally,
    has_finish_reason: bool,
    text: Pieces,
}

impl Decoder {
    fn part(&mut self, part: Part<'_>, out: &mut dyn FnMut(Piece)) {
        let [text, thought, signature, call, inline, file, code, hosted] = part;
        if inline.0.or(file.0).is_some() {
            out(Piece::Other(Output::Media));
        } else if code.0.or(hosted.0).is_some() {
            out(Piece::Other(Output::Unknown));
        }
        let signature = signature.text().and_then(|_| signature.to_raw());
        if call.0.is_some() {
            let [id, name, arguments] = call.fields(["id", "name", "args"]);
            let [id, name] =
                [id, name].map(|member| member.string().unwrap_or_default().into_owned());
            let compact = arguments
                .parse::<serde_json::Value>()
                .map(|arguments| arguments.to_string());
            let arguments = compact.unwrap_or_else(|| arguments.0.unwrap_or("{}").to_owned());
            return self.ending.calls.push(WireCall {
                id,
                name,
                arguments,
                signature,
            });
        }
        self.ending.signature = signature.or(self.ending.signature.take());
        let text = self.text.decode(&text.text().unwrap_or_default());
        out(if thought.0 == Some("true") {
            Piece::Reasoning(ThoughtOrigin::Display, text)
        } else {
            Piece::Text(text)
        });
    }
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        let Some(Chunk {
            error,
            feedback,
            counts,
            candidate,
        }) = Cursor::whole(data, Chunk::scan)
        else {
            // Where `alt=sse` is lost on the way, the chunks come as one array.
            let Some(chunks) = Cursor::whole(data, |cursor| cursor.items(Cursor::value)) else {
                return parse_event(data).map(drop);
            };
            return chunks
                .iter()
                .filter(|chunk| chunk.starts_with('{'))
                .try_for_each(|chunk| self.event(chunk, out));
        };
        self.tally.count(counts.unwrap_or_default());
        if error.0.is_some() {
            return Err(Failure::in_stream(data));
        }
        if let Some(reason) = feedback.fields(["blockReason"])[0].string() {
            let words = format!("the provider blocked the request: {reason:.100}");
            self.ending.failure = Some(Failure::new(Class::Stopped, words));
            self.has_finish_reason = true;
        }

        let Some(Candidate {
            parts,
            finish_reason: reason,
            grounding,
        }) = candidate
        else {
            return Ok(());
        };
        self.tally.ground(grounding);
        for part in parts {
            self.part(part, out);
            allow_calls(self.ending.calls.len())?;
        }
        let Some(reason) = reason
            .string()
            .filter(|reason| !reason.ends_with("UNSPECIFIED"))
        else {
            return Ok(());
        };
        self.has_finish_reason = true;
        self.ending.stop_for(&reason);
        Ok(())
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

    fn unsaid_bytes(&self) -> usize {
        self.ending.calls.iter().map(WireCall::bytes).sum()
    }

    fn usage(&self) -> Option<Usage> {
        self.tally.usage()
    }

    fn finish(&mut self) -> Result<Ending, Failure> {
        if self.has_finish_reason {
            Ok(std::mem::take(&mut self.ending))
        } else {
            Err(Failure::cut())
        }
    }
}
