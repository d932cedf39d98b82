//! `crossdex providers add` and `remove`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use crossdex_setup::providers::ProviderArguments;
use crossdex_setup::providers::editing::{self, Addition, KeyNeed};
use crossdex_setup::{home, tell};

use crate::asking;
use crate::cli::{ProvidersArguments, ProvidersCommand};
use crate::output::print;

pub async fn providers(arguments: ProvidersArguments) -> Result<ExitCode> {
    let usual_file = arguments.list.provider.config.clone();
    match arguments.command {
        None => return super::inventory::providers(&arguments.list),
        Some(ProvidersCommand::Add {
            name,
            base_url,
            wire,
            api_key_env,
            config,
        }) => {
            let flags = ProviderArguments {
                wire,
                api_key_env,
                config: config.or(usual_file),
                ..ProviderArguments::default()
            };
            print(&add(&name, base_url.as_deref(), flags, true).await?)?;
        }
        Some(ProvidersCommand::Remove { name, config }) => {
            let still_named = editing::remove(&name, config.or(usual_file).as_deref())?;
            if !still_named.is_empty() {
                tell(&format!(
                    "the config file still names {}; change that too",
                    still_named.join(", ")
                ));
            }
            print(&format!(
                "Removed {name} and any key that was stored for it."
            ))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns what to tell the user. `may_ask`: for a key that the provider can do without.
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
