//! The chunks of Gemini's `streamGenerateContent`. Each has the form of a whole response.

use serde_json::{Value, json};

use super::merge::{entries, entry_for, grow, member, members, sort_by_index, take, update};
use super::{Closing, Events};
use crate::client::gemini::usage_json;

pub(super) const EVENTS: Events = Events {
    // Where `alt=sse` is lost on the way, the chunks come as one list.
    unfold: |document| document.as_array().cloned(),
    framed: |_, _| None,
    fold,
    complete: |document| sort_by_index(document, "candidates"),
    texts,
    close: |events, _, closing| close(events, closing),
};

fn fold(document: &mut Value, mut chunk: Value) {
    let mut pieces = take(&mut chunk, "candidates");
    update(document, chunk);
    for mut piece in entries(&mut pieces).drain(..) {
        let candidate = entry_for(member(document, "candidates"), &piece);
        if let mut more @ Value::Object(_) = take(&mut piece, "content") {
            let content = member(candidate, "content");
            let parts = more.get_mut("parts").map(Value::take);
            update(content, more);
            for part in parts
                .into_iter()
                .flat_map(|mut parts| std::mem::take(entries(&mut parts)))
            {
                add_part(entries(member(content, "parts")), part);
            }
        }
        for (name, repeats) in [("logprobsResult", false), ("citationMetadata", true)] {
            if let more @ Value::Object(_) = take(&mut piece, name) {
                grow(member(candidate, name), more, repeats);
            }
        }
        update(candidate, piece);
    }
}

/// A piece of text joins the text before it, unless that has been signed.
fn add_part(parts: &mut Vec<Value>, mut part: Value) {
    let is_bare = |last: &mut Value| {
        let mut names = members(last).keys();
        names.all(|name| name == "text" || name == "thought")
    };
    if let Some(last) = parts.last_mut()
        && part["text"].is_string()
        && last["thought"] == part["thought"]
        && is_bare(last)
        && let Some(Value::String(text)) = last.get_mut("text")
    {
        text.push_str(take(&mut part, "text").as_str().unwrap_or_default());
        return update(last, part);
    }
    parts.push(part);
}

fn texts(chunk: &mut Value) -> Vec<&mut Value> {
    let parts = chunk
        .pointer_mut("/candidates/0/content/parts")
        .and_then(Value::as_array_mut);
    let spoken = parts
        .into_iter()
        .flatten()
        .filter(|part| part["thought"] != true);
    spoken.filter_map(|part| part.get_mut("text")).collect()
}

fn close(chunks: &mut [Value], closing: &Closing) {
    if let Some(usage) = closing.estimate
        && let Some(last) = chunks.last_mut()
    {
        update(member(last, "usageMetadata"), usage_json(usage));
    }
    let has_ended = |chunk: &&mut Value| chunk["candidates"][0]["finishReason"].is_string();
    let Some(last) = chunks.iter_mut().rfind(has_ended) else {
        return;
    };
    let candidate = &mut last["candidates"][0];
    if closing.stop_sequence.is_some() {
        candidate["finishReason"] = json!("STOP");
    }
    if !closing.rest.text.is_empty() {
        let parts = member(member(candidate, "content"), "parts");
        entries(parts).push(json!({ "text": closing.rest.text }));
    }
}
