//! For OpenAI's own endpoints, which take all that Codex sends except what other models left in the history.

use std::borrow::Cow;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::decode::failure_in;
use crate::delta::{Ending, Piece};
use crate::envelope::Envelope;
use crate::ids::stable_hash;
use crate::json::{Field, Members, members, raw, to_json};
use crate::reply::FALLBACK_NOTE;
use crate::request::summary_in;
use crate::wire::{Decode, parse_event};
use crate::{Effort, Failure, Notices, Quirk, Request, Target};

const LONGEST_CALL_ID: usize = 64;

fn text(members: &Members<'_>, name: &str) -> Option<String> {
    Some(Field(members.get(name).map(|value| value.get())).string()?.into_owned())
}

fn set(members: &mut Members<'_>, name: &str, value: Value) {
    members.insert(name.to_owned(), Cow::Owned(raw(&value)));
}

pub(crate) fn pass_on(
    request: &Request<'_>,
    effort: Option<Effort>,
    target: &Target,
    notices: &mut Notices,
) -> Vec<u8> {
    let mut body = members(request.source).unwrap_or_default();
    set(&mut body, "model", json!(target.model));
    set(&mut body, "stream", json!(true));
    let written = body.get("input").cloned();
    if let Some(items) = written.as_ref().and_then(|input| serde_json::from_str::<Vec<&RawValue>>(input.get()).ok()) {
        body.insert("input".to_owned(), Cow::Owned(raw(&own_items(&items, target, notices))));
    }
    if target.quirks.has(Quirk::NoEffort) || target.efforts.as_ref().is_some_and(Vec::is_empty) {
        body.shift_remove("reasoning");
    } else if effort != request.effort
        && let Some(mut reasoning) =
            body.get("reasoning").and_then(|reasoning| serde_json::from_str::<Value>(reasoning.get()).ok())
    {
        reasoning["effort"] = json!(effort);
        set(&mut body, "reasoning", reasoning);
    }
    to_json(&body).into()
}

fn own_items<'a>(items: &[&'a RawValue], target: &Target, notices: &mut Notices) -> Vec<Members<'a>> {
    // From another model's reasoning to the end of its reply, ids point at items that this provider never made.
    let mut is_foreign = false;
    let own = |mut item: Members<'a>| {
        let (kind, sealed) = (text(&item, "type").unwrap_or_default(), text(&item, "encrypted_content"));
        if kind == "reasoning" {
            let has_state = sealed.as_ref().map_or(item.contains_key("id"), |sealed| Envelope::open(sealed).is_none());
            is_foreign = !has_state || target.quirks.has(Quirk::NoSignatures);
            if is_foreign {
                notices.add("left out reasoning that another provider or model family wrote");
                return None;
            }
        } else if let Some(summary) = sealed.as_deref().and_then(summary_in) {
            item.clear();
            set(&mut item, "role", json!("user"));
            set(&mut item, "content", json!(summary));
        }
        let is_note = |content: &Cow<'_, RawValue>| content.get().contains(&format!("\"{FALLBACK_NOTE}"));
        if text(&item, "role").is_some_and(|role| role == "assistant") && item.get("content").is_some_and(is_note) {
            return None;
        }
        let has_another_kinds_id = kind != "function_call" && text(&item, "id").is_some_and(|id| id.starts_with("fc_"));
        if (is_foreign && kind != "item_reference") || has_another_kinds_id {
            item.shift_remove("id");
        }
        if let Some(id) = text(&item, "call_id").filter(|id| id.len() > LONGEST_CALL_ID) {
            set(&mut item, "call_id", json!(format!("call_{}", stable_hash(&id, 24))));
        }
        Some(item)
    };
    items.iter().filter_map(|item| members(item.get())).filter_map(own).collect()
}

/// Hands events on. The opening ones wait for some output, as a refusal may still follow them.
#[derive(Default)]
pub(crate) struct Relay {
    opening: Vec<Value>,
    is_over: bool,
}

impl Decode for Relay {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure> {
        let Some(mut event) = parse_event(data)? else { return Ok(()) };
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
        self.is_over = event["type"] == "response.completed" || event["type"] == "response.incomplete";
        self.opening.drain(..).chain([event]).for_each(|event| out(Piece::Event(event.into())));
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
        if self.is_over { Ok(Ending::default()) } else { Err(Failure::cut()) }
    }
}
