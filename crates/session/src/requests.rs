//! What clients send and get. These types are the host API's bodies too.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Asked, Fold, Frame, HostRule, Instructions, Limits, NewWorktree, Outcome, Permission, Session,
    SessionId, Settings, TriggerMark, Turn,
};

/// The request for a new session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewSession {
    /// If there is a session with this id already, that one is given back and none is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    pub name: Option<String>,
    pub agent: Option<String>,
    /// A folder on the host.
    pub workspace: Option<PathBuf>,
    pub settings: Settings,
    #[serde(skip_serializing_if = "Instructions::is_empty")]
    pub instructions: Instructions,
    pub tentative: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ephemeral: bool,
    pub fork: Option<Fork>,
    /// Takes from this session whatever is not given here, and none of its history.
    pub like: Option<SessionId>,
    /// `settings.model` is a model of the gateway, and none of the agent's own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub on_gateway: bool,
    #[serde(skip_serializing_if = "Limits::is_empty")]
    pub limits: Limits,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<NewWorktree>,
    /// It may write its workspace unasked, unless `settings` name a sandbox.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_edit: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission: Option<Permission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub race_id: Option<uuid::Uuid>,
    /// Nobody will watch it, so it is sealed and has limits. Every session of a job is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_left_alone: bool,
    /// It is sealed, and may reach these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_hosts: Option<Vec<HostRule>>,
}

impl NewSession {
    /// What it asks that the agent may do.
    pub fn access(&self) -> Asked {
        Asked {
            is_left_alone: self.is_left_alone,
            hosts: self.allow_hosts.clone(),
            permission: self.permission,
            may_edit: self.may_edit,
            policies: self.settings.policies(),
        }
    }
}

/// A thread of Codex's that is to become a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Import {
    #[serde(default)]
    pub session: NewSession,
    pub thread_id: uuid::Uuid,
    /// Its own, and those of the threads that it was forked from.
    pub files: Vec<ThreadFile>,
}

/// One of the files that Codex keeps a thread in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadFile {
    pub name: String,
    pub text: String,
}

/// The session to copy, and the first of its runs to leave out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fork {
    pub session_id: SessionId,
    pub before_run_id: Option<String>,
    /// In place of that: the checkpoint whose files and conversation it gets, in a folder of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_id: Option<String>,
}

/// Which sessions to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub page_size: Option<usize>,
    pub page_token: Option<String>,
    pub status: Option<String>,
    /// Exact, in any letter case.
    pub name: Option<String>,
    pub id_start: Option<String>,
    /// Part of the name, title or preview.
    pub search: Option<String>,
    /// All of these begin words of one message, or of the name and title. The newest sessions come first.
    pub words: Option<String>,
    pub race_id: Option<uuid::Uuid>,
    pub parent_session_id: Option<SessionId>,
    pub config_id: Option<uuid::Uuid>,
    pub archived: Option<bool>,
    pub group: Option<crate::Group>,
    /// Part of the name of its project's folder.
    pub folder: Option<String>,
    /// Only sessions that have had a run.
    pub used: Option<bool>,
}

/// One page of a list of sessions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Page {
    pub sessions: Vec<Session>,
    /// Empty on the last page.
    pub next_page_token: String,
}

/// A change to a session's title, limits or place in the archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Update {
    pub title: Option<String>,
    pub archived: Option<bool>,
    /// Those that are set replace the session's.
    #[serde(skip_serializing_if = "Limits::is_empty")]
    pub limits: Limits,
    /// Refuse a title that cannot be the session's name too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub renames: bool,
}

/// A part of a history: the last so many turns or items, or with `from` the first. The bounds are positions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Excerpt {
    pub turns: Option<u64>,
    pub items: Option<u64>,
    pub from: Option<u64>,
    pub before: Option<u64>,
    pub run_id: Option<String>,
}

impl Excerpt {
    /// The excerpt with every turn, and no items.
    pub fn turns_alone() -> Self {
        Self {
            items: Some(0),
            ..Self::default()
        }
    }

    /// The excerpt that shows what is open: the last turn, without its items.
    pub fn tip() -> Self {
        Self {
            turns: Some(1),
            items: Some(0),
            ..Self::default()
        }
    }
}

/// A session at one point of its log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub session: Session,
    /// With their finished items.
    pub turns: Vec<Turn>,
    /// Of the whole history.
    pub turn_count: u64,
    pub open: Fold,
    /// Where to read on from.
    pub cursor: String,
}

/// How to read a log.
#[derive(Clone, Debug)]
pub struct Read {
    pub start: Start,
    /// Wait for new events at the end of the log.
    pub follow: bool,
    pub with_frames: bool,
    /// Where many follow one session, a run of deltas may come as one, without a frame.
    pub may_join: bool,
}

/// Where in a log to begin.
#[derive(Clone, Debug)]
pub enum Start {
    Beginning,
    After(String),
    /// The run under way, or else the end of the log.
    OpenRun,
}

/// A user's message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    pub text: String,
    /// As data URLs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// A template for the turn, in the agent's protocol.
    #[serde(rename = "source_raw", skip_serializing_if = "Option::is_none")]
    pub frame: Option<Frame>,
    /// Input with a key that was seen before starts nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A shell command that the host runs as a check once the run is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The name of the sender's token. The host fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// It is refused while a run is under way, and never joins one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_its_own_turn: bool,
    /// The trigger that sends it. The host fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Box<TriggerMark>>,
}

/// What a cancel found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Cancelled {
    Acked { run_id: String },
    NoTurn,
}

/// A user's answer to an approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    #[serde(with = "OutcomeName")]
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The native response, which must say the same as `outcome`.
    #[serde(rename = "source_raw", skip_serializing_if = "Option::is_none")]
    pub frame: Option<Frame>,
    /// Answers to a form. They may be secret, and are never stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Value>,
    /// The name of the sender's token. The host fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            reason: None,
            frame: None,
            content: None,
            by: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Outcome")]
enum OutcomeName {
    #[serde(rename = "HITL_OUTCOME_APPROVE")]
    Approve,
    #[serde(rename = "HITL_OUTCOME_REJECT")]
    Reject,
    #[serde(rename = "HITL_OUTCOME_DEFER")]
    Defer,
}
