//! What we send to an ACP agent.

use crossdex_session::{Error, Result};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

/// The params of the requests that start, load, resume and fork a session.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenSession {
    pub cwd: String,
    /// Those of a manifest. The agent has its own too.
    pub mcp_servers: Vec<Value>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Authenticate {
    pub method_id: String,
}

/// The params of a request about an open session.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct InSession {
    pub session_id: Option<String>,
    #[serde(flatten)]
    pub request: SessionRequest,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum SessionRequest {
    Prompt { prompt: Vec<Box<RawValue>> },
    Cancel {},
    SetOption { config_id: String, value: String },
    SetModel { model_id: String },
    SetMode { mode_id: String },
}

impl InSession {
    /// Its method in ACP.
    pub fn method(&self) -> &'static str {
        match self.request {
            SessionRequest::Prompt { .. } => "session/prompt",
            SessionRequest::Cancel {} => "session/cancel",
            SessionRequest::SetOption { .. } => "session/set_config_option",
            SessionRequest::SetModel { .. } => "session/set_model",
            SessionRequest::SetMode { .. } => "session/set_mode",
        }
    }
}

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum PromptBlock {
    Text { text: String },
    Image { mime_type: String, data: String },
    ResourceLink { name: String, uri: String },
}

impl PromptBlock {
    /// Its params as JSON.
    pub fn written(&self) -> Result<Box<RawValue>> {
        to_raw_value(self).map_err(|error| Error::Invalid(error.to_string()))
    }
}

/// The answer to a request for permission.
#[derive(Serialize)]
#[serde(
    tag = "outcome",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum PermissionOutcome {
    Selected {
        option_id: Value,
    },
    /// This also ends the turn.
    Cancelled,
}

/// The answer to a form.
#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum FormOutcome {
    Accept { content: Map<String, Value> },
    Decline,
    Cancel,
}

impl PermissionOutcome {
    /// This answer as a response's result.
    pub fn result(self) -> Value {
        serde_json::json!({ "outcome": self })
    }
}

impl FormOutcome {
    /// This answer as a response's result.
    pub fn result(self) -> Value {
        serde_json::json!(self)
    }
}
