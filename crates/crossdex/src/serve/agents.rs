//! The agents that a host offers, and the command that starts each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use crossdex_gateway::{Gateway, Model};
use crossdex_host::{AgentSpec, Launcher, Protocol};
use indexmap::IndexMap;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::cli::ServeArguments;
use crate::codex::environment::{Keys, Variables};
use crate::codex::{CodexHome, Launch, PrivateGateway, Program};
use crate::config::{AgentConfig, Config};
use crate::{listener, selection};

const CODEX: &str = "codex";
const APP_SERVER: &str = "app-server";

/// What all agents of a host share.
struct Machine {
    state: PathBuf,
    keys: Keys,
    gateway: Option<Arc<Gateway>>,
    private: OnceCell<PrivateGateway>,
}

struct Agent {
    name: String,
    config: AgentConfig,
    machine: Arc<Machine>,
}

/// The default one first.
pub fn all(
    arguments: &ServeArguments,
    config: &Config,
    gateway: Option<&Arc<Gateway>>,
    state: &Path,
) -> Result<Vec<AgentSpec>> {
    let mut agents = IndexMap::from([(CODEX.to_owned(), AgentConfig::default())]);
    agents.extend(config.agents.iter().map(|(name, agent)| (name.trim().to_lowercase(), agent.clone())));
    if let Some(name) = &arguments.agent {
        let place = agents.get_index_of(&name.trim().to_lowercase()).with_context(|| {
            let known = agents.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("there is no agent `{name}`; add [agents.{name}] to the config file, or use one of {known}")
        })?;
        agents.move_index(place, 0);
    }
    let machine = Arc::new(Machine {
        state: state.to_owned(),
        keys: selection::keys(&arguments.provider, config, gateway.map(|gateway| &**gateway)),
        gateway: gateway.cloned(),
        private: OnceCell::new(),
    });
    let spec = |(name, config): (String, AgentConfig)| AgentSpec {
        name: name.clone(),
        protocol: config.protocol.unwrap_or(Protocol::Codex),
        takes_any_model: gateway.is_none(),
        launcher: Box::new(Agent { name, config, machine: machine.clone() }),
    };
    Ok(agents.into_iter().map(spec).collect())
}

#[async_trait]
impl Launcher for Agent {
    async fn command(&self) -> Result<Command, String> {
        let mut command = self.codex().await.map_err(|error| format!("{error:#}"))?;
        command.envs(&self.config.env);
        Ok(command)
    }
}

impl Agent {
    fn program(&self) -> Result<Program> {
        let Some((program, arguments)) = self.config.command.split_first() else { return Program::codex() };
        let path = which::which(program).ok().with_context(|| {
            format!(
                "{program} is not on the host's PATH; install it, or correct `command` under [agents.{}]",
                self.name
            )
        })?;
        Ok(Program { path, arguments: arguments.to_vec() })
    }

    async fn codex(&self) -> Result<Command> {
        let mut program = self.program()?;
        // Our settings must come before it.
        program.arguments.retain(|argument| argument != APP_SERVER);
        let mut command = match &self.machine.gateway {
            Some(gateway) => self.machine.codex_on(gateway, &program).await?,
            None => {
                let mut environment: Variables = std::env::vars_os().collect();
                Keys::default().withhold(&mut environment, &[]);
                let mut command = program.command();
                command.env_clear().envs(environment);
                command
            }
        };
        command.arg(APP_SERVER);
        Ok(command)
    }
}

impl Machine {
    async fn codex_on(&self, gateway: &Arc<Gateway>, codex: &Program) -> Result<Command> {
        let start = async || PrivateGateway::start(gateway.clone(), listener::bind("127.0.0.1", 0).await?, &self.state);
        let private = self.private.get_or_try_init(start).await?;
        gateway.freshen().await;
        let model = gateway.models().into_iter().find(|model| model.is_offered).with_context(|| {
            format!(
                "{} lists no chat models; check that it is up, or name one with --model",
                gateway.provider().base_url
            )
        })?;
        gateway.discover_window(&model.id).await;
        let model = Model { is_offered: true, ..gateway.model(&model.id) };
        let home = CodexHome::for_agent(&self.state)?;
        Launch { home: &home, model: &model, private, keys: &self.keys, is_strict: false }.command(codex)
    }
}
