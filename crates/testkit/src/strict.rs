//! The rules that real Chat Completions providers enforce, all at once.

use std::collections::HashSet;

use serde_json::Value;

use crate::chat::{call_ids, messages, text_of, tool_names};

/// The first rule that a request breaks.
pub fn broken_rule(body: &Value) -> Option<&'static str> {
    tool_rule(body).or_else(|| message_rule(body))
}

fn tool_rule(body: &Value) -> Option<&'static str> {
    let names = tool_names(body);
    let tools = || body["tools"].as_array().into_iter().flatten();
    let is_legal = |name: &&str| {
        name.len() <= 64
            && name.starts_with(char::is_alphabetic)
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    let is_plain_object = |schema: &Value| {
        schema["type"] == "object"
            && ["oneOf", "anyOf", "allOf"]
                .iter()
                .all(|union| schema[union].is_null())
    };
    let rules = [
        (
            tools().any(|tool| tool["type"] != "function"),
            "only tools of type function exist",
        ),
        (
            !names.iter().all(is_legal),
            "a function has an illegal name",
        ),
        (
            names.iter().collect::<HashSet<_>>().len() != names.len(),
            "two functions have one name",
        ),
        (
            !tools().all(|tool| is_plain_object(&tool["function"]["parameters"])),
            "a schema's root must be an object",
        ),
        (
            names.is_empty()
                && ["tools", "tool_choice", "parallel_tool_calls"]
                    .iter()
                    .any(|key| body.get(key).is_some()),
            "a setting needs a tool",
        ),
        (
            names.is_empty()
                && messages(body)
                    .iter()
                    .any(|message| !call_ids(message).is_empty()),
            "calls in the history need a tool",
        ),
        (
            ["store", "include", "text", "input", "client_metadata"]
                .iter()
                .any(|key| body.get(key).is_some()),
            "a field is of another API",
        ),
    ];
    rules
        .into_iter()
        .find_map(|(is_broken, rule)| is_broken.then_some(rule))
}

fn message_rule(body: &Value) -> Option<&'static str> {
    let (mut waiting, mut seen) = (Vec::new(), HashSet::new());
    for (position, message) in messages(body).iter().enumerate() {
        let is_blank = text_of(message).trim().is_empty();
        let has_object = |call: &Value| {
            serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap_or(""))
                .is_ok_and(|value| value.is_object())
        };
        match message["role"].as_str() {
            Some("tool") if text_of(message).contains("<image>") => {
                return Some("a tool message takes only text");
            }
            Some("tool")
                if waiting
                    .first()
                    .is_some_and(|id| message["tool_call_id"] == *id) =>
            {
                waiting.remove(0);
            }
            Some("tool") => return Some("a tool message must answer the next call"),
            _ if !waiting.is_empty() => return Some("every call needs its result first"),
            Some("system") if position > 0 => return Some("the system message must come first"),
            Some("system" | "user") if is_blank => return Some("a message is blank"),
            Some("system" | "user") => {}
            Some("assistant") => {
                waiting = call_ids(message);
                // Mistral takes back the parts that it sent.
                let has_odd_parts =
                    message["content"].is_array() && message["content"][0]["type"] != "thinking";
                if has_odd_parts || (is_blank && waiting.is_empty()) {
                    return Some("an assistant message needs a string or calls");
                }
                if !waiting.iter().all(|id| !id.is_empty() && seen.insert(*id)) {
                    return Some("call ids must be unique");
                }
                if !message["tool_calls"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .all(has_object)
                {
                    return Some("arguments must be a JSON object");
                }
            }
            _ => return Some("there is no such role"),
        }
    }
    let ends_well = waiting.is_empty()
        && messages(body)
            .last()
            .is_some_and(|last| last["role"] == "user" || last["role"] == "tool");
    (!ends_well).then_some("the last message must be the user's or the last result")
}
