//! The requests that the adapter itself makes of Codex.

use crossdex_session::codex::CollaborationMode;
use serde::Serialize;
use serde_json::{Map, Value};

/// The params of the requests that start, resume and fork a thread.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenThread {
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub base_instructions: Option<String>,
    pub developer_instructions: Option<String>,
    pub approval_policy: Option<Value>,
    pub approvals_reviewer: Option<String>,
    pub permissions: Option<String>,
    pub sandbox: Option<&'static str>,
    /// Keys of Codex's config file.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub config: Map<String, Value>,
    #[serde(flatten)]
    pub thread: WhichThread,
}

#[derive(Clone, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum WhichThread {
    New {
        thread_source: &'static str,
        /// Codex keeps them with the thread.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        dynamic_tools: Vec<Value>,
    },
    Known {
        thread_id: String,
        exclude_turns: bool,
        /// A fork would otherwise work in the folder of its source.
        #[serde(skip_serializing_if = "Option::is_none")]
        cwd: Option<String>,
    },
}

/// The params of `command/exec`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunCommand<'a> {
    pub command: Vec<String>,
    pub cwd: &'a std::path::Path,
    pub sandbox_policy: &'a Option<Value>,
    pub timeout_ms: u128,
}

/// The params of a request about the session's thread.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct InThread {
    pub thread_id: Option<String>,
    #[serde(flatten)]
    pub request: ThreadRequest,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum ThreadRequest {
    UpdateSettings {
        sandbox_policy: Option<Value>,
        effort: Option<String>,
        collaboration_mode: Option<CollaborationMode>,
    },
    Steer {
        expected_turn_id: Option<String>,
        input: Value,
        client_user_message_id: Value,
    },
    Interrupt {
        turn_id: String,
    },
    Inject {
        items: [Value; 1],
    },
    ListTurns {
        sort_direction: &'static str,
        items_view: &'static str,
        limit: u32,
        cursor: Option<String>,
    },
    ListTerminals {
        limit: u32,
        cursor: Option<String>,
    },
    EndTerminal {
        process_id: Value,
    },
    Revert {
        before_turn_id: Option<String>,
    },
}

const PAGE_SIZE: u32 = 100;

impl ThreadRequest {
    /// The model gets it as a user's message, and no client sees it.
    pub fn telling(text: &str) -> Self {
        let content = serde_json::json!([{ "type": "input_text", "text": text }]);
        Self::Inject {
            items: [serde_json::json!({ "type": "message", "role": "user", "content": content })],
        }
    }

    /// Asks for the thread's turns at a cursor, the oldest first.
    pub fn page_of_turns(cursor: Option<String>) -> Self {
        Self::ListTurns {
            sort_direction: "asc",
            items_view: "full",
            limit: PAGE_SIZE,
            cursor,
        }
    }

    /// Asks for the thread's running commands at a cursor.
    pub fn page_of_terminals(cursor: Option<String>) -> Self {
        Self::ListTerminals {
            limit: PAGE_SIZE,
            cursor,
        }
    }

    /// Its method in Codex's protocol.
    pub fn method(&self) -> &'static str {
        match self {
            Self::UpdateSettings { .. } => "thread/settings/update",
            Self::Steer { .. } => "turn/steer",
            Self::Interrupt { .. } => "turn/interrupt",
            Self::Inject { .. } => "thread/inject_items",
            Self::ListTurns { .. } => "thread/turns/list",
            Self::ListTerminals { .. } => "thread/backgroundTerminals/list",
            Self::EndTerminal { .. } => "thread/backgroundTerminals/terminate",
            Self::Revert { .. } => "thread/revert",
        }
    }
}
