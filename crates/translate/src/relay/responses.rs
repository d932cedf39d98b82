//! The events of Responses. The last one holds the whole document, so none is folded here.

use serde_json::{Value, json};

use super::merge::{member, update};
use super::{Closing, Events};
use crate::client::responses::UsageShape;

pub(super) const EVENTS: Events = Events {
    unfold,
    framed: |_, _| None,
    fold: |_, _| {},
    complete: |_| {},
    texts,
    close: |events, _, closing| close(events, closing),
};

fn unfold(document: &Value) -> Option<Vec<Value>> {
    let items = document["output"].as_array()?;
    if !document["type"].is_null() || document["status"] == "failed" {
        return None;
    }
    let mut begun = document.clone();
    begun["output"] = json!([]);
    begun["status"] = json!("in_progress");
    begun["usage"] = Value::Null;
    let mut events = vec![json!({ "type": "response.created", "response": begun })];
    for (index, item) in items.iter().enumerate() {
        let event = |kind: &str, mut members: Value| {
            update(
                &mut members,
                json!({ "type": format!("response.{kind}"), "output_index": index }),
            );
            members
        };
        let mut opened = item.clone();
        let mut parts = Vec::new();
        if let Some(Value::Array(content)) = opened.get_mut("content")
            && item["type"] == "message"
        {
            parts = std::mem::take(content);
        }
        events.push(event("output_item.added", json!({ "item": opened })));
        for (place, part) in parts.into_iter().enumerate() {
            let in_part = |kind: &str, mut members: Value| {
                update(
                    &mut members,
                    json!({ "item_id": item["id"], "content_index": place }),
                );
                event(kind, members)
            };
            let mut empty = part.clone();
            let text = empty
                .get_mut("text")
                .map(|text| std::mem::replace(text, json!("")));
            events.push(in_part("content_part.added", json!({ "part": empty })));
            if let Some(text) = text {
                events.push(in_part(
                    "output_text.delta",
                    json!({ "delta": text, "logprobs": [] }),
                ));
                events.push(in_part(
                    "output_text.done",
                    json!({ "text": text, "logprobs": [] }),
                ));
            }
            events.push(in_part("content_part.done", json!({ "part": part })));
        }
        events.push(event("output_item.done", json!({ "item": item })));
    }
    events.push(json!({ "type": "response.completed", "response": document }));
    Some(events)
}

fn texts(event: &mut Value) -> Vec<&mut Value> {
    if event["type"] != "response.output_text.delta" {
        return Vec::new();
    }
    Vec::from_iter(event.get_mut("delta"))
}

fn close(events: &mut [Value], closing: &Closing) {
    let Some(last) = events.last_mut() else {
        return;
    };
    // Some servers end every reply with the same event, and say only in it how the reply went.
    if last["response"]["status"] == "incomplete" {
        *member(last, "type") = json!("response.incomplete");
    } else if last["type"] != "response.incomplete" {
        *member(last, "type") = json!("response.completed");
    }
    // Codex compacts by the usage in this event.
    if let Some(usage) = closing.estimate
        && last["response"]["status"] != "queued"
    {
        update(
            member(member(last, "response"), "usage"),
            json!(UsageShape(usage)),
        );
    }
}
