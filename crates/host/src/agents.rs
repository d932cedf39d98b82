//! The agents that a host can run.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use crossdex_session::Agent;
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::codex;

const DESCRIPTION_LASTS: Duration = Duration::from_secs(300);

#[async_trait]
pub trait Launcher: Send + Sync {
    /// A command that speaks the agent's protocol on stdio, or the reason why there is none.
    async fn command(&self) -> Result<Command, String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[serde(alias = "Codex", alias = "CODEX")]
    Codex,
}

pub struct AgentSpec {
    pub name: String,
    pub protocol: Protocol,
    pub launcher: Box<dyn Launcher>,
    pub takes_any_model: bool,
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
        let (models, problem) = match codex::list_models(&*self.spec.launcher, workspace).await {
            Ok(models) => (models, None),
            Err(problem) => (Vec::new(), Some(problem)),
        };
        let (name, takes_any_model) = (self.spec.name.clone(), self.spec.takes_any_model);
        let agent =
            Agent { name, workspace: workspace.to_owned(), models, takes_any_model, has_plan_mode: true, problem };
        cached.insert((Instant::now(), agent)).1.clone()
    }
}
