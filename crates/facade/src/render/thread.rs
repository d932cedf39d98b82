//! A session as a thread, with its settings and turns.

use crossdex_session::codex::{CollaborationMode, ModeSettings};
use crossdex_session::{Activity, Session, SessionId, Settings, State, Turn, TurnStatus};
use serde::Serialize;
use serde_json::{Value, json};

/// The resume picker lists threads of this source.
pub(crate) const SOURCE: &str = "cli";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShownThread {
    id: SessionId,
    session_id: SessionId,
    forked_from_id: Option<SessionId>,
    project_id: (),
    name: Option<String>,
    preview: String,
    ephemeral: bool,
    model_provider: String,
    created_at: u64,
    updated_at: u64,
    recency_at: u64,
    status: ThreadStatus,
    cwd: String,
    cli_version: String,
    source: &'static str,
    thread_source: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    history_mode: Option<&'static str>,
    pub turns: Vec<ShownTurn>,
}

impl ShownThread {
    /// A session as a thread with no turns.
    pub fn of(session: &Session) -> Self {
        let version = session.agent_version.map(|version| version.to_string());
        Self {
            id: session.session_id,
            session_id: session.session_id,
            forked_from_id: session.origin.parent(),
            project_id: (),
            name: session.title.clone(),
            preview: session.preview.clone(),
            ephemeral: session.ephemeral,
            history_mode: None,
            model_provider: provider(&session.settings),
            created_at: session.created_at.seconds(),
            updated_at: session.recency().seconds(),
            recency_at: session.recency().seconds(),
            status: ThreadStatus::of(session),
            cwd: folder(session),
            cli_version: version.unwrap_or_default(),
            source: SOURCE,
            thread_source: "user",
            turns: Vec::new(),
        }
    }

    /// The same for the TUI's lists, which group threads by folder: a job stands under its project.
    pub fn under_its_project(session: &Session) -> Self {
        Self {
            cwd: session.project().to_string_lossy().into_owned(),
            ..Self::of(session)
        }
    }
}

#[derive(PartialEq, Serialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub(crate) enum ThreadStatus {
    Idle,
    SystemError,
    Active {
        active_flags: &'static [&'static str],
    },
}

impl ThreadStatus {
    /// The session's state in Codex's words.
    pub fn of(session: &Session) -> Self {
        let is_broken = matches!(session.state(), State::Failed | State::Damaged);
        match session.activity {
            Activity::Idle if is_broken => Self::SystemError,
            Activity::Idle => Self::Idle,
            Activity::Running => Self::Active { active_flags: &[] },
            Activity::WaitingForApproval => Self::Active {
                active_flags: &["waitingOnApproval"],
            },
        }
    }
}

/// The result of starting, resuming or forking.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenedThread {
    #[serde(flatten)]
    shared: SharedSettings,
    sandbox: Value,
    reasoning_effort: Option<String>,
    runtime_workspace_roots: [String; 1],
    thread: ShownThread,
    #[serde(skip_serializing_if = "Option::is_none")]
    turns_backwards_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items_backwards_cursor: Option<String>,
}

impl OpenedThread {
    /// A thread whose turns the client reads backwards from this cursor.
    pub fn in_pages(session: &Session, cursor: Option<String>) -> Self {
        let thread = ShownThread {
            history_mode: Some("paginated"),
            ..ShownThread::of(session)
        };
        Self {
            thread,
            turns_backwards_cursor: cursor.clone(),
            items_backwards_cursor: cursor,
            ..Self::of(session, Vec::new())
        }
    }

    /// The session as a thread with these turns.
    pub fn of(session: &Session, turns: Vec<ShownTurn>) -> Self {
        Self {
            shared: SharedSettings::of(session),
            sandbox: sandbox(&session.settings),
            reasoning_effort: session.settings.effort.clone(),
            runtime_workspace_roots: [folder(session)],
            turns_backwards_cursor: None,
            items_backwards_cursor: None,
            thread: ShownThread {
                turns,
                ..ShownThread::of(session)
            },
        }
    }
}

/// The settings in a notification, which has its own names for the sandbox and the effort.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ThreadSettings {
    #[serde(flatten)]
    shared: SharedSettings,
    sandbox_policy: Value,
    effort: Option<String>,
    collaboration_mode: CollaborationMode,
}

impl ThreadSettings {
    /// The session in this shape.
    pub fn of(session: &Session) -> Self {
        let settings = &session.settings;
        let shared = SharedSettings::of(session);
        Self {
            sandbox_policy: sandbox(settings),
            effort: settings.effort.clone(),
            collaboration_mode: CollaborationMode {
                mode: Some(settings.mode.as_deref().unwrap_or("default").to_owned()),
                settings: ModeSettings {
                    model: Some(shared.model.clone()),
                    reasoning_effort: settings.effort.clone(),
                },
            },
            shared,
        }
    }
}

/// The settings that results and notifications name alike.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SharedSettings {
    model: String,
    model_provider: String,
    cwd: String,
    approval_policy: Value,
    approvals_reviewer: String,
    active_permission_profile: Option<PermissionProfile>,
}

#[derive(Serialize)]
struct PermissionProfile {
    id: String,
}

impl SharedSettings {
    fn of(session: &Session) -> Self {
        let settings = session.settings.clone();
        // The newer TUI does not know "on-failure".
        let approval_policy = settings
            .approval_policy
            .filter(|policy| policy != "on-failure");
        Self {
            model: settings.model.unwrap_or(Settings::UNKNOWN_MODEL.to_owned()),
            model_provider: provider(&session.settings),
            cwd: folder(session),
            approval_policy: approval_policy.unwrap_or("on-request".into()),
            approvals_reviewer: settings.approvals_reviewer.unwrap_or("user".to_owned()),
            active_permission_profile: settings
                .permission_profile
                .map(|id| PermissionProfile { id }),
        }
    }
}

fn provider(settings: &Settings) -> String {
    settings
        .model_provider
        .as_deref()
        .unwrap_or("crossdex")
        .to_owned()
}

fn sandbox(settings: &Settings) -> Value {
    settings
        .sandbox
        .clone()
        .unwrap_or(json!({ "type": "readOnly" }))
}

fn folder(session: &Session) -> String {
    session.workspace.to_string_lossy().into_owned()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShownTurn {
    pub id: String,
    items_view: &'static str,
    /// Raw, since a native item keeps the members that we do not know.
    pub items: Vec<Value>,
    status: &'static str,
    error: Option<ErrorMessage>,
    started_at: u64,
    completed_at: Option<u64>,
    duration_ms: Option<u64>,
}

#[derive(Serialize)]
pub(super) struct ErrorMessage {
    pub message: String,
}

impl ShownTurn {
    /// A turn, with no items.
    pub fn without_items(turn: &Turn) -> Self {
        Self::of(turn, Vec::new())
    }

    /// A turn with these items.
    pub fn of(turn: &Turn, items: Vec<Value>) -> Self {
        Self {
            id: turn.id.clone(),
            items_view: if items.is_empty() {
                "notLoaded"
            } else {
                "full"
            },
            items,
            status: match turn.status {
                TurnStatus::Running => "inProgress",
                TurnStatus::Completed => "completed",
                TurnStatus::Interrupted => "interrupted",
                TurnStatus::Failed => "failed",
            },
            error: turn.error.clone().map(|message| ErrorMessage { message }),
            started_at: turn.started_at.seconds(),
            completed_at: turn.ended_at.map(|ended| ended.seconds()),
            duration_ms: turn
                .ended_at
                .map(|ended| ended.0.saturating_sub(turn.started_at.0)),
        }
    }
}
