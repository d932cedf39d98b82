//! The request for jobs: each of its tasks, for each of its entrants.

use serde::{Deserialize, Serialize};

use super::Reviewer;
use crate::{NewSession, Session, SessionId, ShellVariables, TriggerMark};

/// The request for a job, for several that race, or for a backlog of either.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewJob {
    /// With `tasks`, it stands before each.
    pub prompt: String,
    /// As data URLs.
    pub images: Vec<String>,
    /// With more than one, each job gets a worktree.
    pub tasks: Vec<Task>,
    /// With more than one it is a race, and each gets a worktree.
    pub entrants: Vec<NewSession>,
    /// The session's name. A task's label is added to it, and in a race each entrant's number.
    pub name: Option<String>,
    /// The same for a title.
    pub title: Option<String>,
    /// A shell command that judges the work. With none it is the project's, and a blank one means none.
    pub check: Option<String>,
    /// How often a setback goes back to the agent. With none it is as the project has it, or never.
    pub retries: Option<u32>,
    pub review: Option<Reviewer>,
    pub merge: bool,
    /// It waits for these, and starts from their work.
    pub after: Vec<SessionId>,
    /// With one, a repeat of the request starts nothing new. It is the race's id too.
    pub id: Option<uuid::Uuid>,
    /// Those of a local command.
    pub variables: Option<ShellVariables>,
    /// The client will follow the turns. It then gets no warning that a turn gives itself.
    pub is_followed: bool,
    /// The name of the sender's token.
    #[serde(skip)]
    pub by: Option<String>,
    /// The trigger that starts it.
    #[serde(skip)]
    pub trigger: Option<Box<TriggerMark>>,
}

/// One task of a backlog.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// Its jobs are named for it.
    pub label: String,
    pub prompt: String,
}

/// What became of one of the request's jobs at its start.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Entrant {
    /// It is at work, or queued.
    Started { session: Box<Session> },
    /// Nothing of it is left.
    Refused { name: Option<String>, error: String },
}
