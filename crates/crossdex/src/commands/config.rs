//! `crossdex config codex`: a profile that puts plain Codex, or an IDE, on `crossdex serve`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use crossdex_gateway::Gateway;
use crossdex_setup::codex::{CodexHome, PROVIDER};
use crossdex_setup::config::Config;
use crossdex_setup::providers::{Wanted, preflight, selection};
use crossdex_setup::{home, own_token, presence};
use toml::toml;

use crate::cli::{DEFAULT_PORT, ProfileArguments};
use crate::output::print;

const HEADER: &str = "# Written by `crossdex config codex`, which replaces it. Use it with `codex --profile crossdex`.";

/// Runs `config codex`.
pub async fn profile(arguments: &ProfileArguments) -> Result<ExitCode> {
    let flags = &arguments.provider;
    let config = Config::load(arguments.provider.config.as_deref())?;
    let model = match flags.model.clone().or(config
        .model
        .clone()
        .filter(|_| flags.provider.is_none() && flags.base_url.is_none()))
    {
        Some(model) => model.trim().to_owned(),
        None => {
            let routing =
                Gateway::new(selection::settings(flags, &config, Wanted::ForRun)?)?.routing();
            preflight::check_providers(&routing).await?;
            preflight::choose_model(&routing, None, None).await?.id
        }
    };
    let url = arguments
        .url
        .clone()
        .or(presence::running(&home::state()?)?.map(|host| host.url));
    let url = url.map_or(format!("http://127.0.0.1:{}", DEFAULT_PORT), |url| {
        url.to_string()
    });
    let base_url = format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1"));
    // A command and not the token itself. With one, Codex also fetches the catalog.
    let (command, source) = match own_token::in_variable(own_token::VARIABLE) {
        Some(_) => ("printenv", own_token::VARIABLE.to_owned()),
        None => (
            "cat",
            own_token::get()
                .and(own_token::file())?
                .to_string_lossy()
                .into_owned(),
        ),
    };
    let mut profile = toml! {
        model = model
        model_provider = PROVIDER
        web_search = "disabled"
        [model_providers.crossdex]
        name = PROVIDER
        base_url = base_url
        auth = { command = command, args = [source] }
    };
    if config.search.is_some() {
        profile.remove("web_search");
    }
    let text = format!("{HEADER}\n{profile}");
    if !arguments.write {
        return print(text.trim_end()).map(|()| ExitCode::SUCCESS);
    }
    let folder = CodexHome::users()?;
    let path = folder.join(format!("{PROVIDER}.config.toml"));
    let is_ours = !path.exists()
        || std::fs::read_to_string(&path)
            .with_context(|| path.display().to_string())?
            .contains(HEADER);
    ensure!(
        is_ours,
        "{} is not one that crossdex wrote; move it away first",
        path.display()
    );
    home::create_private_folder(&folder)?;
    home::write_private(&path, text.as_bytes())?;
    print(&format!(
        "Wrote {}. With `crossdex serve` running, use `codex --profile crossdex`.",
        path.display()
    ))?;
    Ok(ExitCode::SUCCESS)
}
