//! Events: a canonical kind and payload, plus the exact native frame that they came from.
//!
//! `Body` is a stored format, and the payloads that DigitalOcean defines keep its names.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Frame, Goal, SessionId, Settings, Time, rpc};

/// Among the fields of a log event.
pub(crate) const RETRYING: &str = "retrying";
pub(crate) const CUT_SHORT: &str = "cut_short";
/// Its value is when the provider is back, or null.
pub(crate) const OUTAGE: &str = "outage";
/// Its value is a job's new state.
const STATE: &str = "state";
/// The message is a part of what a check or a reviewer has said.
const OUTPUT: &str = "output";
/// Its value is the session's goal as it is now, or null.
const GOAL: &str = "goal";
const QUEUE: &str = "queue";
/// The files have gone back to a checkpoint, and no turn with them.
const CHECK_FAILS: &str = "check_fails";
const CHECK_BEGINS: &str = "check_begins";
const FILES_ROLLED_BACK: &str = "files_rolled_back";

/// One entry of a session's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// Also the cursor after this event.
    pub event_id: String,
    pub session_id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    pub seq: u64,
    pub timestamp: Time,
    #[serde(flatten)]
    pub body: Body,
    #[serde(flatten)]
    pub source: Source,
}

/// Where an event came from, in the agent's own terms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    #[serde(rename = "source_event_type", skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(rename = "source_raw", skip_serializing_if = "Option::is_none")]
    pub frame: Option<Frame>,
    /// The agent's own id for the session.
    #[serde(rename = "source_session_id", skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The agent's own id for the run.
    #[serde(rename = "source_run_id", skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
}

impl Source {
    /// The frame with exactly the noted ids swapped for ours, so that a sub-agent keeps its own
    /// thread.
    pub fn frame_with_ids(&self, session: SessionId, run: Option<&str>) -> Option<String> {
        let mut spelled = uuid::Uuid::encode_buffer();
        let session = &*session.hyphenated().encode_lower(&mut spelled);
        let swaps = [
            self.thread.as_deref().zip(Some(session)),
            self.turn.as_deref().zip(run),
        ];
        let swap = |frame: Cow<'_, str>, (from, to)| rpc::swap_id(&frame, from, to).into();
        Some(
            swaps
                .into_iter()
                .flatten()
                .fold(Cow::from(&*self.frame.as_ref()?.0), swap)
                .into_owned(),
        )
    }
}

/// What happened, in terms that are the same for every agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data")]
pub enum Body {
    #[serde(rename = "run.started")]
    RunStarted {
        #[serde(rename = "agent", default)]
        prompt: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        input_key: Option<String>,
    },
    /// Input that joined a run under way. It shows as a user message once the agent takes it up.
    #[serde(rename = "run.input_added")]
    InputAdded {
        text: String,
        input_key: Option<String>,
    },
    #[serde(rename = "run.user_message")]
    UserMessage {
        item_id: String,
        text: String,
        images: Vec<String>,
        client_id: Option<String>,
    },
    #[serde(rename = "run.text_started")]
    TextStarted { item_id: String, is_reasoning: bool },
    #[serde(rename = "run.token_delta")]
    TokenDelta {
        item_id: String,
        is_reasoning: bool,
        text: String,
    },
    #[serde(rename = "run.text_completed")]
    TextCompleted {
        item_id: String,
        is_reasoning: bool,
        text: String,
    },
    #[serde(rename = "run.tool_call_started")]
    ToolStarted {
        tool_call_id: String,
        name: String,
        input: Value,
    },
    #[serde(rename = "run.tool_call_output")]
    ToolOutput { tool_call_id: String, text: String },
    /// A command goes on after its run, which is about to end. Its own end comes later.
    #[serde(rename = "run.tool_call_outlives")]
    ToolOutlives { tool_call_id: String },
    #[serde(rename = "run.tool_call_completed")]
    ToolCompleted {
        tool_call_id: String,
        name: String,
        input: Value,
        ok: bool,
        declined: bool,
        duration_ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_code: Option<i64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        summary: Option<String>,
    },
    #[serde(rename = "run.plan_updated")]
    PlanUpdated {
        explanation: Option<String>,
        steps: Vec<PlanStep>,
    },
    /// Something from the host that the user must see.
    #[serde(rename = "run.notice")]
    Notice { text: String },
    #[serde(rename = "run.human_input_requested")]
    ApprovalRequested { hitl_id: String, payload: Approval },
    #[serde(rename = "run.human_input_received")]
    ApprovalResolved {
        hitl_id: String,
        outcome: Outcome,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// The name of the token that answered.
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// An increment, not a total.
    #[serde(rename = "run.usage_recorded")]
    UsageRecorded {
        step_id: String,
        model_id: String,
        usage: Tokens,
        context_window: Option<u64>,
    },
    #[serde(rename = "run.completed")]
    RunCompleted {
        interrupted: bool,
        total_tokens_in: u64,
        total_tokens_out: u64,
    },
    #[serde(rename = "run.failed")]
    RunFailed { code: u8, message: String },
    #[serde(rename = "run.log")]
    Log {
        level: Level,
        message: String,
        fields: Map<String, Value>,
    },
    #[serde(rename = "run.paused")]
    Paused { reason: String },
    #[serde(rename = "run.resumed")]
    Resumed {},
    #[serde(rename = "session.updated")]
    Updated {
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        settings: Option<Settings>,
    },
    /// Everything before this event was copied from the parent's log.
    #[serde(rename = "session.forked")]
    Forked { parent_session_id: SessionId },
    /// This run and all later ones leave the history, as the agent has forgotten them.
    #[serde(rename = "session.rolled_back")]
    RolledBack { before_run_id: String },
}

impl Body {
    /// A line of the session's log.
    pub fn log(level: Level, message: impl Into<String>) -> Self {
        Self::Log {
            level,
            message: message.into(),
            fields: Map::new(),
        }
    }

