//! What Chat Completions providers answer, and ways to look into what they were sent.

use serde_json::{Value, json};

pub const DONE: &str = "data: [DONE]\n\n";

pub fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

/// A string stands for a piece of text.
pub fn chunk(delta: impl Into<Value>) -> String {
    let delta = delta.into();
    let delta = if delta.is_string() {
        json!({ "content": delta })
    } else {
        delta
    };
    event(
        &json!({ "id": "chatcmpl-1", "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] }),
    )
}

pub fn finish(reason: &str) -> String {
    event(&json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] }))
}

pub fn usage(prompt_tokens: u64) -> String {
    event(
        &json!({ "choices": [], "usage": { "prompt_tokens": prompt_tokens, "completion_tokens": 20, "total_tokens": prompt_tokens + 20 } }),
    )
}

pub fn chunks(deltas: impl IntoIterator<Item = impl Into<Value>>) -> String {
    deltas.into_iter().map(chunk).collect()
}

/// A whole, well-behaved reply.
pub fn stream(deltas: impl IntoIterator<Item = impl Into<Value>>) -> String {
    chunk(json!({ "role": "assistant", "content": "" }))
        + &chunks(deltas)
        + &finish("stop")
        + &usage(100)
        + DONE
}

/// A delta with one piece of a call.
pub fn fragment(
    index: impl Into<Value>,
    id: impl Into<Value>,
    name: impl Into<Value>,
    arguments: impl Into<Value>,
) -> Value {
    json!({ "tool_calls": [{ "index": index.into(), "id": id.into(), "function": { "name": name.into(), "arguments": arguments.into() } }] })
}

pub fn calling(name: &str, arguments: &str) -> String {
    stream([fragment(0, "call_1", name, arguments)])
}

pub fn messages(body: &Value) -> &[Value] {
    body["messages"].as_array().map_or(&[], Vec::as_slice)
}

pub fn text_of(message: &Value) -> String {
    let parts = || {
        message["content"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|part| part["text"].as_str().unwrap_or("<image>"))
    };
    message["content"]
        .as_str()
        .map_or_else(|| parts().collect::<Vec<_>>().join(" "), str::to_owned)
}

pub fn tool_names(body: &Value) -> Vec<&str> {
    body["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|tool| tool["function"]["name"].as_str())
        .collect()
}

pub fn call_ids(message: &Value) -> Vec<&str> {
    message["tool_calls"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|call| call["id"].as_str())
        .collect()
}
