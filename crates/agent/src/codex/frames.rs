//! What Codex sends to its adapter, as far as we read it. The log keeps each frame whole.

use crossdex_session::codex::{CodexItem, CollaborationMode, Complaint, Reference};
use crossdex_session::lenient::{member, read};
use crossdex_session::{Model, Settings, Version, lenient_structs};
use serde_json::Value;

/// A notification that the adapter acts on.
pub(super) enum CodexNotification {
    ThreadStarted(StartedThread),
    ThreadClosed,
    SettingsUpdated(Box<ReportedSettings>),
    TurnStarted,
    TurnCompleted(CodexTurn),
    ItemStarted(ItemHead),
    ItemCompleted(ItemHead),
    TokenUsage(TokenUsage),
    /// How much of the plan is used.
    RateLimits(Value),
    /// A warning, or an error after which Codex tries again.
    Warning(Complaint),
    Retrying(Complaint),
    /// Codex no longer wants an answer to the request of this id.
    RequestResolved(Value),
    Other,
}

lenient_structs! {
    struct NotificationParams {
        thread: StartedThread,
        thread_settings: Box<ReportedSettings>,
        turn: CodexTurn,
        item: ItemHead,
        token_usage: TokenUsage,
        error: Complaint,
        will_retry: bool,
        request_id: Value,
        rate_limits: Value,
    }

    pub(super) struct StartedThread {
        ephemeral: bool,
        parent_thread_id: Option<String>,
    }

    pub(super) struct ItemHead {
        id: String,
        r#type: String,
    }

    pub(super) struct CodexTurn {
        id: Option<String>,
        status: String,
        error: Complaint,
        items: Vec<CodexItem>,
    }

    pub(super) struct TokenUsage {
        /// Only compared with the one before.
        total: Value,
        last: TokenBreakdown,
        model_context_window: Option<u64>,
    }

    pub(super) struct TokenBreakdown {
        input_tokens: u64,
        cached_input_tokens: u64,
        output_tokens: u64,
        reasoning_output_tokens: u64,
    }

    /// The result of opening a thread, or an update. They spell the effort and the sandbox
    /// differently.
    pub(super) struct ReportedSettings {
        thread: Reference,
        model: Option<String>,
        model_provider: Option<String>,
        effort: Option<String>,
        reasoning_effort: Option<String>,
        approval_policy: Option<Value>,
        approvals_reviewer: Option<String>,
        sandbox_policy: Option<Value>,
        sandbox: Option<Value>,
        active_permission_profile: Reference,
        collaboration_mode: CollaborationMode,
    }

    /// The result of `initialize`.
    pub(super) struct ServerInfo {
        user_agent: String,
    }

    /// One page of any list.
    pub(super) struct ListPage {
        data: Vec<Value>,
        next_cursor: Option<String>,
    }

    /// The result of `command/exec`.
    pub(super) struct CommandEnd {
        exit_code: Option<i64>,
        stdout: String,
        stderr: String,
    }

    pub(super) struct BackgroundTerminal {
        item_id: String,
        process_id: Value,
    }

    struct ModelList {
        data: Vec<CodexModel>,
    }

    struct CodexModel {
        model: String,
        display_name: String,
        description: String,
        supported_reasoning_efforts: Vec<EffortOption>,
        default_reasoning_effort: Option<String>,
        input_modalities: Option<Vec<String>>,
        is_default: bool,
        hidden: bool,
    }

    struct EffortOption {
        reasoning_effort: String,
    }
}

impl CodexNotification {
    /// Reads a notification of this method.
    pub fn read(method: &str, raw: &Value) -> Self {
        let params = || read::<NotificationParams>(raw);
        match method {
            "thread/started" => Self::ThreadStarted(params().thread),
            "thread/closed" => Self::ThreadClosed,
            "thread/settings/updated" => Self::SettingsUpdated(params().thread_settings),
            "turn/started" => Self::TurnStarted,
            "turn/completed" => Self::TurnCompleted(params().turn),
            "item/started" => Self::ItemStarted(params().item),
            "item/completed" => Self::ItemCompleted(params().item),
            "thread/tokenUsage/updated" => Self::TokenUsage(params().token_usage),
            "account/rateLimits/updated" => Self::RateLimits(params().rate_limits),
            "warning" => Self::Warning(read(raw)),
            "error" if params().will_retry => Self::Retrying(params().error),
            "serverRequest/resolved" => Self::RequestResolved(params().request_id),
            _ => Self::Other,
        }
    }
}

impl CodexTurn {
    /// The first words of the message that began it.
    pub fn prompt(&self) -> Option<&str> {
        self.items.first()?.content.first()?.text.as_deref()
    }
}

impl ServerInfo {
    /// Codex's version, from its user agent.
    pub fn version(&self) -> Option<Version> {
        Version::parse(self.user_agent.split_once('/')?.1)
    }
}

impl From<ReportedSettings> for Settings {
    fn from(reported: ReportedSettings) -> Self {
        Self {
            model: reported.model,
            model_provider: reported.model_provider,
            effort: reported.effort.or(reported.reasoning_effort),
            approval_policy: reported.approval_policy,
            approvals_reviewer: reported.approvals_reviewer,
            sandbox: reported.sandbox_policy.or(reported.sandbox),
            permission_profile: reported.active_permission_profile.id,
            mode: reported
                .collaboration_mode
                .mode
                .filter(|mode| mode != "default"),
        }
    }
}

/// From the result of `model/list`.
pub(super) fn models(listing: &Value) -> Vec<Model> {
    let ModelList { data } = read(listing);
    data.into_iter().map(Model::from).collect()
}

impl From<CodexModel> for Model {
    fn from(model: CodexModel) -> Self {
        let efforts = model.supported_reasoning_efforts.into_iter();
        let has_images = |kinds: Vec<String>| kinds.iter().any(|kind| kind == "image");
        Self {
            id: model.model,
            name: model.display_name,
            description: model.description,
            efforts: efforts.map(|option| option.reasoning_effort).collect(),
            default_effort: model.default_reasoning_effort,
            takes_images: model.input_modalities.is_none_or(has_images),
            is_default: model.is_default,
            is_hidden: model.hidden,
        }
    }
}