    /// A request to the model has failed, and the run goes on.
    pub fn retrying(level: Level, message: String) -> Self {
        Self::Log {
            level,
            message,
            fields: Map::from_iter([(RETRYING.to_owned(), true.into())]),
        }
    }

    /// The agent has stopped before it was done, for this reason.
    pub fn cut_short(reason: &str) -> Self {
        Self::marked(Level::DEBUG, reason.to_owned(), CUT_SHORT, true.into())
    }

    /// The run is about to fail for an outage or a plan's limit, by its agent's word.
    pub fn outage(reason: &str, until: Option<Time>) -> Self {
        Self::marked(Level::DEBUG, reason.to_owned(), OUTAGE, json!(until))
    }

    /// A job has a new state, with this name. One that needs its user is a warning.
    pub(crate) fn new_state(name: &str, words: String, is_a_warning: bool) -> Self {
        let level = if is_a_warning {
            Level::WARNING
        } else {
            Level::INFO
        };
        Self::marked(level, words, STATE, name.into())
    }

    pub fn output(text: String) -> Self {
        Self::marked(Level::INFO, text, OUTPUT, true.into())
    }

    pub(crate) fn new_goal(goal: Option<&Goal>) -> Self {
        Self::marked(
            Level::DEBUG,
            "the goal has changed".to_owned(),
            GOAL,
            json!(goal),
        )
    }

    /// The session's queue of input has changed.
    pub fn new_queue() -> Self {
        Self::marked(
            Level::DEBUG,
            "the queue has changed".to_owned(),
            QUEUE,
            true.into(),
        )
    }

    /// The files have gone back to a checkpoint, and the conversation has lost no turn.
    pub fn files_rolled_back() -> Self {
        let words = "The files were rolled back to a checkpoint.".to_owned();
        Self::marked(Level::INFO, words, FILES_ROLLED_BACK, true.into())
    }

    /// The session's goal or its lack of one, if it tells of a change in that.
    pub fn goal(&self) -> Option<Option<Goal>> {
        let Self::Log { fields, .. } = self else {
            return None;
        };
        Deserialize::deserialize(fields.get(GOAL)?).ok()
    }

    /// Whether it tells of a change in the queue of input.
    pub fn is_a_new_queue(&self) -> bool {
        self.message_marked(QUEUE).is_some()
    }

    /// Whether it tells that turns or files have gone back.
    pub fn is_a_rollback(&self) -> bool {
        matches!(self, Self::RolledBack { .. }) || self.message_marked(FILES_ROLLED_BACK).is_some()
    }

    fn marked(level: Level, message: String, mark: &str, value: Value) -> Self {
        let fields = Map::from_iter([(mark.to_owned(), value)]);
        Self::Log {
            level,
            message,
            fields,
        }
    }

    /// The words for a job's new state, if it tells of one.
    pub fn state_in_words(&self) -> Option<&str> {
        self.message_marked(STATE)
    }

    /// The same, unless the job has ended with that state.
    pub fn passing_state(&self) -> Option<&str> {
        use crate::State::*;
        let Self::Log { fields, .. } = self else {
            return None;
        };
        let name = fields.get(STATE)?;
        let goes_on = [Queued, Waiting, Checking, Reviewing, Merging]
            .iter()
            .any(|state| name == state.name());
        self.state_in_words().filter(|_| goes_on)
    }

