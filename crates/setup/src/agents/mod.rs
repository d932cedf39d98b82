//! The agents that a host offers: the presets, and those of the config file.

mod destination;
mod launcher;

use crate::providers::GatewaySlot;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use crossdex_agent::{AgentSpec, Protocol, sandbox};
use crossdex_store::StoreAddress;
use indexmap::IndexMap;
use tokio::sync::OnceCell;

pub use crossdex_agent::MARK_VARIABLE;

use self::launcher::{AgentLauncher, AgentPreset, Machine};
use crate::codex::environment::Keys;
use crate::config::{AgentConfig, Config};
use crate::home;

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

/// The default one first.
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
    let presets: IndexMap<String, AgentPreset> = toml::from_str(include_str!("../../agents.toml"))?;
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
                name,
                protocol,
                config,
                preset,
                machine: machine.clone(),
            }),
        })
    };
    agents.into_iter().map(spec).collect()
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
