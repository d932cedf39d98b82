//! Codex's items, rebuilt from canonical ones.

use crossdex_session::lenient::{member, read};
use crossdex_session::{Content, Item, Tool, ToolStatus, lenient_structs, tools, visible};
use serde::Serialize;
use serde_json::Value;

use super::thread::ErrorMessage;

#[derive(Serialize)]
pub(crate) struct RebuiltItem {
    #[serde(flatten)]
    kind: ItemKind,
    id: String,
}

/// The kinds that every supported TUI knows.
#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
enum ItemKind {
    UserMessage {
        content: Vec<UserPart>,
        client_id: Option<String>,
    },
    AgentMessage {
        text: String,
    },
    Reasoning {
        summary: Vec<String>,
        content: [String; 0],
    },
    CommandExecution {
        command: String,
        cwd: String,
        source: &'static str,
        command_actions: [Value; 0],
        status: ShownStatus,
        aggregated_output: Option<String>,
        exit_code: Option<i64>,
        duration_ms: Option<u64>,
    },
    FileChange {
        changes: Vec<ShownChange>,
        status: ShownStatus,
    },
    McpToolCall {
        server: String,
        tool: String,
        arguments: Value,
        status: ShownStatus,
        result: Option<CallOutput>,
        error: Option<ErrorMessage>,
        duration_ms: Option<u64>,
    },
    ContextCompaction,
    EnteredReviewMode {
        review: String,
    },
    ExitedReviewMode {
        review: String,
    },
    Plan {
        text: String,
    },
    WebSearch {
        query: String,
    },
    ImageView {
        path: String,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum UserPart {
    Image {
        url: String,
    },
    Text {
        text: String,
        text_elements: [Value; 0],
    },
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum ShownStatus {
    InProgress,
    Completed,
    Declined,
    Failed,
}

#[derive(Serialize)]
struct ShownChange {
    path: String,
    kind: ShownChangeKind,
    diff: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum ShownChangeKind {
    Add,
    Delete,
    Update { move_path: Option<String> },
}

#[derive(Serialize)]
struct CallOutput {
    content: [CallOutputPart; 1],
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum CallOutputPart {
    Text { text: String },
}

lenient_structs! {
    /// The input of a canonical call. The tool's name says which of the members it has.
    struct CallInput {
        command: String,
        cwd: Option<String>,
        #[serde(rename = "by_user")]
        by_user: bool,
        changes: Vec<CanonicalChange>,
        server: String,
        tool: String,
        arguments: Value,
        review: String,
        text: String,
        query: String,
        path: String,
    }

    struct CanonicalChange {
        path: String,
        kind: String,
        #[serde(rename = "move_to")]
        move_to: Option<String>,
        diff: String,
        overwrites: bool,
    }
}

impl RebuiltItem {
    pub(super) fn of(id: &str, content: Content) -> Self {
        let kind = match content {
            Content::User {
                text,
                images,
                client_id,
            } => {
                let mut content: Vec<_> = images
                    .into_iter()
                    .map(|url| UserPart::Image { url })
                    .collect();
                content.push(UserPart::Text {
                    text,
                    text_elements: [],
                });
                ItemKind::UserMessage { content, client_id }
            }
            Content::Message { text } => ItemKind::AgentMessage { text },
            // The newer TUI keeps warnings out of sight.
            Content::Notice { text } => ItemKind::AgentMessage {
                text: format!("⚠ {text}"),
            },
            Content::Reasoning { text } => ItemKind::Reasoning {
                summary: if text.is_empty() {
                    Vec::new()
                } else {
                    vec![text]
                },
                content: [],
            },
            Content::Tool(call) => kind_of_call(call),
        };
        Self {
            kind,
            id: id.to_owned(),
        }
    }

    /// The item as it was when it opened.
    pub(super) fn opening(item: &Item) -> Self {
        let text = String::new();
        let content = match &item.content {
            Content::Message { .. } | Content::Notice { .. } => Content::Message { text },
            Content::Reasoning { .. } => Content::Reasoning { text },
            Content::Tool(call) => Content::Tool(Tool {
                name: call.name.clone(),
                input: call.input.clone(),
                output: text,
                status: ToolStatus::Running,
                exit_code: None,
                duration_ms: None,
            }),
            user @ Content::User { .. } => user.clone(),
        };
        Self::of(&item.id, content)
    }
}

/// Whether its native frame would show less than all that it does.
pub(super) fn hides_something(item: &Item) -> bool {
    let Content::Tool(tool) = &item.content else {
        return false;
    };
    let hides = |text: &str| visible::all(text) != text;
    let change_hides = |change: &CanonicalChange| {
        change.overwrites
            || hides(&change.path)
            || change.move_to.as_deref().is_some_and(hides)
            || visible::in_file(&change.diff) != change.diff
    };
    let input: CallInput = read(&tool.input);
    hides(&input.command)
        || (tool.name == tools::FILE_CHANGE && input.changes.iter().any(change_hides))
}

fn kind_of_call(call: Tool) -> ItemKind {
    let input: CallInput = read(&call.input);
    match call.name.as_str() {
        "contextCompaction" => ItemKind::ContextCompaction,
        "enteredReviewMode" => ItemKind::EnteredReviewMode {
            review: input.review,
        },
        "exitedReviewMode" => ItemKind::ExitedReviewMode {
            review: input.review,
        },
        "plan" => ItemKind::Plan { text: input.text },
        "webSearch" => ItemKind::WebSearch { query: input.query },
        "imageView" => ItemKind::ImageView { path: input.path },
        tools::COMMAND => command(call, input),
        tools::FILE_CHANGE => ItemKind::FileChange {
            changes: input.changes.iter().map(shown_change).collect(),
            status: status_of(&call),
        },
        tools::MCP => any_call(call, input.server, input.tool, input.arguments),
        _ => {
            let name = call.name.clone();
            let arguments = call.input.clone();
            any_call(call, "agent".to_owned(), name, arguments)
        }
    }
}

fn status_of(call: &Tool) -> ShownStatus {
    let can_be_declined = [tools::COMMAND, tools::FILE_CHANGE].contains(&call.name.as_str());
    match call.status {
        ToolStatus::Running | ToolStatus::Waiting => ShownStatus::InProgress,
        ToolStatus::Completed => ShownStatus::Completed,
        ToolStatus::Declined if can_be_declined => ShownStatus::Declined,
        ToolStatus::Failed | ToolStatus::Declined => ShownStatus::Failed,
    }
}

fn command(call: Tool, input: CallInput) -> ItemKind {
    let status = status_of(&call);
    let usual_exit_code = match status {
        ShownStatus::Completed => Some(0),
        ShownStatus::Failed => Some(1),
        ShownStatus::InProgress | ShownStatus::Declined => None,
    };
    ItemKind::CommandExecution {
        command: visible::all(&input.command).into_owned(),
        cwd: input.cwd.unwrap_or("/".to_owned()),
        source: if input.by_user { "userShell" } else { "agent" },
        command_actions: [],
        status,
        aggregated_output: (status != ShownStatus::InProgress).then_some(call.output),
        exit_code: call.exit_code.or(usual_exit_code),
        duration_ms: call.duration_ms,
    }
}

fn shown_change(change: &CanonicalChange) -> ShownChange {
    ShownChange {
        path: visible::all(&change.path).into_owned(),
        kind: match change.kind.as_str() {
            "add" => ShownChangeKind::Add,
            "delete" => ShownChangeKind::Delete,
            _ => ShownChangeKind::Update {
                move_path: change
                    .move_to
                    .as_deref()
                    .map(|to| visible::all(to).into_owned()),
            },
        },
        diff: visible::in_file(&change.diff).into_owned(),
    }
}

/// The one kind in which both TUIs show any call and its output.
fn any_call(call: Tool, server: String, tool: String, arguments: Value) -> ItemKind {
    let status = status_of(&call);
    let (result, error) = match status {
        ShownStatus::Completed => (
            Some(CallOutput {
                content: [CallOutputPart::Text { text: call.output }],
            }),
            None,
        ),
        ShownStatus::Failed => (
            None,
            Some(ErrorMessage {
                message: call.output,
            }),
        ),
        ShownStatus::InProgress | ShownStatus::Declined => (None, None),
    };
    ItemKind::McpToolCall {
        server,
        tool,
        arguments,
        status,
        result,
        error,
        duration_ms: call.duration_ms,
    }
}
