//! The agents that a host can run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use crossdex_session::{Agent, SessionId};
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

    /// Puts the agent's command, or one that is run in its session, in the agent's sandbox if it has one.
    /// `others` are the workspaces of all sessions. The command must have all its variables set.
    fn confine(&self, command: Command, _workspace: &Path, _others: &[PathBuf]) -> Result<Command, String> {
        Ok(command)
    }
}

#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    /// `None` if the agent is only asked for its models.
    pub session: Option<SessionId>,
    pub workspace: &'a Path,
    /// The agent is to ask before it acts, if it can be told to.
    pub must_ask: bool,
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
}

pub(crate) struct Known {
    pub spec: AgentSpec,
    description: Mutex<Option<(Instant, Agent)>>,
}

impl Known {
    pub fn new(spec: AgentSpec) -> Arc<Self> {
        Arc::new(Self { spec, description: Mutex::default() })
    }

    /// Only the agent knows its models, so it is started for a moment to ask.
    pub async fn describe(&self, workspace: &Path) -> Agent {
        let mut cached = self.description.lock().await;
        if let Some((_, agent)) =
            cached.as_ref().filter(|(asked, agent)| asked.elapsed() < DESCRIPTION_LASTS && agent.problem.is_none())
        {
            return agent.clone();
        }
        let asked = async {
            let command = self.spec.launcher.command(Purpose { session: None, workspace, must_ask: false }).await?;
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
        let agent = Agent {
            name: self.spec.name.clone(),
            has_policies: self.spec.protocol == Protocol::Codex,
            takes_any_model: self.spec.takes_any_model,
            ..agent
        };
        cached.insert((Instant::now(), agent)).1.clone()
    }
}
