//! The agents that a host offers: the presets, and those of the config file.

mod acp;
mod codex;
mod confining;
mod destination;
mod installed;
mod launcher;
mod recipe;
mod sealing;
mod way;

use crate::private_gateway::PrivateGateway;
use crossdex_setup::providers::GatewaySlot;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result, ensure};
use crossdex_agent::{AgentSpec, Protocol};
use crossdex_gateway::{ANY_NAME, CatalogModel};
use crossdex_session::SessionId;
use crossdex_store::StoreAddress;
use indexmap::IndexMap;
use secrecy::ExposeSecret;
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
    /// Other files and folders of the host's that a seal must not show.
    pub private_files: Vec<PathBuf>,
    /// The ports of the host's API.
    pub own_ports: Vec<u16>,
    pub is_in_background: bool,
}

/// The agents of one host, under whichever config it has.
#[derive(Clone)]
pub struct Agents {
    default_agent: Option<String>,
    machine: Arc<Machine>,
}

impl Agents {
    /// Those of a host in these surroundings.
    pub fn new(surroundings: Surroundings) -> Self {
        let Surroundings {
            default_agent,
            gateway,
            keys,
            state,
            store,
            config_file,
            mut private_files,
            own_ports,
            is_in_background,
        } = surroundings;
        private_files.push(state.clone());
        private_files.extend(config_file.clone().into_iter().chain(home::config_file()));
        if let StoreAddress::Sqlite(file) = store {
            let file = file.canonicalize().unwrap_or(file);
            private_files.extend(
                ["", "-wal", "-shm"].map(|ending| format!("{}{ending}", file.display()).into()),
            );
        }
        let private_files = private_files
            .into_iter()
            .flat_map(std::path::absolute)
            .collect();
        let machine = Arc::new(Machine {
            state,
            private_files,
            own_ports,
            keys,
            own_secrets: Default::default(),
            gateway,
            private: OnceCell::new(),
            config_file,
            is_in_background,
        });
        Self {
            default_agent,
            machine,
        }
    }

    /// All that the host is to offer under this config, the default one first.
    pub fn under(&self, config: &Config) -> Result<Vec<AgentSpec>> {
        let presets = presets()?;
        let mut agents = configured(config, &presets);
        if let Some(name) = &self.default_agent {
            let place = place_of(name, &agents, &presets)?;
            agents.move_index(place, 0);
        }
        let spec = |(name, own): (String, AgentConfig)| {
            let preset = presets.get(&name).cloned().unwrap_or_default();
            self.spec(name, own, preset, config)
        };
        let specs = agents.into_iter().map(spec).collect::<Result<_>>()?;
        let secrets = self.machine.own_secrets.lock();
        secrets
            .unwrap_or_else(PoisonError::into_inner)
            .clone_from(&config.secrets);
        Ok(specs)
    }

    /// All that must not stand in this session's log.
    pub fn secrets(&self, session: SessionId) -> Vec<String> {
        let secrets = self.machine.secrets(Some(session));
        secrets
            .iter()
            .map(|secret| secret.expose_secret().to_owned())
            .collect()
    }

    fn spec(
        &self,
        name: String,
        mut own: AgentConfig,
        preset: AgentPreset,
        config: &Config,
    ) -> Result<AgentSpec> {
        let usual = if name == CODEX {
            Protocol::Codex
        } else {
            Protocol::Acp
        };
        let protocol = own.protocol.unwrap_or(usual);
        if own.command.is_empty() {
            own.command.clone_from(&preset.command);
        }
        ensure!(
            protocol == Protocol::Codex || !own.command.is_empty(),
            "[agents.{name}] needs a `command`, as in [\"opencode\", \"acp\"]"
        );
        let mut preset = preset;
        if protocol == Protocol::Codex {
            let of_codex = &presets()?[CODEX];
            preset.seal = of_codex.seal.clone();
            preset.skills_folder.clone_from(&of_codex.skills_folder);
        }
        Ok(AgentSpec {
            name: name.clone(),
            aliases: preset.aliases.clone(),
            protocol,
            skills_folder: preset.skills_folder.clone(),
            login: preset.login.clone(),
            auth_method: own.auth_method.clone(),
            asking_meta: preset.asking_meta.clone(),
            launcher: Box::new(AgentLauncher {
                agent: InstalledAgent {
                    name,
                    protocol,
                    openings: config.sandbox.openings_for(&own)?,
                    sandbox: config.sandbox.clone(),
                    config: own,
                    preset,
                    machine: self.machine.clone(),
                },
                way: match protocol {
                    Protocol::Codex => &codex::CodexWay,
                    Protocol::Acp => &acp::AcpWay,
                },
            }),
        })
    }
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
