//! The events of a provider that is passed through.

use serde_json::{Value, json};

use super::decode::failure_in;
use crate::conversation::Failure;
use crate::conversation::delta::{Ending, Piece};
use crate::json::{Cursor, Field, Writer, may_have_surrogates};
use crate::provider::codec::{Decode, parse_event};

/// Hands events on. The opening ones wait for some output, as a refusal may still follow them.
#[derive(Default)]
pub(crate) struct Relay {
    opening: Vec<Value>,
    is_over: bool,
}

/// A delta is most events, and changes nothing that we keep, so it is copied and not built.
fn as_delta(data: &str) -> Option<Piece> {
    let (mut members, mut kind) = (Writer::with_capacity(data.len()), Field::default());
    Cursor::whole(data, |cursor| {
        cursor.object(|cursor, name| {
            let value = cursor.value()?;
            if name == "type" {
                kind = Field(Some(value));
            }
            if name != "sequence_number" {
                members.name(name).raw(value);
            }
            Some(())
        })
    })?;
    let kind = kind.string().filter(|kind| {
        kind.ends_with(".delta") && kind.bytes().all(|byte| byte.is_ascii_graphic())
    })?;
    (!data.contains('\n') && !may_have_surrogates(data)).then(|| Piece::PassedDelta {
        kind: kind.into_owned(),
        members: members.finish(),
    })
}

impl Decode for Relay {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        if let Some(delta) = as_delta(data) {
            self.opening
                .drain(..)
                .for_each(|event| out(Piece::Event(event.into())));
            out(delta);
            return Ok(());
        }
        let Some(mut event) = parse_event(data)? else {
            return Ok(());
        };
        failure_in(&event).map_or(Ok(()), Err)?;
        if event["type"].is_null() {
            let items = event["output"].as_array().into_iter().flatten().enumerate();
            self.opening.extend(items.map(
                |(index, item)| json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
            ));
            event = json!({ "type": "response.completed", "response": event });
        }
        if event["type"] == "response.created" || event["type"] == "response.in_progress" {
            self.opening.push(event);
            return Ok(());
        }
        self.is_over =
            event["type"] == "response.completed" || event["type"] == "response.incomplete";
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

    fn finish(&mut self) -> Result<Ending, Failure> {
        if self.is_over {
            Ok(Ending::default())
        } else {
            Err(Failure::cut())
        }
    }
}
