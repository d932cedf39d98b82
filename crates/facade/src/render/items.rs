//! Codex's items, rebuilt from canonical ones.

use crossdex_session::{Content, Item, Tool, ToolStatus, tools, visible};
use serde_json::{Value, json};

/// Kinds that every supported TUI knows, and whose canonical input is their members.
const PLAIN_KINDS: [(&str, &[&str]); 6] = [
    ("contextCompaction", &[]),
    ("enteredReviewMode", &["review"]),
    ("exitedReviewMode", &["review"]),
    ("plan", &["text"]),
    ("webSearch", &["query"]),
    ("imageView", &["path"]),
];

pub(super) fn item(item: &Item) -> Value {
    let mut rebuilt = match &item.content {
        Content::User {
            text,
            images,
            client_id,
        } => {
            let images = images
                .iter()
                .map(|url| json!({ "type": "image", "url": url }));
            let content: Value = images
                .chain([json!({ "type": "text", "text": text, "text_elements": [] })])
                .collect();
            json!({ "type": "userMessage", "content": content, "clientId": client_id })
        }
        Content::Message { text } => json!({ "type": "agentMessage", "text": text }),
        // The newer TUI keeps warnings out of sight.
        Content::Notice { text } => json!({ "type": "agentMessage", "text": format!("⚠ {text}") }),
        Content::Reasoning { text } => {
            json!({ "type": "reasoning", "summary": if text.is_empty() { json!([]) } else { json!([text]) }, "content": [] })
        }
        Content::Tool(call) => tool(call),
    };
    rebuilt["id"] = json!(item.id);
    rebuilt
}

/// Whether its native frame would show less than all that it does.
pub(super) fn hides_something(item: &Item) -> bool {
    let Content::Tool(tool) = &item.content else {
        return false;
    };
    let hides = |value: &Value| {
        value
            .as_str()
            .is_some_and(|text| visible::all(text) != text)
    };
    let in_change = |change: &Value| {
        let in_diff = change["diff"]
            .as_str()
            .is_some_and(|diff| visible::in_file(diff) != diff);
        change["overwrites"] == true
            || hides(&change["path"])
            || hides(&change["move_to"])
            || in_diff
    };
    hides(&tool.input["command"])
        || tool
            .changes()
            .is_some_and(|changes| changes.iter().any(in_change))
}

/// The item as it was when it opened.
pub(super) fn opening(finished: &Item) -> Value {
    let content = match &finished.content {
        Content::Message { .. } | Content::Notice { .. } => Content::Message {
            text: String::new(),
        },
        Content::Reasoning { .. } => Content::Reasoning {
            text: String::new(),
        },
        Content::Tool(call) => Content::Tool(Tool {
            name: call.name.clone(),
            input: call.input.clone(),
            output: String::new(),
            status: ToolStatus::Running,
            exit_code: None,
            duration_ms: None,
        }),
        user @ Content::User { .. } => user.clone(),
    };
    item(&Item {
        content,
        id: finished.id.clone(),
        run_id: String::new(),
        position: 0,
        source: Default::default(),
    })
}

fn tool(call: &Tool) -> Value {
    let (input, is_running) = (
        &call.input,
        matches!(call.status, ToolStatus::Running | ToolStatus::Waiting),
    );
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let status = match call.status {
        ToolStatus::Running | ToolStatus::Waiting => "inProgress",
        ToolStatus::Completed => "completed",
        ToolStatus::Declined if call.name == tools::COMMAND || call.name == tools::FILE_CHANGE => {
            "declined"
        }
        ToolStatus::Failed | ToolStatus::Declined => "failed",
    };
    if let Some((kind, members)) = PLAIN_KINDS.iter().find(|(kind, _)| *kind == call.name) {
        return members
            .iter()
            .map(|member| (*member, text(&input[member])))
            .chain([("type", (*kind).to_owned())])
            .collect();
    }
    match call.name.as_str() {
        tools::COMMAND => json!({
            "type": "commandExecution",
            "command": visible::all(&text(&input["command"])),
            "cwd": input["cwd"].as_str().unwrap_or("/"),
            "source": if input["by_user"] == true { "userShell" } else { "agent" },
            "commandActions": [],
            "status": status,
            "aggregatedOutput": (!is_running).then_some(&call.output),
            "exitCode": call.exit_code.or((call.status == ToolStatus::Failed).then_some(1)).or((call.status == ToolStatus::Completed).then_some(0)),
            "durationMs": call.duration_ms,
        }),
        tools::FILE_CHANGE => {
            let kind = |change: &Value| match change["kind"].as_str() {
                Some(kind @ ("add" | "delete")) => json!({ "type": kind }),
                _ => {
                    json!({ "type": "update", "move_path": change["move_to"].as_str().map(visible::all) })
                }
            };
            let changes = input["changes"].as_array().into_iter().flatten();
            let changes: Value = changes.map(|change| json!({ "path": visible::all(&text(&change["path"])), "kind": kind(change), "diff": visible::in_file(&text(&change["diff"])) })).collect();
            json!({ "type": "fileChange", "changes": changes, "status": status })
        }
        // The one kind in which both TUIs show any call and its output.
        name => {
            let (server, tool, arguments) = if name == tools::MCP {
                (
                    text(&input["server"]),
                    text(&input["tool"]),
                    &input["arguments"],
                )
            } else {
                ("agent".to_owned(), name.to_owned(), input)
            };
            let result = (status == "completed")
                .then(|| json!({ "content": [{ "type": "text", "text": call.output }] }));
            let error = (status == "failed").then(|| json!({ "message": call.output }));
            json!({ "type": "mcpToolCall", "server": server, "tool": tool, "arguments": arguments, "status": status, "result": result, "error": error, "durationMs": call.duration_ms })
        }
    }
}
