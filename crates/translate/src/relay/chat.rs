//! The chunks of Chat Completions.

use serde_json::{Value, json};

use super::merge::{
    append, entries, entry_for, fill, grow, member, members, sort_by_index, take, update,
};
use super::{Closing, Events, parsed};
use crate::client::chat::usage_json;
use crate::conversation::Finish;
use crate::conversation::delta::WireCall;

const CHUNK: &str = "chat.completion.chunk";

pub(super) const EVENTS: Events = Events {
    unfold,
    framed,
    fold,
    complete,
    texts,
    close,
};

fn choices(chunk: &mut Value) -> impl Iterator<Item = &mut Value> {
    let list = chunk.get_mut("choices").and_then(Value::as_array_mut);
    list.into_iter()
        .flatten()
        .filter(|choice| choice.is_object())
}

fn unfold(document: &Value) -> Option<Vec<Value>> {
    let first = &document["choices"][0];
    // Perplexity has an empty delta beside a whole message.
    let is_whole = first["delta"].is_null()
        || (first["finish_reason"].is_string() && first["delta"]["content"] == "");
    if !first["message"].is_object() || !is_whole {
        return None;
    }
    let mut chunk = document.clone();
    chunk["object"] = json!(CHUNK);
    for choice in choices(&mut chunk) {
        let mut delta = take(choice, "message");
        let calls = delta.get_mut("tool_calls").and_then(Value::as_array_mut);
        for (index, call) in calls.into_iter().flatten().enumerate() {
            *member(call, "index") = index.into();
        }
        choice["delta"] = delta;
    }
    Some(vec![chunk])
}

fn framed(data: &str, is_first: bool) -> Option<Value> {
    let lacks_an_index = !data.contains("\"index\"") && data.contains("\"delta\"");
    if !is_first && !lacks_an_index && data.contains(CHUNK) {
        return None;
    }
    let mut chunk = parsed(data);
    let mut has_changed = chunk["object"] != CHUNK;
    *member(&mut chunk, "object") = json!(CHUNK);
    has_changed |= fill(&mut chunk, json!({ "id": "chatcmpl-0", "choices": [] }));
    for choice in choices(&mut chunk) {
        has_changed |= fill(choice, json!({ "index": 0, "delta": {} }));
        if is_first {
            has_changed |= fill(&mut choice["delta"], json!({ "role": "assistant" }));
        }
    }
    has_changed.then_some(chunk)
}

fn fold(document: &mut Value, mut chunk: Value) {
    let mut pieces = take(&mut chunk, "choices");
    update(document, chunk);
    for mut piece in entries(&mut pieces).drain(..) {
        let choice = entry_for(member(document, "choices"), &piece);
        append(member(choice, "message"), take(&mut piece, "delta"));
        // Some servers repeat the whole message in their last chunk.
        take(&mut piece, "message");
        if piece["logprobs"].is_object() {
            append(member(choice, "logprobs"), take(&mut piece, "logprobs"));
        }
        grow(choice, piece, true);
    }
}

fn complete(document: &mut Value) {
    *member(document, "object") = json!("chat.completion");
    // It only hides the length of a chunk.
    take(document, "obfuscation");
    sort_by_index(document, "choices");
    for (place, choice) in choices(document).enumerate() {
        members(choice).entry("index").or_insert(place.into());
        let message = members(member(choice, "message"));
        message.entry("role").or_insert(json!("assistant"));
        message.entry("content").or_insert(Value::Null);
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten() {
            take(call, "index");
        }
    }
}

fn texts(chunk: &mut Value) -> Vec<&mut Value> {
    let contents = choices(chunk).filter_map(|choice| choice.pointer_mut("/delta/content"));
    contents
        .filter(|content| content.as_str().is_some_and(|text| !text.is_empty()))
        .collect()
}

/// Puts what the salvage let through in place of a chunk's text.
pub(super) fn set_words(chunk: &mut Value, text: String, thought: String) {
    let Some(choice) = choices(chunk).next() else {
        return;
    };
    let delta = member(choice, "delta");
    let holder = match delta["refusal"].as_str() {
        Some(refusal) if !refusal.is_empty() => "refusal",
        _ => "content",
    };
    *member(delta, holder) = text.into();
    if !thought.is_empty() {
        append(delta, json!({ "reasoning_content": thought }));
    }
}

/// Some relays put a reply's text in one choice and its calls in another.
pub(super) fn make_the_only_choice(chunk: &mut Value) {
    if chunk["choices"][1].is_null() {
        for choice in choices(chunk) {
            choice["index"] = 0.into();
        }
    }
}

/// All the text that has been folded, and `more`, was reasoning.
pub(super) fn take_text_for_reasoning(document: &mut Value, more: &str) {
    let choice = entry_for(member(document, "choices"), &Value::Null);
    let message = member(choice, "message");
    let text = take(message, "content");
    let thought = format!("{}{more}", text.as_str().unwrap_or_default());
    append(message, json!({ "reasoning_content": thought }));
}

