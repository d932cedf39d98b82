//! A provider's Responses events to pieces of a reply. They may lack indexes, ids, deltas or `done`
//! events.

use serde_json::Value;

use super::usage::Tally;
use crate::conversation::delta::{Ending, Output, Piece, WireCall, allow_calls};
use crate::conversation::envelope::ThoughtOrigin;
use crate::conversation::{Failure, Usage};
use crate::json::{Field, Pieces, raw};
use crate::provider::codec::{Decode, parse_event};

#[derive(Default)]
pub(crate) struct Decoder {
    ending: Ending,
    /// Calls by their item's id, in the order in which they began.
    calls: Vec<(Value, WireCall)>,
    /// Whether the open item, and any item, has had deltas: of text, then of reasoning.
    streaming: [bool; 2],
    has_said: [bool; 2],
    tally: Tally,
    is_over: bool,
    /// Of deltas that show only that the model is at work.
    unkept_bytes: usize,
    pieces: Pieces,
}

/// What an event says went wrong, if it does.
fn failure_in(event: &Value) -> Option<Failure> {
    let response = event.get("response").unwrap_or(event);
    match event["type"].as_str() {
        Some("error") => Some(Failure::in_stream(&event.to_string())),
        kind if kind == Some("response.failed") || response["status"] == "failed" => {
            // Some relays put the error beside the response.
            let errors = serde_json::json!([response["error"], event["error"]]);
            Some(Failure::in_stream(&errors.to_string()))
        }
        None if !event["output"].is_array() => Some(Failure::in_stream(&event.to_string())),
        _ => None,
    }
}

fn texts(parts: &Value) -> String {
    let texts = parts
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
    texts.collect::<Vec<_>>().join("\n\n")
}

impl Decoder {
    fn say(&mut self, origin: Option<ThoughtOrigin>, text: String, out: &mut dyn FnMut(Piece)) {
        self.has_said[usize::from(origin.is_some())] |= !text.is_empty();
        out(match origin {
            Some(origin) => Piece::Reasoning(origin, text),
            None => Piece::Text(text),
        });
    }

    fn stream(
        &mut self,
        origin: Option<ThoughtOrigin>,
        delta: Field<'_>,
        out: &mut dyn FnMut(Piece),
    ) {
        self.streaming[usize::from(origin.is_some())] = true;
        let text = self.pieces.decode(&delta.text().unwrap_or_default());
        self.say(origin, text, out);
    }

    /// `is_new`: the event opens the item, which is then another call even under an id that we
    /// know.
    fn call(&mut self, item: &Value, is_new: bool) {
        let text = |name| item[name].as_str().unwrap_or_default().to_owned();
        let name = item["namespace"]
            .as_str()
            .map_or_else(|| text("name"), |group| format!("{group}.{}", text("name")));
        let written = item
            .get("arguments")
            .or(item.get("input"))
            .filter(|written| !written.is_null());
        let arguments = written
            .map(|written| {
                written
                    .as_str()
                    .map_or_else(|| written.to_string(), str::to_owned)
            })
            .unwrap_or_default();
        let id = text("call_id");
        let is_same = |(item_id, call): &&mut (Value, WireCall)| {
            if id.is_empty() || call.id.is_empty() {
                *item_id == item["id"]
            } else {
                call.id == id
            }
        };
        match self.calls.iter_mut().rfind(is_same).filter(|_| !is_new) {
            Some((_, call)) if arguments.is_empty() => call.name = name,
            Some((_, call)) => (call.name, call.arguments) = (name, arguments),
            None => self.calls.push((
                item["id"].clone(),
                WireCall {
                    id,
                    name,
                    arguments,
                    signature: None,
                },
            )),
        }
    }

    fn done(&mut self, item: &Value, out: &mut dyn FnMut(Piece)) {
        match item["type"].as_str() {
            // Some servers finish all their items at the very end.
            Some("message") if std::mem::take(&mut self.streaming[0]) => {}
            Some("message") => {
                if item["content"][0]["type"] == "refusal" {
                    out(Piece::Declines);
                }
                self.say(None, texts(&item["content"]), out)
            }
            Some("reasoning") => {
                if !std::mem::take(&mut self.streaming[1]) {
                    let text = Some(texts(&item["content"])).filter(|text| !text.is_empty());
                    self.say(
                        Some(ThoughtOrigin::Display),
                        text.unwrap_or_else(|| texts(&item["summary"])),
                        out,
                    );
                }
                // With nothing but an id, it points at state that was not stored.
                if item["encrypted_content"]
                    .as_str()
                    .is_some_and(|sealed| !sealed.is_empty())
                    || !texts(&item["content"]).is_empty()
                {
                    let mut kept = item.as_object().cloned().unwrap_or_default();
                    kept.retain(|name, value| !value.is_null() && name != "status");
                    kept.entry("summary")
                        .or_insert_with(|| Value::Array(Vec::new()));
                    self.ending.details.push(raw(&kept));
                }
            }
            Some("function_call" | "custom_tool_call") => self.call(item, false),
            Some("image_generation_call") => out(Piece::Other(Output::Media)),
            kind => out(Piece::Other(Output::of_kind(kind))),
        }
    }

