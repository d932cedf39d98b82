//! Adding a provider to the config file, and asking for its key.

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use crossdex_setup::home;
use crossdex_setup::providers::ProviderArguments;
use crossdex_setup::providers::editing::{Addition, KeyNeed};

use crate::asking;

/// Adds the provider, and gives what to tell the user. `may_ask`: for a key that the provider can do without.
pub async fn add(
    name: &str,
    url: Option<&str>,
    flags: ProviderArguments,
    may_ask: bool,
) -> Result<String> {
    let file = flags
        .config
        .clone()
        .or_else(home::config_file)
        .unwrap_or_default();
    let addition = Addition::new(name, url, flags)?;
    let need = addition.key_need()?;
    let host = addition.url.host();
    let key = match need {
        KeyNeed::None => String::new(),
        KeyNeed::Optional if !may_ask => String::new(),
        _ if !std::io::stdin().is_terminal() => {
            std::io::read_to_string(std::io::stdin()).context("cannot read the key from stdin")?
        }
        KeyNeed::Optional => asking::secret(&format!(
            "Key for {host} (it will not show; Enter for no new key):"
        ))?,
        KeyNeed::Required => asking::secret(&format!("Key for {host} (it will not show):"))?,
    };
    let key =
        Some(key.trim_start_matches('\u{feff}').trim().to_owned()).filter(|key| !key.is_empty());
    ensure!(
        key.is_some() || need != KeyNeed::Required,
        "{name} needs a key; type it when asked, or pipe it to this command"
    );
    let deed = if addition.replaces() {
        format!("Replaced {name} in")
    } else {
        format!("Added {name} to")
    };
    let models = addition.try_and_save(key).await?;
    let listed = match &models[..] {
        [] => "It lists no models, so name one with --model.".to_owned(),
        [only] => format!("Its model is {only}."),
        [first, ..] => format!("It has {} models, such as {first}.", models.len()),
    };
    Ok(format!("{deed} {}. {listed}", file.display()))
}
