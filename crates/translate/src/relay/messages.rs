//! The events of Anthropic's Messages.

use serde_json::{Value, json};

use super::merge::{append, entries, entry_for, fill, member, members, take, update};
use super::{Closing, Events, parsed};
use crate::client::messages::usage_json;
use crate::conversation::delta::WireCall;
use crate::json::is_object;

pub(super) const EVENTS: Events = Events {
    unfold,
    framed,
    fold,
    complete,
    texts,
    close,
};

fn start(index: u64, block: Value) -> Value {
    json!({ "type": "content_block_start", "index": index, "content_block": block })
}

fn delta(index: u64, kind: &str, name: &str, value: Value) -> Value {
    json!({ "type": "content_block_delta", "index": index, "delta": { "type": kind, name: value } })
}

fn stop(index: u64) -> Value {
    json!({ "type": "content_block_stop", "index": index })
}

/// The events of one whole block.
fn events_of(index: u64, mut block: Value) -> Vec<Value> {
    let mut deltas = Vec::new();
    for (name, kind) in [
        ("text", "text_delta"),
        ("thinking", "thinking_delta"),
        ("signature", "signature_delta"),
    ] {
        if let Some(text @ Value::String(_)) = block.get_mut(name) {
            deltas.push(delta(index, kind, name, std::mem::replace(text, json!(""))));
        }
    }
    if let Some(input @ Value::Object(_)) = block.get_mut("input") {
        let written = std::mem::replace(input, json!({})).to_string();
        deltas.push(delta(
            index,
            "input_json_delta",
            "partial_json",
            written.into(),
        ));
    }
    [vec![start(index, block)], deltas, vec![stop(index)]].concat()
}

fn unfold(document: &Value) -> Option<Vec<Value>> {
    if document["type"] != "message" {
        return None;
    }
    let mut message = document.clone();
    let mut blocks = std::mem::replace(member(&mut message, "content"), json!([]));
    let mut ending = json!({});
    for name in ["stop_reason", "stop_sequence", "stop_details"] {
        if let Some(value) = message.get_mut(name) {
            ending[name] = value.take();
        }
    }
    let last = json!({ "type": "message_delta", "delta": ending, "usage": message["usage"] });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (block, index) in entries(&mut blocks).drain(..).zip(0..) {
        events.extend(events_of(index, block));
    }
    events.extend([last, json!({ "type": "message_stop" })]);
    Some(events)
}

fn framed(data: &str, is_first: bool) -> Option<Value> {
    if !is_first {
        return None;
    }
    let mut event = parsed(data);
    let usual = json!({
        "id": "msg_0", "type": "message", "role": "assistant", "content": [],
        "usage": { "input_tokens": 0, "output_tokens": 0 },
    });
    fill(event.get_mut("message")?, usual).then_some(event)
}

/// Until the document is complete, each block also has its `index`, and a call its `partial_json`.
fn fold(document: &mut Value, mut event: Value) {
    let kind = take(&mut event, "type");
    match kind.as_str().unwrap_or_default() {
        "message_start" => update(document, take(&mut event, "message")),
        "content_block_start" => {
            let mut block = take(&mut event, "content_block");
            *member(&mut block, "index") = take(&mut event, "index");
            entries(member(document, "content")).push(block);
        }
        "content_block_delta" => {
            let mut piece = take(&mut event, "delta");
            take(&mut piece, "type");
            if let citation @ Value::Object(_) = take(&mut piece, "citation") {
                piece["citations"] = json!([citation]);
            }
            append(entry_for(member(document, "content"), &event), piece);
        }
        "message_delta" => {
            update(document, take(&mut event, "delta"));
            update(member(document, "usage"), take(&mut event, "usage"));
            update(document, event);
        }
        "message_stop" => update(document, event),
        _ => {}
    }
}

fn complete(document: &mut Value) {
    members(document).entry("type").or_insert(json!("message"));
    members(document)
        .entry("role")
        .or_insert(json!("assistant"));
    for block in entries(member(document, "content")) {
        take(block, "index");
        // The input of a call that was cut short stays empty.
        if let Value::String(written) = take(block, "partial_json")
            && is_object(&written)
        {
            block["input"] = parsed(&written);
        }
    }
}

