//! The shapes of Responses items.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::echo::Echo;
use crate::conversation::Usage;

#[derive(Clone, Copy)]
pub(crate) struct UsageShape(pub Usage);

impl Serialize for UsageShape {
    /// Codex fails and retries a reply whose usage lacks any of these.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({
            "input_tokens": self.0.input,
            "input_tokens_details": { "cached_tokens": self.0.cached, "cache_write_tokens": self.0.cache_written },
            "output_tokens": self.0.output,
            "output_tokens_details": { "reasoning_tokens": self.0.reasoning },
            "total_tokens": self.0.input.saturating_add(self.0.output),
        })
        .serialize(serializer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OutputStatus {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Serialize)]
pub(super) struct Response {
    pub id: String,
    pub object: &'static str,
    pub created_at: u64,
    pub model: String,
    pub status: OutputStatus,
    pub output: Vec<OutputItem>,
    pub usage: Option<UsageShape>,
    pub error: Option<ErrorDetail>,
    pub incomplete_details: Option<IncompleteDetails>,
    pub completed_at: Option<u64>,
    /// False has Codex ask again at once, in the same turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_turn: Option<bool>,
    #[serde(flatten)]
    pub echo: Box<Echo>,
}

#[derive(Serialize)]
pub(super) struct ErrorDetail {
    pub code: &'static str,
    pub message: String,
}

#[derive(Serialize)]
pub(super) struct IncompleteDetails {
    pub reason: &'static str,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum OutputItem {
    Message {
        id: String,
        status: OutputStatus,
        role: &'static str,
        content: Vec<OutputPart>,
    },
    /// No `content`: OpenAI refuses it if the thread ever moves there.
    Reasoning {
        id: String,
        summary: Vec<OutputPart>,
        #[serde(skip_serializing_if = "Option::is_none")]
        encrypted_content: Option<String>,
    },
    FunctionCall {
        #[serde(flatten)]
        head: CallHead,
        arguments: String,
    },
    CustomToolCall {
        #[serde(flatten)]
        head: CallHead,
        input: String,
    },
    ToolSearchCall {
        id: String,
        status: OutputStatus,
        call_id: String,
        execution: &'static str,
        arguments: Value,
    },
    WebSearchCall {
        id: String,
        status: OutputStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        action: Option<Value>,
    },
    Compaction {
        id: String,
        encrypted_content: String,
    },
    /// As a provider of this wire made it.
    #[serde(untagged)]
    Passed(Value),
}

#[derive(Clone, Serialize)]
pub(super) struct CallHead {
    pub id: String,
    pub status: OutputStatus,
    pub call_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum OutputPart {
    OutputText {
        text: String,
        annotations: [(); 0],
        logprobs: [(); 0],
    },
    SummaryText {
        text: String,
    },
    Refusal {
        refusal: String,
    },
}
