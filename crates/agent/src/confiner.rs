//! How a host has an agent, and the commands of its sessions, put in their seal.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use crossdex_seal::{Confined, Support};
use crossdex_session::{Confinement, SessionRecord, Variables};
use tokio::process::Command;

/// Confines the programs of one agent's sessions. It knows the machine and the config, which this crate does not.
#[async_trait]
pub trait Confiner: Send + Sync {
    /// Those of these variables that a command of the session gets. No secret of the host's is among them.
    fn variables_of_a_command(&self, session: &SessionRecord, variables: Variables) -> Variables;

    /// What is to hold for the session, by the config as it is now.
    fn confinement(&self, purpose: Purpose<'_>) -> Confinement;

    /// Finds out whether this machine can make the session's seal.
    async fn try_seal(&self, session: &SessionRecord) -> Result<Support, NoSeal>;

    /// Refuses a folder that no seal can be given.
    fn check_folder(&self, workspace: &Path) -> Result<(), String>;

    /// Confines a command as the session's record says. `others` are the workspaces of all sessions.
    /// The command must have all its variables set.
    async fn confine(
        &self,
        command: Command,
        purpose: Purpose<'_>,
        role: Role,
        others: &[PathBuf],
    ) -> Result<Confined, String>;

    /// Notes that the session uses the home of its seal.
    fn keep_home(&self, session: &SessionRecord) -> Result<(), String>;

    /// Notes that it no longer does, and deletes that home after its last session. Blocks.
    fn leave_home(&self, session: &SessionRecord) -> Result<(), String>;
}

/// Why a seal cannot be made, and what the config says to that.
pub enum NoSeal {
    /// The session needs a seal, unless its user lifts it.
    Refused(String),
    /// The agent runs only in a seal.
    Insisted(String),
    /// A job may run without one.
    Tolerated(String),
}

/// What a confined program is to its session.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It alone gets the gateway and the agent's own files.
    Agent,
    Command,
    /// A command on the user's terminal.
    Terminal,
}

/// What an agent is being started for.
#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    /// `None` if the agent is only asked what a new session could have.
    pub session: Option<&'a SessionRecord>,
    pub workspace: &'a Path,
    /// The variables of the local command that last drove the session.
    pub lent: Option<&'a Variables>,
}

impl<'a> Purpose<'a> {
    /// The purpose of working for this session.
    pub fn of(session: &'a SessionRecord, lent: Option<&'a Variables>) -> Self {
        Self {
            session: Some(session),
            workspace: &session.workspace,
            lent,
        }
    }

    /// The session's model, if that is known.
    pub fn model(&self) -> Option<&'a str> {
        self.session?.settings.model.as_deref()
    }
}
