//! Triggers as clients send and get them, in DigitalOcean's shapes with additions of our own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Execution, Schedule, TriggerKind, TriggerStatus, WebhookProvider};
use crate::{Limit, NewJob, SessionId, Time};

/// The request for a trigger.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewTrigger {
    pub name: String,
    pub kind: TriggerKind,
    pub cron: Option<Schedule>,
    pub webhook: Option<WebhookWish>,
    pub session_mode: Option<SessionMode>,
    pub prompt_template: Option<String>,
    pub session_template: Option<String>,
    pub bound_session_id: Option<SessionId>,
    /// In place of those two: all that `task` takes.
    pub job: Option<Box<NewJob>>,
    pub output: Option<Output>,
    pub daily_cost: Option<Limit>,
    pub daily_runs: Option<Limit>,
}

/// A change to a trigger. What it leaves out stays.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TriggerChange {
    pub name: Option<String>,
    pub status: Option<TriggerStatus>,
    pub kind: Option<TriggerKind>,
    pub cron: Option<Schedule>,
    pub webhook: Option<WebhookWish>,
    pub session_mode: Option<SessionMode>,
    pub prompt_template: Option<String>,
    pub session_template: Option<String>,
    pub bound_session_id: Option<SessionId>,
    pub output: Option<Output>,
    pub daily_cost: Option<Limit>,
    pub daily_runs: Option<Limit>,
}

/// What a request says of a webhook.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebhookWish {
    pub provider: Option<WebhookProvider>,
    pub when: Option<BTreeMap<String, String>>,
}

/// Whether each firing gets sessions of its own.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionMode {
    Fresh,
    Reuse,
}

/// Where results go, beside the host's own webhook.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub mode: OutputMode,
    pub email: Option<String>,
    pub slack: Option<Slack>,
}

/// The kinds of [`Output`].
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OutputMode {
    None,
    Email,
    Slack,
}

/// One of Slack's incoming webhooks.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    pub webhook_url: String,
}

/// A trigger without its secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShownTrigger {
    pub trigger_id: Uuid,
    pub name: String,
    pub kind: TriggerKind,
    pub status: TriggerStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_reason: Option<String>,
    pub agent_kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<ShownCron>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<ShownWebhook>,
    pub session_mode: SessionMode,
    pub prompt_template: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_template: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound_session_id: Option<SessionId>,
    /// Without its images and its variables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Box<NewJob>>,
    pub output: ShownOutput,
    pub daily_cost: Limit,
    pub daily_runs: Limit,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_execution: Option<Execution>,
    pub created_at: Time,
    pub updated_at: Time,
}

/// A schedule, with its next firings unless it is paused.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShownCron {
    pub cron_expr: String,
    pub timezone: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_run_at: Option<Time>,
    /// As the clocks of its zone show them.
    pub next_runs: Vec<String>,
}

/// A webhook, with the address for its sender.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShownWebhook {
    pub provider: WebhookProvider,
    pub webhook_url: String,
    /// How many signed deliveries did not meet `when`.
    pub passed_over: u64,
    pub when: BTreeMap<String, String>,
}

/// An [`Output`] without its address.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShownOutput {
    pub mode: OutputMode,
    pub email_configured: bool,
    pub slack_configured: bool,
    /// Why the last result did not reach Slack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slack_failure: Option<String>,
}

/// The reply to a new trigger.
#[derive(Serialize, Deserialize)]
pub struct Added {
    pub trigger: ShownTrigger,
    /// It is never shown again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_secret: Option<String>,
    pub warnings: Vec<String>,
}

/// The reply to a rotation.
#[derive(Serialize, Deserialize)]
pub struct Rotated {
    pub webhook_secret: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_secret_expires_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_secret_revoked: Option<bool>,
}

/// An execution as clients get it. A list leaves its texts out.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShownExecution {
    #[serde(flatten)]
    pub execution: Execution,
    /// The first of its sessions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_truncated: Option<bool>,
}

impl From<Execution> for ShownExecution {
    fn from(execution: Execution) -> Self {
        Self {
            session_id: execution.sessions.first().map(|first| first.session_id),
            execution,
            payload: None,
            output_text: None,
            output_truncated: None,
        }
    }
}
