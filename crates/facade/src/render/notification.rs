//! The notifications that the facade writes itself.

use crossdex_session::{Goal, GoalStatus, PlanStep, SessionId, Tokens, rpc};
use serde::Serialize;

use super::items::RebuiltItem;
use super::thread::{ShownTurn, ThreadSettings, ThreadStatus};

/// What happened in one thread.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(crate) enum Notification<'a> {
    Archived {},
    Unarchived {},
    Deleted {},
    Reverted {},
    Renamed {
        thread_name: Option<&'a str>,
    },
    StatusChanged {
        status: ThreadStatus,
    },
    SettingsUpdated {
        thread_settings: Box<ThreadSettings>,
    },
    UsageUpdated {
        turn_id: &'a str,
        token_usage: ShownUsage,
    },
    TurnStarted {
        turn: ShownTurn,
    },
    TurnCompleted {
        turn: ShownTurn,
    },
    PlanUpdated {
        turn_id: Option<&'a str>,
        explanation: Option<&'a str>,
        plan: &'a [PlanStep],
    },
    ItemStarted {
        turn_id: &'a str,
        item: RebuiltItem,
        started_at_ms: u64,
    },
    ItemCompleted {
        turn_id: &'a str,
        item: RebuiltItem,
        completed_at_ms: u64,
    },
    MessageDelta(Addition<'a>),
    OutputDelta(Addition<'a>),
    ReasoningDelta {
        #[serde(flatten)]
        addition: Addition<'a>,
        summary_index: u64,
    },
    RequestResolved {
        request_id: &'a str,
    },
    GoalUpdated {
        turn_id: Option<&'a str>,
        goal: ShownGoal,
    },
    GoalCleared {},
    QueueChanged {},
    Warning {
        message: &'a str,
    },
}

/// A goal in Codex's shape.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShownGoal {
    thread_id: SessionId,
    objective: String,
    status: GoalStatus,
    token_budget: Option<u64>,
    tokens_used: u64,
    time_used_seconds: u64,
    created_at: u64,
    updated_at: u64,
}

impl ShownGoal {
    /// This session's goal.
    pub fn of(session: SessionId, goal: &Goal) -> Self {
        Self {
            thread_id: session,
            objective: goal.objective.clone(),
            status: goal.status,
            token_budget: goal.token_budget,
            tokens_used: goal.tokens_used,
            time_used_seconds: goal.seconds_used,
            created_at: goal.created_at.seconds(),
            updated_at: goal.updated_at.seconds(),
        }
    }
}

/// More of an item's text or output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Addition<'a> {
    pub turn_id: &'a str,
    pub item_id: &'a str,
    pub delta: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShownUsage {
    pub total: ShownTokens,
    pub last: ShownTokens,
    pub model_context_window: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShownTokens {
    total_tokens: u64,
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
    reasoning_output_tokens: u64,
}

impl From<Tokens> for ShownTokens {
    fn from(tokens: Tokens) -> Self {
        Self {
            total_tokens: tokens.input_tokens.saturating_add(tokens.output_tokens),
            input_tokens: tokens.input_tokens,
            cached_input_tokens: tokens.cached_input_tokens,
            output_tokens: tokens.output_tokens,
            reasoning_output_tokens: tokens.reasoning_tokens,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Addressed<'a, Id> {
    #[serde(flatten)]
    notification: Notification<'a>,
    thread_id: Id,
}

impl Notification<'_> {
    /// Writes it as a frame about this thread.
    pub fn frame(self, thread_id: impl Serialize) -> String {
        let method = self.method();
        rpc::notification(
            method,
            &Addressed {
                notification: self,
                thread_id,
            },
        )
    }

    fn method(&self) -> &'static str {
        match self {
            Self::Archived {} => "thread/archived",
            Self::Unarchived {} => "thread/unarchived",
            Self::Deleted {} => "thread/deleted",
            Self::Reverted {} => "thread/reverted",
            Self::Renamed { .. } => "thread/name/updated",
            Self::StatusChanged { .. } => "thread/status/changed",
            Self::SettingsUpdated { .. } => "thread/settings/updated",
            Self::UsageUpdated { .. } => "thread/tokenUsage/updated",
            Self::TurnStarted { .. } => "turn/started",
            Self::TurnCompleted { .. } => "turn/completed",
            Self::PlanUpdated { .. } => "turn/plan/updated",
            Self::ItemStarted { .. } => "item/started",
            Self::ItemCompleted { .. } => "item/completed",
            Self::MessageDelta(_) => "item/agentMessage/delta",
            Self::OutputDelta(_) => "item/commandExecution/outputDelta",
            Self::ReasoningDelta { .. } => "item/reasoning/summaryTextDelta",
            Self::RequestResolved { .. } => "serverRequest/resolved",
            Self::GoalUpdated { .. } => "thread/goal/updated",
            Self::GoalCleared {} => "thread/goal/cleared",
            Self::QueueChanged {} => "thread/queue/changed",
            Self::Warning { .. } => "warning",
        }
    }
}

pub(crate) fn warning(session: SessionId, message: &str) -> String {
    Notification::Warning { message }.frame(session)
}

/// A message that belongs to no turn. The TUI shows it at once, and keeps warnings out of sight.
pub(crate) fn aside(session: SessionId, text: &str) -> Vec<String> {
    let id = uuid::Uuid::new_v4().to_string();
    let now = crossdex_session::Time::now().0;
    let steps = [
        ("item/started", "startedAtMs", ""),
        ("item/completed", "completedAtMs", text),
    ];
    let frame = |(method, time, text): (&str, &str, &str)| {
        let item = serde_json::json!({ "type": "agentMessage", "id": id, "text": text });
        rpc::notification(
            method,
            &serde_json::json!({ "threadId": session, "turnId": id, "item": item, time: now }),
        )
    };
    steps.map(frame).into()
}
