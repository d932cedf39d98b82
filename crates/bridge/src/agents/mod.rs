//! The agents that a host offers: the presets, and those of the config file.

mod acp;
mod codex;
mod destination;
mod installed;
mod launcher;
mod recipe;
mod way;

use crate::private_gateway::PrivateGateway;
use crossdex_setup::providers::GatewaySlot;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use crossdex_agent::{AgentSpec, Protocol, sandbox};
use crossdex_gateway::{ANY_NAME, CatalogModel};
use crossdex_session::SessionId;
use crossdex_store::StoreAddress;
use indexmap::IndexMap;
use tokio::process::Command;
use tokio::sync::OnceCell;

pub use crossdex_agent::MARK_VARIABLE;

use self::installed::{AgentPreset, InstalledAgent, Machine, home_on_gateway};
use self::launcher::AgentLauncher;
use crossdex_setup::codex::environment::Keys;
use crossdex_setup::config::{AgentConfig, Config};
use crossdex_setup::home;

const CODEX: &str = "codex";

/// What a host's agents depend on, beside the config file.
pub struct Surroundings {
    /// The name of the default agent, if it is not Codex.
    pub default_agent: Option<String>,
    pub gateway: Arc<GatewaySlot>,
    pub keys: Keys,
    pub state: PathBuf,
    pub store: StoreAddress,
    /// If it is not the usual one.
    pub config_file: Option<PathBuf>,
    /// Other files and folders of the host's that a sandbox must not show.
    pub private_files: Vec<PathBuf>,
    pub is_in_background: bool,
}

/// All the agents that the host is to offer, the default one first.
pub fn all(config: &Config, surroundings: Surroundings) -> Result<Vec<AgentSpec>> {
    let Surroundings {
        default_agent,
        gateway,
        keys,
        state,
        store,
        config_file,
        private_files,
        is_in_background,
    } = surroundings;
    let presets = presets()?;
    let mut agents = configured(config, &presets);
    if let Some(name) = &default_agent {
        let place = place_of(name, &agents, &presets)?;
        agents.move_index(place, 0);
    }
    let mut secret = private_files;
    secret.push(state.clone());
    secret.extend(config_file.clone().into_iter().chain(home::config_file()));
    if let StoreAddress::Sqlite(file) = store {
        let file = file.canonicalize()?;
        secret.extend(
            ["", "-wal", "-shm"].map(|ending| PathBuf::from(format!("{}{ending}", file.display()))),
        );
    }

    let machine = Arc::new(Machine {
        state,
        secret,
        keys,
        gateway,
        private: OnceCell::new(),
        config_file,
        is_in_background,
    });
    let spec = |(name, mut config): (String, AgentConfig)| {
        let preset = presets.get(&name).cloned().unwrap_or_default();
        let protocol = config.protocol.unwrap_or(if name == CODEX {
            Protocol::Codex
        } else {
            Protocol::Acp
        });
        if config.command.is_empty() {
            config.command.clone_from(&preset.command);
        }
        ensure!(
            protocol == Protocol::Codex || !config.command.is_empty(),
            "[agents.{name}] needs a `command`, as in [\"opencode\", \"acp\"]"
        );
        if config.sandbox {
            sandbox::bubblewrap().with_context(|| format!("[agents.{name}]"))?;
        }
        Ok(AgentSpec {
            name: name.clone(),
            aliases: preset.aliases.clone(),
            protocol,

            login: preset.login.clone(),
            auth_method: config.auth_method.clone(),
            asking_meta: preset.asking_meta.clone(),
            launcher: Box::new(AgentLauncher {
                agent: InstalledAgent {
                    name,
                    config,
                    preset,
                    machine: machine.clone(),
                },
                way: match protocol {
                    Protocol::Codex => &codex::CodexWay,
                    Protocol::Acp => &acp::AcpWay,
                },
            }),
        })
    };
    agents.into_iter().map(spec).collect()
}

fn presets() -> Result<IndexMap<String, AgentPreset>> {
    Ok(toml::from_str(include_str!("../../agents.toml"))?)
}

fn configured(
    config: &Config,
    presets: &IndexMap<String, AgentPreset>,
) -> IndexMap<String, AgentConfig> {
    let mut agents: IndexMap<_, _> = presets
        .keys()
        .map(|name| (name.clone(), AgentConfig::default()))
        .collect();
    agents.extend(
        config
            .agents
            .iter()
            .map(|(name, agent)| (name.trim().to_lowercase(), agent.clone())),
    );
    for (name, preset) in presets {
        agents[name].gateway = preset.gateway.clone().overlaid(&agents[name].gateway);
    }
    agents
}

/// An agent's own interface, for `crossdex run`.
pub struct Interface {
    home: PathBuf,
    program: PathBuf,
    config: AgentConfig,
    preset: AgentPreset,
}

impl Interface {
    /// Finds an agent by its name. `None` for Codex.
    pub fn named(name: &str, config: &Config) -> Result<Option<Self>> {
        let presets = presets()?;
        let agents = configured(config, &presets);
        let Some((name, config)) = agents
            .get_index(place_of(name, &agents, &presets)?)
            .filter(|(name, _)| *name != CODEX)
        else {
            return Ok(None);
        };
        let advice = format!("set `interface` under [agents.{name}.gateway] in the config file");
        let program = config
            .gateway
            .interface
            .first()
            .filter(|_| !config.gateway.is_empty())
            .with_context(|| {
                format!(
                    "{name} has no interface that can be put on the gateway; {advice}, and `env`"
                )
            })?;
        let program = which::which(program)
            .ok()
            .with_context(|| format!("{program} is not on PATH; install it, or {advice}"))?;
        Ok(Some(Self {
            home: home_on_gateway(&home::state()?, name),
            program,
            config: config.clone(),
            preset: presets.get(name).cloned().unwrap_or_default(),
        }))
    }

    /// All that it asks for is answered by this model.
    pub fn command(
        &self,
        private: &PrivateGateway,
        model: &CatalogModel,
        keys: &Keys,
    ) -> Result<Command> {
        let run = SessionId::new_v4();
        let route = private.gateway.routing().route(&model.id);
        destination::check_is_not_the_plan(&route).map_err(anyhow::Error::msg)?;
        private
            .gateway
            .choose_for_session(run.to_string(), ANY_NAME.to_owned(), route.pin());
        let mut environment =
            self.preset
                .without_a_login(std::env::vars_os().collect(), &self.config, keys);
        let arguments = recipe::apply(
            &self.config.gateway,
            private,
            run,
            model,
            &self.home,
            &mut environment,
        )?;
        let mut command = Command::new(&self.program);
        command
            .args(&self.config.gateway.interface[1..])
            .args(arguments)
            .env_clear()
            .envs(environment);
        Ok(command)
    }
}

/// By a name or an alias as a user typed it.
fn place_of(
    name: &str,
    agents: &IndexMap<String, AgentConfig>,
    presets: &IndexMap<String, AgentPreset>,
) -> Result<usize> {
    let name = name.trim().to_lowercase();
    let aliased = || {
        agents.get_index_of(
            presets
                .iter()
                .find(|(_, preset)| preset.aliases.contains(&name))?
                .0,
        )
    };
    agents.get_index_of(&name).or_else(aliased).with_context(|| {
            let known = agents.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("there is no agent `{name}`; add [agents.{name}] to the config file, or use one of {known}")
        })
}
