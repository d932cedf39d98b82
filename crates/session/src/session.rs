//! A session's record, and the agents that can run one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Body, Event, Fold, Time, Tokens};

/// Codex demands that a thread id be a UUID.
pub type SessionId = uuid::Uuid;

const LONGEST_PREVIEW: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    pub session_id: SessionId,
    /// Unique, and made up if none was given.
    pub name: String,
    /// What a person called it, in free text.
    pub title: Option<String>,
    pub agent: String,
    pub agent_kind: String,
    /// The newest version that has written to the log.
    pub agent_version: Option<Version>,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_reason: Option<String>,
    pub activity: Activity,
    pub workspace: PathBuf,
    /// The node that last ran its agent, if hosts share the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub created_at: Time,
    pub last_event_at: Time,
    /// When a run last began or ended. Looking at a session does not make it recent.
    pub last_run_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session_id: Option<SessionId>,
    /// The start of the first prompt.
    pub preview: String,
    pub settings: Settings,
    pub usage: Usage,
    pub archived: bool,
    /// Opened by a TUI that may never use it, and so not listed before its first run.
    pub tentative: bool,
    /// The host's own applies if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout_seconds: Option<u64>,
    /// From a manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission: Option<Permission>,
}

/// What becomes of an agent's requests for approval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Status {
    #[default]
    #[serde(rename = "SESSION_STATUS_READY")]
    Ready,
    #[serde(rename = "SESSION_STATUS_PAUSED")]
    Paused,
    /// One that only DigitalOcean has.
    #[serde(other, rename = "SESSION_STATUS_UNSPECIFIED")]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    #[default]
    Idle,
    Running,
    WaitingForApproval,
}

/// Policies are in Codex's terms. What is unset is left to the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub effort: Option<String>,
    pub approval_policy: Option<Value>,
    pub approvals_reviewer: Option<String>,
    pub sandbox: Option<Value>,
    pub permission_profile: Option<String>,
    /// `plan`, if not the default.
    pub mode: Option<String>,
}

impl Settings {
    /// Stands for a model that the agent has not named.
    pub const UNKNOWN_MODEL: &str = "default";
    const SANDBOXES: [(&str, &str); 3] =
        [("read-only", "readOnly"), ("workspace-write", "workspaceWrite"), ("danger-full-access", "dangerFullAccess")];

    /// The policy for a mode such as `read-only`.
    pub fn sandbox_named(mode: &str) -> Option<Value> {
        Self::SANDBOXES.iter().find(|(name, _)| *name == mode).map(|(_, kind)| serde_json::json!({ "type": kind }))
    }

    pub fn sandbox_mode(&self) -> Option<&'static str> {
        let policy = self.sandbox.as_ref()?;
        Self::SANDBOXES.iter().find(|(_, kind)| policy["type"] == *kind).map(|(name, _)| *name)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub total: Tokens,
    pub last: Tokens,
    pub context_window: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub [u32; 3]);

impl Version {
    /// From the start of text such as `0.177.3-alpha (Linux)`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(|letter: char| !letter.is_ascii_digit()).map(|number| number.parse().ok());
        Some(Self([numbers.next()??, numbers.next()??, numbers.next()??]))
    }
}

impl Session {
    pub const CODEX_KIND: &str = "AGENT_KIND_CODEX_CLI";
    /// No client takes the frames of this kind for its own.
    pub const CUSTOM_KIND: &str = "AGENT_KIND_CUSTOM";

    pub fn is_codex(&self) -> bool {
        self.agent_kind == Self::CODEX_KIND
    }

    /// `fold` has taken the event in already.
    pub fn apply(&mut self, event: &Event, fold: &Fold) {
        self.last_event_at = event.timestamp;
        self.activity = fold.activity();
        match &event.body {
            Body::RunStarted { prompt, .. } => {
                (self.tentative, self.last_run_at) = (false, Some(event.timestamp));
                if self.preview.is_empty() {
                    self.preview = prompt.chars().take(LONGEST_PREVIEW).collect();
                }
            }
            Body::RunCompleted { .. } | Body::RunFailed { .. } => self.last_run_at = Some(event.timestamp),
            Body::UsageRecorded { usage, context_window, .. } => {
                self.usage.total.add(*usage);
                (self.usage.last, self.usage.context_window) = (*usage, *context_window);
            }
            Body::Paused { reason } => (self.status, self.pause_reason) = (Status::Paused, Some(reason.clone())),
            Body::Resumed {} => (self.status, self.pause_reason) = (Status::Ready, None),
            Body::Updated { title, settings } => {
                self.title = title.clone().or(self.title.take());
                if let Some(settings) = settings {
                    self.settings = settings.clone();
                }
            }
            _ => {}
        }
    }

    pub fn recency(&self) -> Time {
        self.last_run_at.unwrap_or_default().max(self.created_at)
    }
}

/// Enough to boot a TUI before there is a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub name: String,
    pub models: Vec<Model>,
    /// Whether a model that is not listed may work too.
    pub takes_any_model: bool,
    /// Whether it takes Codex's sandbox and approval policies.
    pub has_policies: bool,
    pub has_plan_mode: bool,
    /// Why it cannot be started.
    pub problem: Option<String>,
}

impl Agent {
    pub fn has_model(&self, id: &str) -> bool {
        self.takes_any_model || self.models.iter().any(|model| model.id == id)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    pub id: String,
    pub name: String,
    pub description: String,
    pub efforts: Vec<String>,
    pub default_effort: Option<String>,
    pub takes_images: bool,
    pub is_default: bool,
    pub is_hidden: bool,
}
