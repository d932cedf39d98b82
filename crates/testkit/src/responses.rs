//! What Codex sends.

use serde_json::{Value, json};

pub const PNG_BASE64: &str = "iVBORw0KGgoAAAANSUhEUgAAAAQAAAAECAIAAAAmkwkpAAAAEElEQVR4nGP8z4AATAxEcQAz0QEHOoQ+uAAAAABJRU5ErkJggg==";

/// A streamed request with the shell and patch tools.
pub fn request(input: impl IntoIterator<Item = Value>) -> Value {
    json!({
        "model": "test-model", "stream": true, "store": false, "tool_choice": "auto", "parallel_tool_calls": true,
        "prompt_cache_key": "thread-1", "tools": [shell(), custom("apply_patch")], "input": Value::from_iter(input),
    })
}

/// `base` with these members replaced.
pub fn with(mut base: Value, members: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(members.as_object().unwrap().clone());
    base
}

pub fn function(name: &str, properties: Value) -> Value {
    json!({ "type": "function", "name": name, "description": "A tool.", "strict": false, "parameters": { "type": "object", "properties": properties } })
}

pub fn shell() -> Value {
    let rule = json!({ "type": "array", "items": { "type": "string" } });
    function(
        "exec_command",
        json!({ "cmd": { "type": "string" }, "yield_time_ms": { "type": "number" }, "tty": { "type": "boolean" }, "prefix_rule": rule }),
    )
}

pub fn custom(name: &str) -> Value {
    json!({ "type": "custom", "name": name, "description": "Raw text, never JSON.", "format": { "type": "grammar", "syntax": "lark", "definition": "start: TEXT" } })
}

pub fn namespace(name: &str, tools: impl IntoIterator<Item = Value>) -> Value {
    json!({ "type": "namespace", "name": name, "description": "", "tools": Value::from_iter(tools) })
}

pub fn message(role: &str, content: Value) -> Value {
    json!({ "type": "message", "role": role, "content": content })
}

pub fn developer(text: &str) -> Value {
    message("developer", json!([{ "type": "input_text", "text": text }]))
}

pub fn user(text: &str) -> Value {
    message("user", json!([{ "type": "input_text", "text": text }]))
}

pub fn assistant(text: &str) -> Value {
    message(
        "assistant",
        json!([{ "type": "output_text", "text": text }]),
    )
}

pub fn image() -> Value {
    json!({ "type": "input_image", "image_url": format!("data:image/png;base64,{PNG_BASE64}"), "detail": "high" })
}

pub fn call(id: &str) -> Value {
    json!({ "type": "function_call", "name": "exec_command", "call_id": id, "arguments": r#"{"cmd":"ls"}"# })
}

pub fn result(id: &str) -> Value {
    output(id, json!("done"))
}

pub fn output(id: &str, output: Value) -> Value {
    json!({ "type": "function_call_output", "call_id": id, "output": output })
}
