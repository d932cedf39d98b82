//! What a tool call does, in canonical form.

use crossdex_session::tools;
use serde_json::{Value, json};

use super::edits::changes;
use crate::files::disclosure::Files;

/// The tool's name and input.
pub(super) fn describe(call: &Value, files: &Files) -> (String, Value) {
    let (changes, raw) = (changes(call, files), &call["rawInput"]);
    let (name, input) = match call["kind"].as_str() {
        Some("execute") => {
            let own = ["workdir", "cwd", "dir_path"]
                .iter()
                .find_map(|name| raw[name].as_str())
                .unwrap_or_default();
            (
                tools::COMMAND,
                json!({ "command": command(call), "cwd": files.workspace.join(own).components().as_path() }),
            )
        }
        _ if !changes.is_empty() => (tools::FILE_CHANGE, json!({ "changes": changes })),
        Some(kind) if kind != "other" => (
            name(call).unwrap_or(kind),
            if raw.is_null() {
                json!({ "title": title(call) })
            } else {
                raw.clone()
            },
        ),
        _ => (
            name(call).unwrap_or(title(call)),
            if raw.is_null() {
                json!({})
            } else {
                raw.clone()
            },
        ),
    };
    (name.to_owned(), input)
}

fn name(call: &Value) -> Option<&str> {
    call["name"].as_str().filter(|name| !name.is_empty())
}

pub(super) fn title(call: &Value) -> &str {
    call["title"].as_str().unwrap_or("tool")
}

fn command(call: &Value) -> String {
    match &call["rawInput"]["command"] {
        Value::Array(words) => {
            shlex::try_join(words.iter().filter_map(Value::as_str)).unwrap_or_default()
        }
        script => tools::command_for(script.as_str().unwrap_or(title(call))),
    }
}
