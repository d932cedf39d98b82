//! The parts of Codex's frames that both the host and the facade read. The rest stays raw.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lenient::{member, read};
use crate::{PlanStep, lenient_structs};

lenient_structs! {
    /// The thread and the turn that a frame is about.
    pub struct Subject {
        thread_id: Option<String>,
        turn_id: Option<String>,
        thread: Reference,
        turn: Reference,
    }

    /// A thread, turn or item, by its id alone.
    pub struct Reference {
        id: Option<String>,
    }

    /// The params of `turn/start`, `turn/steer` and `thread/settings/update`.
    pub struct TurnParams {
        input: Vec<UserInput>,
        client_user_message_id: Option<String>,
        model: Option<String>,
        effort: Option<String>,
        collaboration_mode: CollaborationMode,
        approval_policy: Option<Value>,
        sandbox_policy: Option<Value>,
        permissions: Option<Value>,
    }

    /// One part of a user's message: a text, an image, a skill or a mention.
    pub struct UserInput {
        r#type: String,
        text: Option<String>,
        url: Option<String>,
        path: String,
        name: String,
    }

    /// One entry of a turn. Its `type` says which of the members it has.
    pub struct CodexItem {
        id: Option<String>,
        r#type: Option<String>,
        status: String,
        text: Option<String>,
        content: Vec<UserInput>,
        client_id: Option<String>,
        summary: Vec<String>,
        command: Value,
        cwd: Value,
        source: String,
        aggregated_output: Option<String>,
        exit_code: Option<i64>,
        duration_ms: u64,
        changes: Vec<CodexChange>,
        server: Value,
        tool: Value,
        arguments: Value,
        result: McpResult,
        error: Complaint,
    }

    /// What a patch does to one file.
    pub struct CodexChange {
        path: Option<String>,
        kind: ChangeKind,
        diff: Option<String>,
    }

    /// How a patch changes one file.
    pub struct ChangeKind {
        r#type: Option<String>,
        #[serde(rename = "move_path")]
        move_path: Option<String>,
    }

    /// What an MCP tool gave back.
    pub struct McpResult {
        content: Option<Vec<UserInput>>,
    }

    /// An error or a warning.
    pub struct Complaint { message: Option<String>,
        additional_details: Option<String>,
        codex_error_info: Value,
    }

    /// More of an item's text or output.
    pub struct ItemDelta {
        item_id: Option<String>,
        delta: Option<String>,
        summary_index: Option<u64>,
    }

    /// The steps of a plan as they stand now.
    pub struct PlanUpdate {
        explanation: Option<String>,
        plan: Option<Vec<PlanStep>>,
    }
}

/// Plan mode or the default one, with the model that it runs on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CollaborationMode {
    #[serde(deserialize_with = "member")]
    pub mode: Option<String>,
    #[serde(deserialize_with = "member")]
    pub settings: ModeSettings,
}

/// The model and the effort of a collaboration mode.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ModeSettings {
    #[serde(deserialize_with = "member")]
    pub model: Option<String>,
    #[serde(deserialize_with = "member")]
    pub reasoning_effort: Option<String>,
}

/// A notification about an item or a plan.
pub(super) enum Progress<'p> {
    /// The item stays raw, since one of an unknown type is kept whole.
    ItemStarted(&'p Value),
    ItemCompleted(&'p Value),
    MessageDelta(ItemDelta),
    ReasoningDelta(ItemDelta),
    ReasoningPartAdded(ItemDelta),
    OutputDelta(ItemDelta),
    Plan(PlanUpdate),
}

impl<'p> Progress<'p> {
    /// Reads a notification, if it tells of progress.
    pub fn read(method: &str, params: &'p Value) -> Option<Self> {
        Some(match method {
            "item/started" => Self::ItemStarted(params.get("item")?),
            "item/completed" => Self::ItemCompleted(params.get("item")?),
            "item/agentMessage/delta" => Self::MessageDelta(read(params)),
            "item/reasoning/summaryTextDelta" => Self::ReasoningDelta(read(params)),
            "item/reasoning/summaryPartAdded" => Self::ReasoningPartAdded(read(params)),
            "item/commandExecution/outputDelta" => Self::OutputDelta(read(params)),
            "turn/plan/updated" => Self::Plan(read(params)),
            _ => return None,
        })
    }
}

impl Subject {
    /// The id of the thread that it is about.
    pub fn thread(&self) -> Option<&str> {
        let id = self.thread_id.as_deref().or(self.thread.id.as_deref());
        id.filter(|id| !id.is_empty())
    }

    /// The id of the turn that it is about.
    pub fn turn(&self) -> Option<&str> {
        let id = self.turn_id.as_deref().or(self.turn.id.as_deref());
        id.filter(|id| !id.is_empty())
    }
}

impl TurnParams {
    /// Reads the settings in a request's params. It passes over the input, which may have megabytes
    /// of images.
    pub fn settings_in(params: &Value) -> Self {
        let mut settings = Value::Null;
        for (name, value) in params.as_object().into_iter().flatten() {
            if name != "input" {
                settings[name] = value.clone();
            }
        }
        read(&settings)
    }

    /// That of the mode wins, as it does in Codex.
    pub fn wanted_model(&self) -> Option<&str> {
        let of_mode = self.collaboration_mode.settings.model.as_deref();
        of_mode.or(self.model.as_deref())
    }

    /// The effort that it asks for.
    pub fn wanted_effort(&self) -> Option<&str> {
        let of_mode = self.collaboration_mode.settings.reasoning_effort.as_deref();
        of_mode.or(self.effort.as_deref())
    }

    /// Whether it changes what the agent may do.
    pub fn sets_a_policy(&self) -> bool {
        self.approval_policy.is_some()
            || self.sandbox_policy.is_some()
            || self.permissions.is_some()
    }

    /// The text of its input.
    pub fn text(&self) -> String {
        text_of(&self.input)
    }
}

pub(super) fn text_of(parts: &[UserInput]) -> String {
    let texts: Vec<_> = parts
        .iter()
        .filter_map(|part| part.text.as_deref())
        .collect();
    texts.join("\n")
}
