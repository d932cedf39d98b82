//! The agents that a host offers: the presets, and those of the config file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use crossdex_agent::{AgentSpec, Protocol, sandbox};
use crossdex_gateway::Gateway;
use crossdex_store::StoreAddress;
use indexmap::IndexMap;
use tokio::sync::OnceCell;

use super::launcher::{Agent, Machine, Preset};
use crate::cli::ServeArguments;
use crate::codex::environment::Keys;
use crate::config::{AgentConfig, Config};
use crate::home;

const CODEX: &str = "codex";

/// The default one first.
pub fn all(
    arguments: &ServeArguments,
    config: &Config,
    gateway: Option<&Arc<Gateway>>,
    keys: Keys,
    state: &Path,
    store: &StoreAddress,
) -> Result<Vec<AgentSpec>> {
    let presets: IndexMap<String, Preset> = toml::from_str(include_str!("../../agents.toml"))?;
    let mut agents: IndexMap<_, _> = presets.keys().map(|name| (name.clone(), AgentConfig::default())).collect();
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
    let mut secret = vec![state.to_owned()];
    secret.extend(
        [&arguments.provider.config, &home::config_file(), &arguments.tls_key, &arguments.provider.dump]
            .into_iter()
            .flatten()
            .cloned(),
    );
    if let StoreAddress::Sqlite(file) = store {
        let file = file.canonicalize()?;
        secret.extend(["", "-wal", "-shm"].map(|ending| PathBuf::from(format!("{}{ending}", file.display()))));
    }
    let machine = Arc::new(Machine {
        state: state.to_owned(),
        secret,
        keys,
        gateway: gateway.cloned(),
        private: OnceCell::new(),
        config_file: arguments.provider.config.clone(),
        is_in_background: arguments.background,
    });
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
        if config.sandbox {
            sandbox::bubblewrap().with_context(|| format!("[agents.{name}]"))?;
        }
        Ok(AgentSpec {
            name: name.clone(),
            aliases: preset.aliases.clone(),
            protocol,
            takes_any_model: protocol == Protocol::Codex && gateway.is_none(),
            login: preset.login.clone(),
            auth_method: config.auth_method.clone(),
            asking_meta: preset.asking_meta.clone(),
            launcher: Box::new(Agent { name, protocol, config, preset, machine: machine.clone() }),
        })
    };
    agents.into_iter().map(spec).collect()
}