fn texts(event: &mut Value) -> Vec<&mut Value> {
    let place = match event["type"].as_str() {
        Some("content_block_start") => "/content_block/text",
        _ => "/delta/text",
    };
    Vec::from_iter(event.pointer_mut(place).filter(|text| **text != ""))
}

fn close(events: &mut Vec<Value>, _first: &Value, closing: &Closing) {
    if !closing.rest.text.is_empty() {
        let last_text = events
            .iter()
            .rposition(|event| event["delta"]["text"].is_string());
        let index = events
            .get(last_text.unwrap_or(0))
            .and_then(|event| event["index"].as_u64());
        let rest = delta(
            index.unwrap_or(0),
            "text_delta",
            "text",
            json!(closing.rest.text),
        );
        events.insert(last_text.map_or(0, |place| place + 1), rest);
    }
    events.retain(|event| {
        event["type"] != "message_stop" || event.as_object().is_some_and(|all| all.len() > 1)
    });
    let has_its_stop = events
        .last()
        .is_some_and(|last| last["type"] == "message_stop");
    let end = events
        .iter()
        .rposition(|event| event["type"] == "message_delta");
    let end = end.unwrap_or_else(|| {
        let place = events.len() - usize::from(has_its_stop);
        events.insert(
            place,
            json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" } }),
        );
        place
    });
    let mut last = events.split_off(end);
    if let Some(calls) = closing.whole_calls() {
        mend_calls(events, calls);
        let reason = member(member(&mut last[0], "delta"), "stop_reason");
        if !calls.is_empty() && *reason == "end_turn" {
            *reason = json!("tool_use");
        }
    }
    if let Some(sequence) = &closing.stop_sequence {
        let ending = json!({ "stop_reason": "stop_sequence", "stop_sequence": sequence });
        update(member(&mut last[0], "delta"), ending);
    }
    if let Some(usage) = closing.estimate {
        update(member(&mut last[0], "usage"), usage_json(usage));
    }
    events.append(&mut last);
    if !has_its_stop {
        events.push(json!({ "type": "message_stop" }));
    }
}

/// Writes the calls anew after the other blocks, unless the events give these very calls.
fn mend_calls(events: &mut Vec<Value>, calls: &[WireCall]) {
    let mut joined = json!({ "content": [] });
    for event in events.iter() {
        fold(&mut joined, event.clone());
    }
    let mut written = std::mem::take(entries(&mut joined["content"]));
    written.retain(|block| block["type"] == "tool_use");
    let is_same = |(block, call): (&Value, &WireCall)| {
        let has_these_arguments = match block["partial_json"].as_str() {
            None | Some("") => block["input"] == parsed(&call.arguments),
            Some(arguments) => arguments == call.arguments,
        };
        block["id"] == call.id && block["name"] == call.name && has_these_arguments
    };
    if written.len() == calls.len() && written.iter().zip(calls).all(is_same) {
        return;
    }
    let removed: Vec<_> = written
        .iter()
        .filter_map(|block| block["index"].as_u64())
        .collect();
    let index_of = |event: &Value| event["index"].as_u64();
    let count = events
        .iter()
        .filter_map(index_of)
        .max()
        .map_or(0, |last| last.saturating_add(1));
    events.retain(|event| index_of(event).is_none_or(|index| !removed.contains(&index)));
    let moved = |index: u64| {
        index.saturating_sub(removed.iter().filter(|gone| **gone < index).count() as u64)
    };
    for event in events.iter_mut() {
        if let Some(index) = index_of(event) {
            event["index"] = moved(index).into();
        }
    }
    for (call, place) in calls.iter().zip(0..) {
        let input = match parsed(&call.arguments) {
            object @ Value::Object(_) => object,
            _ => json!({ "invalid_arguments": call.arguments }),
        };
        let block = json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input });
        events.extend(events_of(moved(count).saturating_add(place), block));
    }
}