fn close(chunks: &mut Vec<Value>, first: &Value, closing: &Closing) {
    let like_the_others = |choices: Value| {
        let mut chunk = json!({});
        for name in ["id", "object", "created", "model"] {
            if let Some(value) = first.get(name) {
                chunk[name] = value.clone();
            }
        }
        chunk["choices"] = choices;
        chunk
    };
    if closing.calls.is_some() {
        mend(chunks, closing, |delta, reason| {
            like_the_others(json!([{ "index": 0, "delta": delta, "finish_reason": reason }]))
        });
    }
    let has_no_choice = |chunk: &Value| chunk["choices"][0].is_null();
    if !closing.wants_usage {
        // We asked for it, and a client that did not may count on a choice in every chunk.
        return chunks.retain(|chunk| !(has_no_choice(chunk) && chunk["usage"].is_object()));
    }
    if let Some(usage) = closing.estimate {
        match chunks.iter_mut().rfind(|chunk| chunk["usage"].is_object()) {
            Some(chunk) => update(&mut chunk["usage"], usage_json(usage)),
            None => {
                let mut last = like_the_others(json!([]));
                last["usage"] = usage_json(usage);
                chunks.push(last);
            }
        }
    }
}

/// Gives the reply its last text, well-formed calls, and one true finish reason at its end.
fn mend(chunks: &mut Vec<Value>, closing: &Closing, chunk_of: impl Fn(Value, Value) -> Value) {
    let mut delta = json!({});
    for (name, text) in [
        ("reasoning_content", &closing.rest.thought),
        ("content", &closing.rest.text),
    ] {
        if !text.is_empty() {
            delta[name] = json!(text);
        }
    }
    let mended = closing
        .whole_calls()
        .and_then(|calls| mended_calls(chunks, calls));
    let is_call_mended = mended.is_some();
    if let Some(calls) = mended.filter(|calls| !calls.is_empty()) {
        delta["tool_calls"] = calls.into();
    }

    let stated: Vec<_> = chunks
        .iter_mut()
        .flat_map(choices)
        .filter_map(|choice| choice["finish_reason"].as_str().map(str::to_owned))
        .collect();
    let has_calls = closing.whole_calls().is_some_and(|calls| !calls.is_empty());
    let reason = match (&closing.finish, stated.last().map(String::as_str)) {
        (Finish::Stopped(_), _) => "content_filter",
        (Finish::Cut | Finish::WindowFull, _) => "length",
        // OpenAI's own word after a call that was forced.
        (_, Some("stop")) if closing.is_call_forced && !is_call_mended => "stop",
        _ if has_calls => "tool_calls",
        _ => "stop",
    };
    let end = chunks
        .iter()
        .rposition(|chunk| chunk["choices"][0].is_object());
    let ends_rightly = stated.last().is_some_and(|last| last == reason)
        && stated.iter().all(|one| one == reason || one.is_empty());
    let has_more = delta != json!({});
    if ends_rightly && !has_more {
        return;
    }
    for choice in chunks.iter_mut().flat_map(choices) {
        choice["finish_reason"] = Value::Null;
    }
    let mut last = Vec::from_iter(has_more.then(|| chunk_of(delta, Value::Null)));
    last.push(chunk_of(json!({}), json!(reason)));
    let place = end.map_or(0, |end| end + 1);
    chunks.splice(place..place, last);
}

/// Takes the fragments out of the chunks and returns whole calls, unless a client that joins
/// fragments by their index would get these very calls.
fn mended_calls(chunks: &mut [Value], calls: &[WireCall]) -> Option<Vec<Value>> {
    let mut joined = Value::Array(Vec::new());
    let mut is_well_formed = true;
    for choice in chunks.iter_mut().flat_map(choices) {
        is_well_formed &= choice["index"].as_u64().unwrap_or(0) == 0;
        for fragment in choice["delta"]["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
        {
            is_well_formed &= fragment["index"].is_u64();
            let call = entry_for(&mut joined, fragment);
            // The SDKs join a name or an id that is repeated.
            for label in ["/id", "/function/name"] {
                let has_it = |holder: &Value| {
                    holder
                        .pointer(label)
                        .and_then(Value::as_str)
                        .is_some_and(|text| !text.is_empty())
                };
                is_well_formed &= !(has_it(call) && has_it(fragment));
            }
            append(call, fragment.clone());
        }
    }
    let joined = entries(&mut joined);
    let is_same = |((place, written), call): ((usize, &Value), &WireCall)| {
        written["index"] == place
            && written["id"] == call.id
            && written["function"]["name"] == call.name
            && written["function"]["arguments"] == call.arguments
    };
    if is_well_formed
        && joined.len() == calls.len()
        && joined.iter().enumerate().zip(calls).all(is_same)
    {
        return None;
    }
    for choice in chunks.iter_mut().flat_map(choices) {
        let delta = member(choice, "delta");
        take(delta, "tool_calls");
        take(delta, "function_call");
    }
    let whole = |(index, call): (usize, &WireCall)| {
        let written = joined.iter().find(|written| written["id"] == call.id);
        let mut whole = written.cloned().unwrap_or_default();
        let own = json!({ "index": index, "id": call.id, "type": "function" });
        update(&mut whole, own);
        let function = json!({ "name": call.name, "arguments": call.arguments });
        update(member(&mut whole, "function"), function);
        if let Some(signature) = &call.signature {
            whole["extra_content"] = json!(signature);
        }
        whole
    };
    Some(calls.iter().enumerate().map(whole).collect())
}
