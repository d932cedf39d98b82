//! Codex's items in canonical form.

use serde_json::{Value, json};

use super::frames::{CodexChange, CodexItem, text_of};
use crate::lenient::read;
use crate::{Body, tools};

/// What every item has, and so is no part of a tool's input.
const COMMON_MEMBERS: [&str; 5] = ["type", "id", "status", "startedAtMs", "completedAtMs"];

pub(super) fn started(raw: &Value) -> Option<Body> {
    let item: CodexItem = read(raw);
    let id = item.id.clone()?;
    Some(match item.r#type.as_deref()? {
        "userMessage" => return None,
        kind @ ("agentMessage" | "reasoning") => Body::TextStarted {
            item_id: id,
            is_reasoning: kind == "reasoning",
        },
        kind => {
            let (name, input) = tool(kind, &item, raw);
            Body::ToolStarted {
                tool_call_id: id,
                name,
                input,
            }
        }
    })
}

pub(super) fn completed(raw: &Value) -> Option<Body> {
    let item: CodexItem = read(raw);
    let id = item.id.clone()?;
    Some(match item.r#type.as_deref()? {
        "userMessage" => Body::UserMessage {
            item_id: id,
            text: text_of(&item.content),
            images: item
                .content
                .into_iter()
                .filter_map(|part| part.url)
                .collect(),
            client_id: item.client_id,
        },
        "agentMessage" => Body::TextCompleted {
            item_id: id,
            is_reasoning: false,
            text: item.text?,
        },
        "reasoning" => Body::TextCompleted {
            item_id: id,
            is_reasoning: true,
            text: item.summary.join("\n\n"),
        },
        kind => {
            let (name, input) = tool(kind, &item, raw);
            let result = item.result.content.as_deref().map(text_of);
            Body::ToolCompleted {
                tool_call_id: id,
                name,
                input,
                ok: item.status != "failed" && item.status != "declined",
                declined: item.status == "declined",
                duration_ms: item.duration_ms,
                exit_code: item.exit_code,
                summary: item.aggregated_output.or(item.error.message).or(result),
            }
        }
    })
}

/// Any other kind of item is a tool of that name, with the item's members as its input.
fn tool(kind: &str, item: &CodexItem, raw: &Value) -> (String, Value) {
    let (name, input) = match kind {
        "commandExecution" => {
            let by_user = item.source == "userShell";
            (
                tools::COMMAND,
                json!({ "command": item.command, "cwd": item.cwd, "by_user": by_user }),
            )
        }
        "fileChange" => {
            let changes: Value = item.changes.iter().map(change).collect();
            (tools::FILE_CHANGE, json!({ "changes": changes }))
        }
        "mcpToolCall" => (
            tools::MCP,
            json!({ "server": item.server, "tool": item.tool, "arguments": item.arguments }),
        ),
        _ => {
            let mut members = raw.as_object().cloned().unwrap_or_default();
            members.retain(|name, value| !value.is_null() && !COMMON_MEMBERS.contains(&&**name));
            (kind, members.into())
        }
    };
    (name.to_owned(), input)
}

fn change(CodexChange { path, kind, diff }: &CodexChange) -> Value {
    json!({ "path": path, "kind": kind.r#type, "move_to": kind.move_path, "diff": diff })
}
