//! The events of a provider that is passed through.

use serde_json::{Value, json};

use super::decode::{failure_in, texts};
use crate::conversation::delta::{Ending, Piece};
use crate::conversation::{Class, Failure, Usage};
use crate::json::{Cursor, Field, Writer, may_have_surrogates};
use crate::provider::codec::{Decode, parse_event};

/// Hands events on. The opening ones wait for some output, as a refusal may still follow them.
#[derive(Default)]
pub(crate) struct Relay {
    opening: Vec<Value>,
    is_over: bool,
    /// No text and no call has come yet, and the reply must have one.
    lacks_an_answer: bool,
    bytes_streamed: usize,
    usage: Option<Usage>,
}

impl Relay {
    pub fn new(needs_an_answer: bool) -> Self {
        Self {
            lacks_an_answer: needs_an_answer,
            ..Self::default()
        }
    }

    /// Refuses a closing event that would be a false success, or that Codex would retry.
    fn check_closing(&self, event: &Value) -> Result<(), Failure> {
        let mut ending = Ending::default();
        ending.stop_for(
            event["response"]["incomplete_details"]["reason"]
                .as_str()
                .unwrap_or_default(),
        );
        if let Some(stop) = ending
            .failure
            .filter(|failure| failure.class == Class::Stopped)
        {
            return Err(stop);
        }
        let has_answer = event["response"]["output"]
            .as_array()
            .is_some_and(|items| items.iter().any(is_an_answer));
        if event["type"] == "response.completed" && self.lacks_an_answer && !has_answer {
            return Err(Failure::empty_reply());
        }
        Ok(())
    }
}

fn is_an_answer(item: &Value) -> bool {
    match item["type"].as_str() {
        None | Some("reasoning") => false,
        Some("message") => !texts(&item["content"]).trim().is_empty(),
        Some(_) => true,
    }
}

/// A delta is most events, and changes nothing that we keep, so it is copied and not built.
/// It comes with the size of what it adds.
fn as_delta(data: &str) -> Option<(Piece, usize)> {
    let (mut members, mut kind, mut size) =
        (Writer::with_capacity(data.len()), Field::default(), 0);
    Cursor::whole(data, |cursor| {
        cursor.unique_object(|name, value| {
            match name {
                "sequence_number" => return,
                "type" => kind = Field(Some(value)),
                "delta" => size = value.len().saturating_sub(2),
                _ => {}
            }
            members.name(name).raw(value);
        })
    })?;
    let kind = kind.string().filter(|kind| {
        kind.ends_with(".delta") && kind.bytes().all(|byte| byte.is_ascii_graphic())
    })?;
    if data.contains('\n') || may_have_surrogates(data) {
        return None;
    }
    Some((
        Piece::PassedDelta {
            kind: kind.into_owned(),
            members: members.finish(),
        },
        size,
    ))
}

impl Decode for Relay {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        if let Some((delta, size)) = as_delta(data) {
            self.bytes_streamed += size;
            if self.lacks_an_answer
                && size > 0
                && matches!(&delta, Piece::PassedDelta { kind, .. } if kind == "response.output_text.delta")
            {
                self.lacks_an_answer = false;
            }
            self.opening
                .drain(..)
                .for_each(|event| out(Piece::Event(event.into())));
            out(delta);
            return Ok(());
        }
        let Some(mut event) = parse_event(data)? else {
            return Ok(());
        };
        self.usage = Usage::of_response(event.get("response").unwrap_or(&event)).or(self.usage);
        failure_in(&event).map_or(Ok(()), Err)?;
        if event["type"].is_null() {
            let items = event["output"].as_array().into_iter().flatten().enumerate();
            self.opening.extend(items.map(
                |(index, item)| json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
            ));
            event = json!({ "type": "response.completed", "response": event });
        }
        // Some servers end every reply with the same event, and say only in it how the reply went.
        match event["response"]["status"]
            .as_str()
            .filter(|_| event["type"] == "response.completed")
        {
            Some("incomplete") => event["type"] = json!("response.incomplete"),
            Some("cancelled") => return Err(Failure::cut()),
            _ => {}
        }
        if event["type"] == "response.created" || event["type"] == "response.in_progress" {
            self.opening.push(event);
            return Ok(());
        }
        self.is_over =
            event["type"] == "response.completed" || event["type"] == "response.incomplete";
        self.lacks_an_answer &=
            event["type"] != "response.output_item.done" || !is_an_answer(&event["item"]);
        self.bytes_streamed += event["delta"]
            .as_str()
            .map_or(usize::from(event["item"].is_object()), str::len);
        if self.is_over {
            self.check_closing(&event)?;
        }
        self.opening
            .drain(..)
            .chain([event])
            .for_each(|event| out(Piece::Event(event.into())));
        Ok(())
    }

    fn is_whole(&self) -> bool {
        self.is_over
    }

    fn has_terminator(&self) -> bool {
        self.is_over
    }

    fn has_calls(&self) -> bool {
        false
    }

    fn unsaid_bytes(&self) -> usize {
        self.bytes_streamed
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(&mut self) -> Result<Ending, Failure> {
        if self.is_over {
            Ok(Ending::default())
        } else {
            Err(Failure::cut())
        }
    }
}
