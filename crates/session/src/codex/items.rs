//! Codex's items in canonical form.

use serde_json::{Value, json};

use crate::{Body, tools};

pub(super) fn started(item: &Value) -> Option<Body> {
    let id = item["id"].as_str()?.to_owned();
    Some(match item["type"].as_str()? {
        "userMessage" => return None,
        kind @ ("agentMessage" | "reasoning") => Body::TextStarted {
            item_id: id,
            is_reasoning: kind == "reasoning",
        },
        kind => {
            let (name, input) = tool(kind, item);
            Body::ToolStarted {
                tool_call_id: id,
                name,
                input,
            }
        }
    })
}

pub(super) fn completed(item: &Value) -> Option<Body> {
    let id = item["id"].as_str()?.to_owned();
    Some(match item["type"].as_str()? {
        "userMessage" => Body::UserMessage {
            item_id: id,
            text: strings(&item["content"], "/text").join("\n"),
            images: strings(&item["content"], "/url"),
            client_id: item["clientId"].as_str().map(str::to_owned),
        },
        "agentMessage" => Body::TextCompleted {
            item_id: id,
            is_reasoning: false,
            text: item["text"].as_str()?.to_owned(),
        },
        "reasoning" => Body::TextCompleted {
            item_id: id,
            is_reasoning: true,
            text: strings(&item["summary"], "").join("\n\n"),
        },
        kind => {
            let (name, input) = tool(kind, item);
            let said = item["aggregatedOutput"]
                .as_str()
                .or(item["error"]["message"].as_str())
                .map(str::to_owned);
            Body::ToolCompleted {
                tool_call_id: id,
                name,
                input,
                ok: item["status"] != "failed" && item["status"] != "declined",
                declined: item["status"] == "declined",
                duration_ms: item["durationMs"].as_u64().unwrap_or(0),
                exit_code: item["exitCode"].as_i64(),
                summary: said.or_else(|| {
                    item["result"]
                        .get("content")
                        .map(|content| strings(content, "/text").join("\n"))
                }),
            }
        }
    })
}

pub(super) fn strings(list: &Value, pointer: &str) -> Vec<String> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.pointer(pointer)?.as_str())
        .map(str::to_owned)
        .collect()
}

/// Any other kind of item is a tool of that name, with the item's members as its input.
fn tool(kind: &str, item: &Value) -> (String, Value) {
    let change = |change: &Value| json!({ "path": change["path"], "kind": change["kind"]["type"], "move_to": change["kind"]["move_path"], "diff": change["diff"] });
    match kind {
        "commandExecution" => (
            tools::COMMAND.to_owned(),
            json!({ "command": item["command"], "cwd": item["cwd"], "by_user": item["source"] == "userShell" }),
        ),
        "fileChange" => (
            tools::FILE_CHANGE.to_owned(),
            json!({ "changes": item["changes"].as_array().into_iter().flatten().map(change).collect::<Value>() }),
        ),
        "mcpToolCall" => (
            tools::MCP.to_owned(),
            json!({ "server": item["server"], "tool": item["tool"], "arguments": item["arguments"] }),
        ),
        _ => {
            let mut members = item.as_object().cloned().unwrap_or_default();
            members.retain(|name, value| {
                !value.is_null()
                    && !["type", "id", "status", "startedAtMs", "completedAtMs"]
                        .contains(&name.as_str())
            });
            (kind.to_owned(), members.into())
        }
    }
}
