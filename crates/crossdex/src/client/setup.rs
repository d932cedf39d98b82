//! Keeping this user's host in step with the shell that a command runs in.

use anyhow::Result;
use crossdex_remote::Remote;
use crossdex_session::{HostSetup, Reload};
use crossdex_setup::presence::Note;
use crossdex_setup::tell;
use crossdex_setup::variables::variable;

/// The keys that this shell has for the host's providers.
pub fn keys_for(setup: &HostSetup) -> Reload {
    let keys = setup
        .key_variables
        .keys()
        .filter_map(|name| Some((name.clone(), variable(name)?)));
    Reload {
        keys: keys.collect(),
    }
}

/// Those of them that the host has no value for.
pub fn missing_keys(setup: &HostSetup) -> Reload {
    let mut missing = keys_for(setup);
    missing.keys.retain(|name, _| !setup.key_variables[name]);
    missing
}

/// A background host gets the keys that it would have if this command had started it. It keeps those that it has.
pub async fn bring_up_to_date(host: &Remote, note: &Note) -> Result<()> {
    let mut setup = host.setup().await?;
    let missing = missing_keys(&setup);
    if !missing.keys.is_empty() && note.is_in_background {
        setup = host.reload(&missing).await?;
    }
    if let Some(error) = setup.error {
        tell(&format!("the host keeps its old config: {error}"));
    }
    Ok(())
}
