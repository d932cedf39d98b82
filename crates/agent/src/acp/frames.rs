//! What an ACP agent sends, as far as we read it. The log keeps each frame whole.
//!
//! The protocol's own schema crate is too strict for real agents. It refuses an update of an unknown
//! kind and a call with no title, and it lacks the older way of naming models.

use crossdex_session::lenient::{member, read};
use crossdex_session::lenient_structs;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::tool_call::{ContentBlock, PlanEntry, ToolCall};

pub(super) enum AgentNotification {
    Update(Box<SessionUpdate>),
    /// The agent no longer wants an answer to the request of this id.
    CancelRequest(Value),
    Unknown,
}

pub(super) enum AgentRequest {
    Permission(Box<PermissionRequest>),
    Form(FormRequest),
    Unknown,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub(super) enum SessionUpdate {
    AgentMessageChunk(Chunk),
    AgentThoughtChunk(Chunk),
    ToolCall(ToolCall),
    ToolCallUpdate(ToolCall),
    Plan(AgentPlan),
    #[serde(rename = "config_option_update", alias = "current_mode_update")]
    Settings(SettingsReport),
    UsageUpdate(WindowUse),
    SessionInfoUpdate(Announcement),
    AvailableCommandsUpdate(SlashCommands),
    Notice(Announcement),
    CompactionUpdate(Announcement),
    /// Parts of the conversation that the log has from elsewhere.
    #[serde(rename = "user_message_chunk", alias = "compaction_summary_chunk")]
    Echo,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StopReason {
    EndTurn,
    Cancelled,
    MaxTokens,
    MaxTurnRequests,
    Refusal,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OptionKind {
    AllowOnce,
    AllowAlways,
    RejectOnce,
    /// Never chosen.
    #[default]
    Other,
}

lenient_structs! {
    struct NotificationParams {
        update: SessionUpdate,
        request_id: Value,
    }

    /// A piece of a message or of reasoning.
    pub(super) struct Chunk {
        content: ContentBlock,
        message_id: Value,
        #[serde(rename = "_meta")]
        meta: PromptResult,
    }

    pub(super) struct AgentPlan {
        entries: Option<Vec<PlanEntry>>,
    }

    /// In tokens.
    pub(super) struct WindowUse {
        size: Option<u64>,
        used: u64,
        #[serde(rename = "_meta")]
        meta: Value,
    }

    /// A title, a notice, or news of a compaction.
    pub(super) struct Announcement {
        title: Option<String>,
        description: Option<String>,
        status: String,
        summary: Option<IgnoredAny>,
    }

    pub(super) struct SlashCommands {
        available_commands: Vec<SlashCommand>,
    }

    pub(super) struct SlashCommand {
        name: String,
    }

    pub(super) struct PromptResult {
        stop_reason: StopReason,
        usage: Option<TokenCounts>,
    }

    pub(super) struct TokenCounts {
        input_tokens: u64,
        cached_read_tokens: u64,
        output_tokens: u64,
        thought_tokens: u64,
        total_tokens: u64,
    }

    pub(super) struct PermissionRequest {
        tool_call: ToolCall,
        /// Stored with the approval as they came. Each is a [`PermissionOption`].
        options: Value,
    }

    pub(super) struct PermissionOption {
        option_id: Value,
        kind: OptionKind,
        name: Option<String>,
    }

    pub(super) struct FormRequest {
        message: Option<String>,
        requested_schema: FormSchema,
    }

    pub(super) struct FormSchema {
        /// Stored with the approval as they came. Each is a JSON schema.
        properties: Map<String, Value>,
    }

    /// The result of `initialize`.
    pub(super) struct Hello {
        protocol_version: Value,
        agent_capabilities: Abilities,
        auth_methods: Vec<AuthMethod>,
    }

    pub(super) struct Abilities {
        load_session: bool,
        session_capabilities: SessionAbilities,
        prompt_capabilities: PromptAbilities,
        mcp_capabilities: McpAbilities,
    }

    pub(super) struct McpAbilities {
        http: bool,
    }

    pub(super) struct SessionAbilities {
        fork: Option<Map<String, Value>>,
        resume: Option<Map<String, Value>>,
    }

    pub(super) struct PromptAbilities {
        image: bool,
    }

    pub(super) struct AuthMethod {
        id: Option<String>,
        name: String,
        r#type: String,
        #[serde(rename = "_meta")]
        meta: AuthMeta,
        /// For the type `env_var`.
        vars: Vec<AuthVariable>,
        var_name: Option<String>,
    }

    pub(super) struct AuthVariable {
        name: String,
        optional: bool,
    }

    pub(super) struct AuthMeta {
        r#type: String,
        #[serde(rename = "terminal-auth")]
        terminal_auth: Option<Map<String, Value>>,
    }

    /// What can be chosen, from the result of opening a session or from any later report.
    pub(super) struct SettingsReport {
        session_id: Option<String>,
        config_options: Option<Vec<ConfigOption>>,
        current_mode_id: Option<String>,
        models: OlderSelector,
        modes: OlderSelector,
    }

    pub(super) struct ConfigOption {
        id: Option<String>,
        category: String,
        current_value: Option<String>,
        options: Vec<Alternative>,
    }

    /// Models or modes, from before there were config options.
    pub(super) struct OlderSelector {
        #[serde(rename = "currentModelId", alias = "currentModeId")]
        current: Option<String>,
        #[serde(rename = "availableModels", alias = "availableModes")]
        available: Vec<Alternative>,
    }

    /// A value to choose, or a group of them.
    pub(super) struct Alternative {
        /// Config options, models and modes each have their own name for it.
        value: Option<String>,
        model_id: Option<String>,
        id: Option<String>,
        name: Option<String>,
        description: String,
        options: Option<Vec<Alternative>>,
    }
}

impl AgentNotification {
    /// Reads a message of this method.
    pub fn read(method: &str, params: &Value) -> Self {
        let params: NotificationParams = read(params);
        match method {
            "session/update" => Self::Update(Box::new(params.update)),
            "$/cancel_request" => Self::CancelRequest(params.request_id),
            _ => Self::Unknown,
        }
    }
}

impl AgentRequest {
    /// Reads a message of this method.
    pub fn read(method: &str, params: &Value) -> Self {
        match method {
            "session/request_permission" => Self::Permission(read(params)),
            "elicitation/create" => Self::Form(read(params)),
            _ => Self::Unknown,
        }
    }
}

impl SessionUpdate {
    /// Whether an agent repeats it when it loads a session.
    pub fn is_part_of_history(&self) -> bool {
        matches!(
            self,
            Self::AgentMessageChunk(_)
                | Self::AgentThoughtChunk(_)
                | Self::ToolCall(_)
                | Self::ToolCallUpdate(_)
                | Self::Plan(_)
                | Self::CompactionUpdate(_)
                | Self::Echo
        )
    }
}

impl AuthMethod {
    /// The variables that must be set for it. There are none unless it signs in by variables.
    pub fn needed_variables(&self) -> Vec<&str> {
        let needed = self.vars.iter().filter(|variable| !variable.optional);
        needed
            .map(|variable| &*variable.name)
            .chain(self.var_name.as_deref())
            .collect()
    }

    /// Whether a person must sign in on a terminal.
    pub fn needs_a_terminal(&self) -> bool {
        self.r#type == "terminal"
            || self.meta.r#type == "terminal"
            || self.meta.terminal_auth.is_some()
    }
}
