//! This machine's agents, for the commands that make a seal without a host.

use anyhow::Result;
use crossdex_agent::Roster;
use crossdex_bridge::agents::{Agents, Surroundings};
use crossdex_setup::config::Config;
use crossdex_setup::providers::{ProviderArguments, selection};
use crossdex_setup::{home, store};

/// The agents of this config, with no gateway. `own_ports` are those of the host's API.
pub fn roster(flags: &ProviderArguments, config: &Config, own_ports: Vec<u16>) -> Result<Roster> {
    let agents = Agents::new(Surroundings {
        default_agent: None,
        gateway: Default::default(),
        keys: selection::keys(flags, config, None),
        state: home::state()?,
        store: store::in_use(None, config)?,
        config_file: flags.config.clone(),
        private_files: Vec::new(),
        own_ports,
        is_in_background: false,
    });
    Ok(Roster::new(agents.under(config)?))
}
