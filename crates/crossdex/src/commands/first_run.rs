//! Choosing a provider where nothing names one.

use anyhow::{Result, bail, ensure};
use crossdex_gateway::presets;
use crossdex_setup::config::Config;
use crossdex_setup::providers::discovery::{self, Found};
use crossdex_setup::providers::{ProviderArguments, selection};
use crossdex_setup::tell;

use super::adding;
use crate::asking;

/// Gives the config all that the machine has, with the one to start on first. `model` is the one that
/// the user has named or used last.
pub async fn for_run(
    flags: &ProviderArguments,
    config: &mut Config,
    model: Option<&str>,
) -> Result<()> {
    if !selection::is_open(flags, config) {
        return Ok(());
    }
    let mut found = discovery::on_this_machine().await;
    if found.is_empty() {
        add_one(flags, "run").await?;
        *config = Config::load(flags.config.as_deref())?;
        return Ok(());
    }
    let owner = |model: &str| {
        found
            .iter()
            .position(|found| model.starts_with(&format!("{}/", found.name)))
    };
    let first = match model.and_then(owner) {
        Some(place) => place,
        None => choose(&found, |name| format!("crossdex run --provider {name}"))?,
    };
    found[..=first].rotate_right(1);
    discovery::adopt(found, config);
    Ok(())
}

/// For a command that asks nothing, and uses all that there is.
pub async fn for_listing(flags: &ProviderArguments, config: &mut Config) -> Result<()> {
    if selection::is_open(flags, config) {
        let found = discovery::on_this_machine().await;
        ensure!(!found.is_empty(), nothing_found("run"));
        discovery::adopt(found, config);
    }
    Ok(())
}

/// A session outlasts this shell, so its provider goes into the config file.
pub async fn for_sessions() -> Result<()> {
    let found = discovery::on_this_machine().await;
    let flags = ProviderArguments::default();
    if found.is_empty() {
        return add_one(&flags, "attach").await;
    }
    let chosen = &found[choose(&found, |name| format!("crossdex providers add {name}"))?];
    let url = chosen.base_url.as_ref().map(ToString::to_string);
    tell(&adding::add(&chosen.name, url.as_deref(), flags, false).await?);
    Ok(())
}

fn choose(found: &[Found], command_for: impl Fn(&str) -> String) -> Result<usize> {
    if let [only] = found {
        tell(&format!("using {} ({})", only.name, only.sign));
        return Ok(0);
    }
    let choices: Vec<_> = found
        .iter()
        .map(|found| (&*found.name, &*found.sign))
        .collect();
    if !asking::has_terminal() {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        bail!(
            "this machine has several providers ({}); choose one, as in `{}`",
            names.join(", "),
            command_for(names[0])
        );
    }
    tell("this machine has several providers");
    asking::choice("Start on which?", &choices)
}

fn nothing_found(command: &str) -> String {
    let flags = if command == "run" {
        ", or pass --provider NAME or --base-url URL"
    } else {
        ""
    };
    format!(
        "no provider is chosen, and Codex is not signed in; run `crossdex providers add NAME` or `codex login`{flags}. \
         `crossdex providers` lists the names"
    )
}

async fn add_one(flags: &ProviderArguments, command: &str) -> Result<()> {
    ensure!(asking::has_terminal(), nothing_found(command));
    let names: Vec<_> = presets().keys().map(String::as_str).collect();
    tell("this machine has no Codex login, no provider's key and no local model server");
    tell(&format!(
        "you can add a provider now, by its URL or by one of these names: {}",
        names.join(", ")
    ));
    let answer = asking::line("Name or URL (Enter to leave):")?;
    ensure!(!answer.is_empty(), nothing_found(command));
    let flags = ProviderArguments {
        config: flags.config.clone(),
        wire: flags.wire,
        ..ProviderArguments::default()
    };
    let added = match answer.contains("://") {
        true => {
            adding::add(
                &asking::line("A short name for it:")?,
                Some(&answer),
                flags,
                true,
            )
            .await?
        }
        false => adding::add(&answer, None, flags, true).await?,
    };
    tell(&added);
    Ok(())
}
