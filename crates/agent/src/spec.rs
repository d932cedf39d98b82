//! What a host is told about an agent: its name, its protocol, and how to launch it.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use crossdex_session::Model;
use crossdex_session::{Destination, Session, ThreadFile, Variables};
use serde::Deserialize;
use tokio::process::Command;

/// Makes the command that starts an agent. It knows the machine, the config and the gateway, which
/// this crate does not.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// A command that speaks the agent's protocol on stdio, or the reason why there is none.
    async fn command(&self, purpose: Purpose<'_>) -> Result<Command, String>;

    /// Where the session's conversation goes, or why it can go nowhere just now. `picked` is a
    /// model that its user has just chosen. Without one the answer is where it went before. `None`
    /// if the launcher has no say in it.
    async fn aim(
        &self,
        _session: &Session,
        _lent: Option<&Variables>,
        _picked: Option<&str>,
    ) -> Result<Option<Aim>, String> {
        Ok(None)
    }

    /// Those that an agent other than Codex can be put on.
    async fn gateway_models(&self) -> Vec<Model> {
        Vec::new()
    }

    /// Why the agent cannot be started at all, if that is known beforehand.
    fn check_installed(&self) -> Result<(), String> {
        Ok(())
    }

    /// Takes the host's secrets and the providers' keys out of variables that a client has lent.
    fn withhold_keys(&self, _variables: &mut Variables) {}

    /// Whether a model that is not listed may work too.
    fn takes_any_model(&self) -> bool {
        false
    }

    /// Puts the files of an imported thread where the agent will find them.
    fn keep_thread(&self, _files: &[ThreadFile], _session: &Session) -> Result<(), String> {
        Err("only Codex can import a thread".to_owned())
    }

    fn has_sandbox(&self) -> bool {
        false
    }

    /// Puts the agent's command, or one that is run in its session, in the agent's sandbox if it
    /// has one.
    /// `others` are the workspaces of all sessions. The command must have all its variables set.
    fn confine(
        &self,
        command: Command,
        _session: Option<&Session>,
        _workspace: &Path,
        _others: &[PathBuf],
    ) -> Result<Command, String> {
        Ok(command)
    }
}

/// What an agent is being started for.
#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    /// `None` if the agent is only asked what a new session could have.
    pub session: Option<&'a Session>,
    pub workspace: &'a Path,
    /// The variables of the local command that last drove the session.
    pub lent: Option<&'a Variables>,
}

/// Where a session's next run goes.
pub struct Aim {
    /// What the agent must call the model, if the launcher decides that.
    pub model: Option<String>,
    pub destination: Destination,
    /// Whether the gateway can count what it costs.
    pub has_price: bool,
    /// In tokens.
    pub window: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[serde(alias = "Codex", alias = "CODEX")]
    Codex,
    #[serde(alias = "Acp", alias = "ACP")]
    Acp,
}

/// One agent that a host offers.
pub struct AgentSpec {
    pub name: String,
    pub aliases: Vec<String>,
    pub protocol: Protocol,
    pub launcher: Box<dyn Launcher>,

    /// What to do when the agent wants a login.
    pub login: Option<String>,
    /// Which of an ACP agent's ways to sign in to use.
    pub auth_method: Option<String>,
    /// The `_meta` that makes an ACP agent's session ask before it acts, whatever its own settings
    /// allow.
    pub asking_meta: Option<serde_json::Value>,
}
