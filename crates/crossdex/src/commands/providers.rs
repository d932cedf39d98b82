//! `crossdex providers add` and `remove`.

use std::process::ExitCode;

use anyhow::Result;
use crossdex_setup::providers::ProviderArguments;
use crossdex_setup::providers::editing;
use crossdex_setup::tell;

use super::adding::add;
use crate::cli::{ProvidersArguments, ProvidersCommand};
use crate::output::print;

/// Runs the command.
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
