//! What a tool call does, in canonical form.

use crossdex_session::tools;
use serde_json::{Value, json};

use super::edits::changes;
use super::tool_call::ToolCall;
use crate::files::disclosure::Files;

/// The tool's name and input.
pub(super) fn describe(call: &ToolCall, files: &Files) -> (String, Value) {
    if call.is_of_kind("execute") {
        return (tools::COMMAND.to_owned(), command(call, files));
    }
    let changes = changes(call, files);
    if !changes.is_empty() {
        return (tools::FILE_CHANGE.to_owned(), json!({ "changes": changes }));
    }
    let own_name = call.name.as_deref().filter(|name| !name.is_empty());
    let (usual_name, usual_input) = match call.kind.as_deref() {
        None | Some("other") => (call.title(), json!({})),
        Some(kind) => (kind, json!({ "title": call.title() })),
    };
    (
        own_name.unwrap_or(usual_name).to_owned(),
        call.raw_input.clone().unwrap_or(usual_input),
    )
}

fn command(call: &ToolCall, files: &Files) -> Value {
    let input = call.input();
    let command = match &input.command {
        Some(Value::Array(words)) => {
            shlex::try_join(words.iter().filter_map(Value::as_str)).unwrap_or_default()
        }
        Some(Value::String(script)) => tools::command_for(script),
        _ => tools::command_for(call.title()),
    };
    let folder = input.workdir.or(input.cwd).or(input.dir_path);
    let folder = files.workspace.join(folder.unwrap_or_default());
    json!({ "command": command, "cwd": folder.components().as_path() })
}
