//! The agents that a host offers, and the command that starts each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use crossdex_gateway::Gateway;
use crossdex_host::{AgentSpec, Launcher, Protocol};
use indexmap::IndexMap;
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::cli::ServeArguments;
use crate::codex::environment::{Keys, Variables};
use crate::codex::{CodexHome, Launch, PrivateGateway, Program};
use crate::config::{AgentConfig, Config};
use crate::listener;

const CODEX: &str = "codex";
const APP_SERVER: &str = "app-server";

/// What all agents of a host share.
struct Machine {
    state: PathBuf,
    keys: Keys,
    gateway: Option<Arc<Gateway>>,
    private: OnceCell<PrivateGateway>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Preset {
    aliases: Vec<String>,
    command: Vec<String>,
    install: Option<String>,
    login: Option<String>,
    env_vars: Vec<String>,
    /// Makes it ask before it acts.
    asking_env: IndexMap<String, String>,
}

struct Agent {
    name: String,
    protocol: Protocol,
    config: AgentConfig,
    preset: Preset,
    machine: Arc<Machine>,
}

/// The default one first.
pub fn all(
    arguments: &ServeArguments,
    config: &Config,
    gateway: Option<&Arc<Gateway>>,
    keys: Keys,
    state: &Path,
) -> Result<Vec<AgentSpec>> {
    let mut agents = IndexMap::from([(CODEX.to_owned(), AgentConfig::default())]);
    let presets: IndexMap<String, Preset> = toml::from_str(include_str!("../../agents.toml"))?;
    agents.extend(presets.keys().map(|name| (name.clone(), AgentConfig::default())));
    agents.extend(config.agents.iter().map(|(name, agent)| (name.trim().to_lowercase(), agent.clone())));
    if let Some(name) = &arguments.agent {
        let name = name.trim().to_lowercase();
        let aliased = || agents.get_index_of(presets.iter().find(|(_, preset)| preset.aliases.contains(&name))?.0);
        let place = agents.get_index_of(&name).or_else(aliased).with_context(|| {
            let known = agents.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("there is no agent `{name}`; add [agents.{name}] to the config file, or use one of {known}")
        })?;
        agents.move_index(place, 0);
    }
    let machine =
        Arc::new(Machine { state: state.to_owned(), keys, gateway: gateway.cloned(), private: OnceCell::new() });
    let spec = |(name, mut config): (String, AgentConfig)| {
        let preset = presets.get(&name).cloned().unwrap_or_default();
        let protocol = config.protocol.unwrap_or(if name == CODEX { Protocol::Codex } else { Protocol::Acp });
        if config.command.is_empty() {
            config.command.clone_from(&preset.command);
        }
        ensure!(
            protocol == Protocol::Codex || !config.command.is_empty(),
            "[agents.{name}] needs a `command`, as in [\"opencode\", \"acp\"]"
        );
        Ok(AgentSpec {
            name: name.clone(),
            aliases: preset.aliases.clone(),
            protocol,
            takes_any_model: protocol == Protocol::Codex && gateway.is_none(),
            login: preset.login.clone(),
            launcher: Box::new(Agent { name, protocol, config, preset, machine: machine.clone() }),
        })
    };
    agents.into_iter().map(spec).collect()
}

#[async_trait]
impl Launcher for Agent {
    async fn command(&self, must_ask: bool) -> Result<Command, String> {
        let command = match self.protocol {
            Protocol::Codex => self.codex().await,
            Protocol::Acp => self.program().map(|program| self.on_its_own_login(&program)),
        };
        let mut command = command.map_err(|error| format!("{error:#}"))?;
        command.envs(self.preset.asking_env.iter().filter(|_| must_ask)).envs(&self.config.env);
        Ok(command)
    }
}

impl Agent {
    fn program(&self) -> Result<Program> {
        let Some((program, arguments)) = self.config.command.split_first() else { return Program::codex() };
        let search = self.config.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        let path =
            which::which_in(program, search, std::env::current_dir().unwrap_or_default()).ok().with_context(|| {
                let install =
                    self.preset.install.as_ref().map_or("install it".to_owned(), |command| format!("run `{command}`"));
                format!("{program} is not on the host's PATH; {install}, or set `command` under [agents.{}]", self.name)
            })?;
        Ok(Program { path, arguments: arguments.to_vec() })
    }

    /// It keeps whatever keys the user has for it, but not the gateway's.
    fn on_its_own_login(&self, program: &Program) -> Command {
        let needed: Vec<_> = self.preset.env_vars.iter().chain(&self.config.env_vars).map(String::as_str).collect();
        let mut environment: Variables = std::env::vars_os().collect();
        Keys { variables: Vec::new(), ..self.machine.keys.clone() }.withhold(&mut environment, &needed);
        let mut command = program.command();
        command.env_clear().envs(environment);
        command
    }

    async fn codex(&self) -> Result<Command> {
        let mut program = self.program()?;
        // Our settings must come before it.
        program.arguments.retain(|argument| argument != APP_SERVER);
        let mut command = match &self.machine.gateway {
            Some(gateway) => self.machine.codex_on(gateway, &program).await?,
            None => self.on_its_own_login(&program),
        };
        command.arg(APP_SERVER);
        Ok(command)
    }
}

impl Machine {
    async fn codex_on(&self, gateway: &Arc<Gateway>, codex: &Program) -> Result<Command> {
        let start = async || PrivateGateway::start(gateway.clone(), listener::bind("127.0.0.1", 0).await?, &self.state);
        let private = self.private.get_or_try_init(start).await?;
        let routing = gateway.routing();
        routing.freshen().await;
        let model = routing.models().into_iter().find(|model| model.is_offered).with_context(|| {
            let url = &routing.backends[0].provider().base_url;
            format!("{url} lists no chat models; check that it is up, or name one with --model")
        })?;
        let route = routing.route(&model.id);
        route.backend.discover_window(&route.id).await;
        let model = routing.model(&model.id);
        // A reload may have brought other keys.
        let mut keys = self.keys.clone();
        keys.values.extend(routing.providers().filter_map(|provider| provider.key.clone()));
        let home = CodexHome::for_agent(&self.state)?;
        Launch { home: &home, model: &model, private, keys: &keys, is_strict: false }.command(codex)
    }
}
