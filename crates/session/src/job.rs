//! A job: one prompt for one new session, or for several that race.

use serde::{Deserialize, Serialize};

use crate::{NewSession, Session, ShellVariables};

/// The request for a job.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewJob {
    pub prompt: String,
    /// With more than one it is a race, and each gets a worktree.
    pub entrants: Vec<NewSession>,
    /// The session's name. In a race each entrant's number is added.
    pub name: Option<String>,
    /// The same for a title.
    pub title: Option<String>,
    /// A shell command that the host runs in each workspace once its turn is done.
    pub check: Option<String>,
    /// The race's id, if the client chooses it. With the entrants' ids, it makes a repeat start nothing new.
    pub id: Option<uuid::Uuid>,
    /// For a host that takes variables from its clients.
    pub variables: Option<ShellVariables>,
    /// The client will follow the turns. It then gets no warning that a turn gives itself.
    pub is_followed: bool,
    /// The name of the sender's token.
    #[serde(skip)]
    pub by: Option<String>,
}

/// What became of one of a job's sessions at its start.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Entrant {
    Started {
        /// As it was before its turn began.
        session: Box<Session>,
        run_id: String,
    },
    /// Nothing of it is left.
    Refused { name: Option<String>, error: String },
}
