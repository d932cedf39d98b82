//! The agents that a host can run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use crossdex_session::{Agent, Destination, Session, Variables};
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::peer::PATIENCE;
use crate::process::Process;
use crate::{acp, codex};

const DESCRIPTION_LASTS: Duration = Duration::from_secs(300);

#[async_trait]
pub trait Launcher: Send + Sync {
    /// A command that speaks the agent's protocol on stdio, or the reason why there is none.
    async fn command(&self, purpose: Purpose<'_>) -> Result<Command, String>;

    /// Where the session's conversation goes, or why it can go nowhere just now. `picked` is a model that its user has
    /// just chosen. Without one the answer is where it went before. `None` if the launcher has no say in it.
    async fn aim(
        &self,
        _session: &Session,
        _lent: Option<&Variables>,
        _picked: Option<&str>,
    ) -> Result<Option<Aim>, String> {
        Ok(None)
    }

    /// Why the agent cannot be started at all, if that is known beforehand.
    fn check_installed(&self) -> Result<(), String> {
        Ok(())
    }

    /// Takes the host's secrets and the providers' keys out of variables that a client has lent.
    fn withhold_keys(&self, _variables: &mut Variables) {}

    fn has_sandbox(&self) -> bool {
        false
    }

    /// Puts the agent's command, or one that is run in its session, in the agent's sandbox if it has one.
    /// `others` are the workspaces of all sessions. The command must have all its variables set.
    fn confine(&self, command: Command, _workspace: &Path, _others: &[PathBuf]) -> Result<Command, String> {
        Ok(command)
    }
}

#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    /// `None` if the agent is only asked what a new session could have.
    pub session: Option<&'a Session>,
    pub workspace: &'a Path,
    /// The variables of the local command that last drove the session.
    pub lent: Option<&'a Variables>,
}

pub struct Aim {
    /// What the agent must call the model, if the launcher decides that.
    pub model: Option<String>,
    pub destination: Destination,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[serde(alias = "Codex", alias = "CODEX")]
    Codex,
    #[serde(alias = "Acp", alias = "ACP")]
    Acp,
}

pub struct AgentSpec {
    pub name: String,
    pub aliases: Vec<String>,
    pub protocol: Protocol,
    pub launcher: Box<dyn Launcher>,
    /// Whether a model that is not listed may work too.
    pub takes_any_model: bool,
    /// What to do when the agent wants a login.
    pub login: Option<String>,
    /// Which of an ACP agent's ways to sign in to use.
    pub auth_method: Option<String>,
    /// The `_meta` that makes an ACP agent's session ask before it acts, whatever its own settings allow.
    pub asking_meta: Option<serde_json::Value>,
}

pub(crate) struct Known {
    pub spec: AgentSpec,
    description: Mutex<Option<(Instant, Agent)>>,
}

impl Known {
    pub fn new(spec: AgentSpec) -> Arc<Self> {
        Arc::new(Self { spec, description: Mutex::default() })
    }

    /// An old answer is given at once, while a new one is fetched: the TUI does not wait long for it.
    pub async fn describe(self: &Arc<Self>, workspace: &Path) -> Agent {
        let mut cached = self.description.lock().await;
        let Some((asked, agent)) = cached.as_mut().filter(|(_, agent)| agent.problem.is_none()) else {
            return cached.insert((Instant::now(), self.ask(workspace, None).await)).1.clone();
        };
        if asked.elapsed() > DESCRIPTION_LASTS {
            *asked = Instant::now();
            let (known, workspace) = (self.clone(), workspace.to_owned());
            tokio::spawn(async move {
                let agent = known.ask(&workspace, None).await;
                *known.description.lock().await = Some((Instant::now(), agent));
            });
        }
        agent.clone()
    }

    pub async fn forget_description(&self) {
        *self.description.lock().await = None;
    }

    /// Only the agent knows its models, so it is started for a moment to ask.
    pub async fn ask(&self, workspace: &Path, session: Option<&Session>) -> Agent {
        let asked = async {
            let command = self.spec.launcher.command(Purpose { session, workspace, lent: None }).await?;
            let mut process = Process::spawn(self.spec.launcher.confine(command, workspace, &[])?, workspace)?;
            match self.spec.protocol {
                Protocol::Codex => codex::describe(&mut process).await,
                Protocol::Acp => acp::describe(&mut process, &self.spec, workspace).await,
            }
        };
        let answer = tokio::time::timeout(PATIENCE, asked)
            .await
            .unwrap_or_else(|_| Err("the agent did not list its models".to_owned()));
        let agent = answer.unwrap_or_else(|problem| Agent { problem: Some(problem), ..Agent::default() });
        Agent {
            name: self.spec.name.clone(),
            has_policies: self.spec.protocol == Protocol::Codex,
            takes_any_model: self.spec.takes_any_model || session.is_some_and(Session::is_on_own_login),
            ..agent
        }
    }
}