    /// Takes from the closing response whatever no event gave.
    fn close(&mut self, response: &Value, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        let ([had_text, had_reasoning], had_details, had_calls) = (
            self.has_said,
            !self.ending.details.is_empty(),
            !self.calls.is_empty(),
        );
        for item in response["output"].as_array().into_iter().flatten() {
            self.streaming = [had_text, had_reasoning];
            match item["type"].as_str() {
                Some("reasoning") if had_details => {}
                Some("function_call" | "custom_tool_call") if !had_calls => self.call(item, true),
                Some("function_call" | "custom_tool_call")
                    if self
                        .calls
                        .iter()
                        .all(|(_, call)| item["call_id"] != call.id) => {}
                _ => self.done(item, out),
            }
            allow_calls(self.calls.len())?;
        }
        self.is_over = true;
        let reason = response["incomplete_details"]["reason"]
            .as_str()
            .or((response["status"] == "incomplete").then_some("length"));
        let status = response["status"]
            .as_str()
            .filter(|status| !["in_progress", "incomplete"].contains(status));
        if let Some(reason) = reason.or(status) {
            self.ending.stop_for(reason);
        }
        Ok(())
    }
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        let [kind, delta] = Field(Some(data)).fields(["type", "delta"]);
        let streamed = match kind
            .string()
            .unwrap_or_default()
            .trim_start_matches("response.")
        {
            "output_text.delta" => Some(None),
            "refusal.delta" => {
                out(Piece::Declines);
                Some(None)
            }
            // The whole input comes with the item's end.
            "custom_tool_call_input.delta" => {
                self.unkept_bytes += delta.0.unwrap_or_default().len();
                return Ok(());
            }
            "reasoning_text.delta" | "reasoning.delta" => Some(Some(ThoughtOrigin::Reasoning)),
            "reasoning_summary_text.delta" => Some(Some(ThoughtOrigin::Display)),
            _ => None,
        };
        if let Some(origin) = streamed {
            self.stream(origin, delta, out);
            return Ok(());
        }
        let Some(event) = parse_event(data)? else {
            return Ok(());
        };
        self.tally.event(&event);
        failure_in(&event).map_or(Ok(()), Err)?;
        let Some(kind) = event["type"].as_str() else {
            return self.close(&event, out);
        };
        match kind.trim_start_matches("response.") {
            "reasoning_summary_part.added" if self.streaming[1] => {
                self.say(Some(ThoughtOrigin::Display), "\n\n".to_owned(), out)
            }
            "output_item.added" => {
                out(Piece::NextItem);
                match event["item"]["type"].as_str() {
                    Some("function_call" | "custom_tool_call") => self.call(&event["item"], true),
                    Some("message" | "reasoning") => {}
                    kind => out(Piece::Other(Output::of_kind(kind))),
                }
            }
            "function_call_arguments.delta" => {
                let place = self
                    .calls
                    .iter()
                    .rposition(|(id, _)| *id == event["item_id"])
                    .or(self.calls.len().checked_sub(1));
                place.into_iter().for_each(|place| {
                    self.calls[place].1.arguments += event["delta"].as_str().unwrap_or_default()
                });
            }
            "output_item.done" => self.done(&event["item"], out),
            "completed" | "incomplete" | "done" => self.close(&event["response"], out)?,
            _ => {}
        }
        allow_calls(self.calls.len())
    }

    fn is_whole(&self) -> bool {
        self.is_over
    }

    fn has_terminator(&self) -> bool {
        self.is_over
    }

    fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    fn unsaid_bytes(&self) -> usize {
        let kept: usize = self.calls.iter().map(|(_, call)| call.bytes()).sum();
        kept.max(self.unkept_bytes)
    }

    fn usage(&self) -> Option<Usage> {
        self.tally.usage()
    }

    fn finish(&mut self) -> Result<Ending, Failure> {
        let calls = self.calls.drain(..).map(|(_, call)| call).collect();
        if self.is_over {
            Ok(Ending {
                calls,
                ..std::mem::take(&mut self.ending)
            })
        } else {
            Err(Failure::cut())
        }
    }
}
