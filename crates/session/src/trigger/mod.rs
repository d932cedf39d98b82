//! Triggers: schedules and webhooks that start jobs. The types here are a stored format, and hold secrets.

mod wire;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::wire::{
    Added, NewTrigger, Output, OutputMode, Rotated, SessionMode, ShownCron, ShownExecution,
    ShownOutput, ShownTrigger, ShownWebhook, Slack, TriggerChange, WebhookWish,
};
use crate::{Limit, NewJob, SessionId, Time};

/// A trigger, apart from what it starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trigger {
    pub trigger_id: Uuid,
    pub name: String,
    pub cause: Cause,
    pub status: TriggerStatus,
    /// Why it has paused itself.
    pub pause_reason: Option<String>,
    pub slack_url: Option<String>,
    pub daily_cost: Limit,
    pub daily_runs: Limit,
    /// The name of the token that added it.
    pub by: String,
    /// The state folder whose nodes can start its jobs. With none, any node can.
    pub home: Option<String>,
    pub agent_kind: String,
    pub created_at: Time,
    pub updated_at: Time,
    pub counts: TriggerCounts,
}

/// What a trigger has done so far.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TriggerCounts {
    pub executions: u64,
    pub failures_in_a_row: u32,
    /// Signed deliveries that did not meet its conditions.
    pub passed_over: u64,
    /// The number of a minute, and the deliveries that were taken in it.
    pub of_the_minute: (u64, u32),
    /// The number of a day in UTC, and the executions that began on it.
    pub of_the_day: (u64, u32),
    /// Its last execution met a daily limit.
    pub was_held_back: bool,
    /// Why its last result did not reach Slack.
    pub slack_failure: Option<String>,
}

/// What makes a trigger fire.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Cron {
        schedule: Schedule,
        /// Its next firing.
        due: Time,
        /// When that was worked out.
        planned_at: Time,
    },
    Webhook(Webhook),
}

/// Five fields of cron, in a time zone.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub cron_expr: String,
    pub timezone: String,
}

/// Which deliveries a trigger takes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Webhook {
    pub provider: WebhookProvider,
    pub secret: String,
    /// The secret before the last rotation, and when it stops working.
    pub previous: Option<(String, Time)>,
    /// Each dotted path of the body's JSON must have its value.
    pub when: BTreeMap<String, String>,
}

/// Whose way of signing a webhook has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WebhookProvider {
    Github,
    Gitlab,
    #[default]
    Custom,
}

/// Whether a trigger fires.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TriggerStatus {
    Active,
    Paused,
    /// Only its history is left.
    Deleted,
}

/// The two kinds of [`Cause`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TriggerKind {
    Cron,
    Webhook,
}

/// What a trigger starts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// Jobs, as `task` asks for them.
    Jobs(Box<NewJob>),
    /// A job in a new session from this YAML.
    Manifest { prompt: String, manifest: String },
    /// A turn of a session that exists.
    Session {
        prompt: String,
        session_id: SessionId,
    },
}

/// One firing of a trigger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub execution_id: Uuid,
    pub trigger_id: Uuid,
    /// From 1, within its trigger.
    pub number: u64,
    pub status: ExecutionStatus,
    pub fired_by: FiredBy,
    /// The first firing of a schedule that it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_for: Option<Time>,
    /// How many firings it makes up for, which were not on time.
    pub missed: u32,
    /// Those that it has started. There are none until all have been.
    pub sessions: Vec<StartedSession>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Nothing is to be done for it while this session is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<SessionId>,
    pub is_cancelled: bool,
    /// How its job ended, as a list of sessions has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_reason: Option<String>,
    pub created_at: Time,
    pub updated_at: Time,
}

/// A session of an execution.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartedSession {
    pub session_id: SessionId,
    pub name: String,
}

/// How far an execution has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExecutionStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// What began an execution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FiredBy {
    Schedule,
    Webhook,
    Hand,
}

/// On a turn that a trigger began: which trigger that was, and what its turns may cost in a day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggerMark {
    pub trigger_id: Uuid,
    pub name: String,
    pub daily_cost: Limit,
}

impl Trigger {
    /// It stands in a prompt for the body of a delivery.
    pub const PAYLOAD: &str = "{{payload}}";

    pub fn kind(&self) -> TriggerKind {
        match self.cause {
            Cause::Cron { .. } => TriggerKind::Cron,
            Cause::Webhook(_) => TriggerKind::Webhook,
        }
    }

    /// The mark for its turns.
    pub fn mark(&self) -> TriggerMark {
        TriggerMark {
            trigger_id: self.trigger_id,
            name: self.name.clone(),
            daily_cost: self.daily_cost,
        }
    }
}

impl Target {
    /// The prompt that all its jobs get.
    pub fn prompt_mut(&mut self) -> &mut String {
        match self {
            Self::Jobs(job) => &mut job.prompt,
            Self::Manifest { prompt, .. } | Self::Session { prompt, .. } => prompt,
        }
    }

    /// Whether a delivery's body reaches the model.
    pub fn has_payload(&self) -> bool {
        let has_it = |prompt: &String| prompt.contains(Trigger::PAYLOAD);
        match self {
            Self::Jobs(job) => {
                has_it(&job.prompt) || job.tasks.iter().any(|task| has_it(&task.prompt))
            }
            Self::Manifest { prompt, .. } | Self::Session { prompt, .. } => has_it(prompt),
        }
    }
}

impl Execution {
    /// Whether it has yet to end.
    pub fn is_open(&self) -> bool {
        matches!(
            self.status,
            ExecutionStatus::Pending | ExecutionStatus::Running
        )
    }

    /// How it stands, for a person to read.
    pub fn in_words(&self) -> String {
        let words = match (self.status, &self.failure_reason, &self.result) {
            (ExecutionStatus::Pending, ..) => "pending".to_owned(),
            (ExecutionStatus::Running, _, result) => result.clone().unwrap_or("running".to_owned()),
            _ if self.is_cancelled => "cancelled".to_owned(),
            (_, Some(reason), _) => format!("failed: {reason}"),
            (_, None, result) => result.clone().unwrap_or("done".to_owned()),
        };
        match self.missed {
            0 => words,
            1 => format!("{words} (makes up for a missed firing)"),
            missed => format!("{words} (makes up for {missed} missed firings)"),
        }
    }
}
