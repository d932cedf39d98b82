//! What the provider of each wire answers.

use serde_json::{Value, json};

use crate::chat::{self, event};
use crate::native::{Says, Wire};

impl Wire {
    /// Each with its id, name and arguments.
    fn calls(self, says: &Says) -> impl Iterator<Item = (String, &String, &Value)> {
        says.calls
            .iter()
            .enumerate()
            .map(move |(index, (name, arguments))| {
                (
                    format!("{}_{index}_{}", self.name(), arguments.to_string().len()),
                    name,
                    arguments,
                )
            })
    }

    /// A whole, well-behaved stream, for 100 tokens of input of which 60 were cached.
    pub fn stream(self, says: &Says) -> String {
        let events = match self {
            Self::Chat => {
                let calls = self.calls(says).zip(0..);
                let calls = calls.map(|((id, name, arguments), index)| {
                    chat::fragment(index, id, &**name, arguments.to_string())
                });
                return chat::stream(
                    [
                        json!({ "reasoning_content": says.thought }),
                        json!(says.text),
                    ]
                    .into_iter()
                    .chain(calls),
                );
            }
            Self::Anthropic => anthropic(says),
            Self::Gemini => gemini(says),
            Self::Responses => responses(says),
        };
        events.iter().map(event).collect()
    }
}

fn anthropic(says: &Says) -> Vec<Value> {
    let (Says { thought, text, .. }, calls, signature) = (
        says,
        Wire::Anthropic.calls(says),
        Wire::Anthropic.signature(says.thought),
    );
    let thinking = (
        json!({ "type": "thinking", "thinking": "" }),
        vec![
            json!({ "type": "thinking_delta", "thinking": thought }),
            json!({ "type": "signature_delta", "signature": signature }),
        ],
    );
    let blocks = (!thought.is_empty()).then_some(thinking).into_iter();
    let blocks = blocks.chain((!text.is_empty()).then(|| {
        (
            json!({ "type": "text", "text": "" }),
            vec![json!({ "type": "text_delta", "text": text })],
        )
    }));
    let calls = calls.map(|(id, name, arguments)| {
        (
            json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            vec![json!({ "type": "input_json_delta", "partial_json": arguments.to_string() })],
        )
    });
    let counts = json!({ "input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1 });
    let mut events = vec![
        json!({ "type": "message_start", "message": { "usage": counts } }),
        json!({ "type": "ping" }),
    ];
    for (index, (block, deltas)) in blocks.chain(calls).enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let reason = if says.calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    events
        .push(json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 20 } }));
    [events, vec![json!({ "type": "message_stop" })]].concat()
}

fn gemini(says: &Says) -> Vec<Value> {
    let (Says { thought, text, .. }, calls, signature) = (
        says,
        Wire::Gemini.calls(says),
        Wire::Gemini.signature(says.thought),
    );
    let mut calls: Vec<_> = calls
        .map(|(_, name, arguments)| json!({ "functionCall": { "name": name, "args": arguments } }))
        .collect();
    match calls.first_mut() {
        Some(first) => first["thoughtSignature"] = json!(signature),
        None => calls.push(json!({ "text": "", "thoughtSignature": signature })),
    }
    let parts = [
        json!({ "text": thought, "thought": true }),
        json!({ "text": text }),
    ]
    .into_iter()
    .chain(calls);
    let counts = json!({ "promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 15, "thoughtsTokenCount": 5, "totalTokenCount": 120 });
    let blank = json!({ "role": "model", "parts": [{ "text": "" }] });
    let last = json!({ "candidates": [{ "content": blank, "finishReason": "STOP" }], "usageMetadata": counts });
    parts
        .map(|part| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }], "usageMetadata": {} }))
        .chain([last])
        .collect()
}

fn responses(says: &Says) -> Vec<Value> {
    let (Says { thought, text, .. }, calls, signature) = (
        says,
        Wire::Responses.calls(says),
        Wire::Responses.signature(says.thought),
    );
    let done = |item| json!({ "type": "response.output_item.done", "item": item });
    let counts = json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 60 }, "output_tokens": 20, "total_tokens": 120 });
    let mut events = vec![
        json!({ "type": "response.created", "response": { "id": "resp_theirs" } }),
        done(
            json!({ "type": "reasoning", "id": "rs_1", "content": null, "summary": [{ "type": "summary_text", "text": thought }], "encrypted_content": signature }),
        ),
        done(
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] }),
        ),
    ];
    events.extend(calls.map(|(id, name, arguments)| {
        done(json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string() }))
    }));
    [events, vec![json!({ "type": "response.completed", "response": { "id": "resp_theirs", "usage": counts } })]]
        .concat()
}
