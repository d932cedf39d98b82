//! The agents that a host offers, and what each has said of its models.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdex_session::{Abilities, Agent, AgentTraits, Error, SessionRecord, Tip};
use tokio::sync::{Mutex, watch};

use crate::adapter::Adapter;
use crate::assignment::Assignment;
use crate::confiner::{Purpose, Role};
use crate::peer::PATIENCE;
use crate::process::Process;
use crate::spec::{AgentSpec, Protocol};
use crate::{acp, codex};

const DESCRIPTION_LASTS: Duration = Duration::from_secs(300);

/// All of a host's agents. The first is the default. Clones share the list.
#[derive(Clone)]
pub struct Roster(watch::Sender<Vec<Arc<KnownAgent>>>);

impl Roster {
    /// A roster of these agents, in their order.
    pub fn new(specs: Vec<AgentSpec>) -> Self {
        let roster = Self(watch::Sender::default());
        roster.replace(specs);
        roster
    }

    /// Has these agents from now on. Those that are running go on as they were started.
    pub fn replace(&self, specs: Vec<AgentSpec>) {
        self.0
            .send_replace(specs.into_iter().map(KnownAgent::new).collect());
    }

    /// Its agents, the default one first.
    pub fn all(&self) -> Vec<Arc<KnownAgent>> {
        self.0.borrow().clone()
    }

    /// Finds an agent by a name or an alias as a user typed it. With none, it gives the default.
    pub fn find(&self, name: Option<&str>) -> crossdex_session::Result<Arc<KnownAgent>> {
        let all = self.0.borrow();
        let is_meant =
            |known: &String| name.is_none_or(|name| known.eq_ignore_ascii_case(name.trim()));
        let by_name = all.iter().find(|known| is_meant(&known.spec.name));
        let by_alias = || {
            all.iter()
                .find(|known| known.spec.aliases.iter().any(is_meant))
        };
        by_name.or_else(by_alias).cloned().ok_or_else(|| {
            let names: Vec<_> = all.iter().map(|known| known.spec.name.as_str()).collect();
            Error::Invalid(format!(
                "there is no such agent{}; this host has {}",
                crossdex_session::did_you_mean(name.unwrap_or_default(), names.iter().copied()),
                names.join(", ")
            ))
        })
    }
}

/// One agent of the roster. This is the only place that chooses an adapter by the protocol.
pub struct KnownAgent {
    pub spec: AgentSpec,
    description: Mutex<Option<(Instant, Agent)>>,
}

impl KnownAgent {
    fn new(spec: AgentSpec) -> Arc<Self> {
        Arc::new(Self {
            spec,
            description: Mutex::default(),
        })
    }

    /// What its adapter can do.
    pub fn abilities(&self) -> Abilities {
        self.spec.protocol.abilities()
    }

    /// What the rule for a session's access must know of it.
    pub fn traits(&self) -> AgentTraits<'_> {
        AgentTraits {
            name: &self.spec.name,
            has_policies: self.abilities().has_policies,
        }
    }

    /// Starts the agent for a session, and puts it back on that session's conversation.
    pub async fn start(
        &self,
        assignment: Assignment,
    ) -> crossdex_session::Result<Arc<dyn Adapter>> {
        Ok(match self.spec.protocol {
            Protocol::Codex => codex::Codex::start(&self.spec, assignment).await?,
            Protocol::Acp => acp::Acp::start(&self.spec, assignment).await?,
        })
    }

    /// An old answer is given at once, while a new one is fetched: the TUI does not wait long for
    /// it.
    pub async fn describe(self: &Arc<Self>, workspace: &Path) -> Agent {
        let mut cached = self.description.lock().await;
        let Some((asked, agent)) = cached.as_mut().filter(|(_, agent)| agent.problem.is_none())
        else {
            return cached
                .insert((Instant::now(), self.ask(workspace, None).await))
                .1
                .clone();
        };
        if asked.elapsed() > DESCRIPTION_LASTS {
            *asked = Instant::now();
            let known = self.clone();
            let workspace = workspace.to_owned();
            tokio::spawn(async move {
                let agent = known.ask(&workspace, None).await;
                *known.description.lock().await = Some((Instant::now(), agent));
            });
        }
        agent.clone()
    }

    /// Has the next caller ask the agent anew.
    pub async fn forget_description(&self) {
        *self.description.lock().await = None;
    }

    /// Starts the agent as for this session, until it has answered one request. Any answer will do.
    pub async fn greet(&self, session: &SessionRecord) -> Result<(), String> {
        let greeted = async {
            let mut process = self.spawn(Purpose::of(session, None)).await?;
            let request =
                r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}"#;
            process.ask(request.to_owned()).await.map(drop)?;
            let _ = process.input.send(None);
            let _ = process.exit.await;
            Ok(())
        };
        let late = |_| Err("it does not answer".to_owned());
        tokio::time::timeout(PATIENCE, greeted)
            .await
            .unwrap_or_else(late)
    }

    /// Starts a process of the agent that no log listens to.
    async fn spawn(&self, purpose: Purpose<'_>) -> Result<Process, String> {
        let launcher = &self.spec.launcher;
        let command = launcher.command(purpose).await?;
        let confined = launcher.confine(command, purpose, Role::Agent, &[]).await?;
        Process::spawn(confined, purpose.workspace)
    }

    /// Describes the agent. Only the agent knows its models, so it is started for a moment to ask.
    pub async fn ask(&self, workspace: &Path, session: Option<&SessionRecord>) -> Agent {
        let asked = async {
            let purpose = Purpose {
                session,
                workspace,
                lent: None,
            };
            let mut process = self.spawn(purpose).await?;
            match self.spec.protocol {
                Protocol::Codex => codex::describe(&mut process).await,
                Protocol::Acp => acp::describe(&mut process, &self.spec, workspace).await,
            }
        };
        let answer = tokio::time::timeout(PATIENCE, asked)
            .await
            .unwrap_or_else(|_| Err("the agent did not list its models".to_owned()));
        let agent = answer.unwrap_or_else(|problem| Agent {
            problem: Some(problem),
            ..Agent::default()
        });
        Agent {
            name: self.spec.name.clone(),
            has_policies: self.abilities().has_policies,
            takes_any_model: self.spec.launcher.takes_any_model()
                || session.is_some_and(SessionRecord::is_on_own_login),
            ..agent
        }
    }
}

/// Cuts a session's tie to its agent's own memory. The agent's next start begins a new conversation.
pub fn wipe_memory(tip: &mut Tip) {
    tip.set_agent_state(match Protocol::of(&tip.session) {
        Protocol::Codex => serde_json::Value::Null,
        Protocol::Acp => crate::acp::without_memory(tip.agent_state()),
    });
}