    /// The first line of a check's output, which has its command.
    pub fn start_of_check(command: &str) -> Self {
        Self::marked(
            Level::INFO,
            format!("$ {command}"),
            OUTPUT,
            CHECK_BEGINS.into(),
        )
    }

    /// The last line of the output of a check that has failed.
    pub fn end_of_failed_check(code: i64) -> Self {
        Self::marked(
            Level::INFO,
            format!("The check ended with code {code}."),
            OUTPUT,
            CHECK_FAILS.into(),
        )
    }

    /// Whether it is such a last line.
    pub fn is_end_of_failed_check(&self) -> bool {
        matches!(self, Self::Log { fields, .. } if fields.get(OUTPUT).is_some_and(|mark| mark == CHECK_FAILS))
    }

    /// Whether it is such a first line.
    pub fn is_start_of_check(&self) -> bool {
        matches!(self, Self::Log { fields, .. } if fields.get(OUTPUT).is_some_and(|mark| mark == CHECK_BEGINS))
    }

    /// What a check or a reviewer has said, if it is that.
    pub fn output_text(&self) -> Option<&str> {
        self.message_marked(OUTPUT)
    }

    fn message_marked(&self, mark: &str) -> Option<&str> {
        match self {
            Self::Log {
                message, fields, ..
            } if fields.contains_key(mark) => Some(message),
            _ => None,
        }
    }

    /// The host fills in the totals.
    pub fn run_completed(interrupted: bool) -> Self {
        Self::RunCompleted {
            interrupted,
            total_tokens_in: 0,
            total_tokens_out: 0,
        }
    }

    /// Whether it is the last event of a run.
    pub fn ends_run(&self) -> bool {
        matches!(self, Self::RunCompleted { .. } | Self::RunFailed { .. })
    }
}

pub mod failure_code {
    pub const MODEL: u8 = 1;
    pub const AGENT_LOST: u8 = 4;
    pub const LIMIT: u8 = 6;
}

/// How grave a line of the log is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Level(u8);

impl Level {
    pub const DEBUG: Self = Self(1);
    pub const INFO: Self = Self(2);
    pub const WARNING: Self = Self(3);
}

/// Counts of a model's tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
}

impl Tokens {
    /// Adds more to each count.
    pub fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_input_tokens = self
            .cached_input_tokens
            .saturating_add(more.cached_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(more.reasoning_tokens);
    }
}

/// One step of an agent's plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    pub step: String,
    /// `pending`, `inProgress` or `completed`.
    pub status: String,
}

/// What an agent asks its user for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub kind: ApprovalKind,
    /// Under the names that Codex gives them: `itemId`, `command`, `cwd`, `reason`, `questions` and
    /// so on.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

/// What an agent asks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalKind {
    CommandExecution,
    FileChange,
    Permissions,
    Question,
    McpElicitation,
    /// The call of a tool that a client has given the agent. The answer is its result.
    ToolCall,
    /// Only its native frame says what it asks.
    #[serde(other)]
    Other,
}

impl ApprovalKind {
    const METHODS: [(Self, &str); 6] = [
        (
            Self::CommandExecution,
            "item/commandExecution/requestApproval",
        ),
        (Self::FileChange, "item/fileChange/requestApproval"),
        (Self::Permissions, "item/permissions/requestApproval"),
        (Self::Question, "item/tool/requestUserInput"),
        (Self::McpElicitation, "mcpServer/elicitation/request"),
        (Self::ToolCall, "item/tool/call"),
    ];

    /// The kind of a request of Codex's.
    pub fn of_codex_method(method: &str) -> Self {
        Self::METHODS
            .iter()
            .find(|(_, known)| *known == method)
            .map_or(Self::Other, |(kind, _)| *kind)
    }

    /// The method by which Codex would ask this.
    pub fn codex_method(self) -> Option<&'static str> {
        Self::METHODS
            .iter()
            .find(|(kind, _)| *kind == self)
            .map(|(_, method)| *method)
    }
}

/// A number inside events, and a name in requests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "u8", into = "u8")]
pub enum Outcome {
    Approve = 1,
    Reject = 2,
    /// Neither: it was skipped, withdrawn or cut short.
    Defer = 3,
}

impl From<u8> for Outcome {
    fn from(number: u8) -> Self {
        [Self::Approve, Self::Reject]
            .into_iter()
            .find(|outcome| *outcome as u8 == number)
            .unwrap_or(Self::Defer)
    }
}

impl From<Outcome> for u8 {
    fn from(outcome: Outcome) -> Self {
        outcome as Self
    }
}
