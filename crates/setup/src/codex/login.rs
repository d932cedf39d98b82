//! The user's ChatGPT login. Codex keeps it in one file and renews it there.
//!
//! Our homes link to that file. A copy would sign one of the two out, since a renewal voids the old token.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use crossdex_gateway::{BaseUrl, Lister};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::toml;

use super::environment::{Variables, reach_loopback_directly};
use super::home::CodexHome;
use super::program::Program;
use super::settings::PROVIDER;
use crate::config::{Config, read_toml};
use crate::home;

pub const FILE: &str = "auth.json";
const ACCOUNTS_URL: &str = "https://chatgpt.com/backend-api";

/// All that we read of the file.
#[derive(Deserialize)]
struct Kind {
    auth_mode: Option<String>,
    tokens: Option<IgnoredAny>,
}

/// Where Codex keeps the user's login.
pub fn file() -> Result<PathBuf> {
    Ok(CodexHome::users()?.join(FILE))
}

/// Whether that is a ChatGPT login.
pub fn is_signed_in() -> bool {
    let kind = file()
        .ok()
        .and_then(|file| serde_json::from_reader::<_, Kind>(std::fs::File::open(file).ok()?).ok());
    kind.is_some_and(|kind| {
        kind.tokens.is_some()
            && kind
                .auth_mode
                .is_none_or(|mode| !mode.eq_ignore_ascii_case("apikey"))
    })
}

/// Where the user's Codex asks about its account.
pub(crate) fn accounts_url() -> Result<BaseUrl> {
    #[derive(Deserialize)]
    struct Settings {
        chatgpt_base_url: Option<String>,
    }
    let file = CodexHome::users()?.join("config.toml");
    let own = read_toml::<Settings>(&file)?.and_then(|settings| settings.chatgpt_base_url);
    own.as_deref()
        .unwrap_or(ACCOUNTS_URL)
        .parse()
        .map_err(|trouble| anyhow!("chatgpt_base_url in {}: {trouble}", file.display()))
}

/// Gives the Codex home `to` the login of the home `from`.
pub fn link(from: &Path, to: &Path) -> Result<()> {
    let source = from.join(FILE);
    let link = to.join(FILE);
    if link
        .canonicalize()
        .is_ok_and(|own| source.canonicalize().is_ok_and(|source| source == own))
    {
        return Ok(());
    }
    let _ = std::fs::remove_file(&link);
    match std::os::unix::fs::symlink(source, &link) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        linked => linked.with_context(|| format!("cannot make {}", link.display())),
    }
}

/// `for_sessions`: their Codex may be another program, with another catalog.
pub(crate) fn lister(backend: &BaseUrl, config: &Config, for_sessions: bool) -> Result<Lister> {
    ensure!(
        is_signed_in(),
        "Codex is not signed in with ChatGPT; run `codex login`. If it keeps its login in the keyring, first put \
         cli_auth_credentials_store = \"file\" at the top of {}",
        CodexHome::users()?.join("config.toml").display()
    );
    let own = config
        .agents
        .get("codex")
        .filter(|_| for_sessions)
        .and_then(|agent| agent.command.split_first());
    let codex = match own {
        Some((program, arguments)) => Program {
            path: program.into(),
            arguments: arguments
                .iter()
                .filter(|word| *word != "app-server")
                .cloned()
                .collect(),
        },
        None => Program::codex()?,
    };
    let folder = home::state()?.join("codex-plan");
    home::create_private_folder(&folder)?;
    link(&CodexHome::users()?, &folder)?;

    let mut environment: Variables = std::env::vars_os().collect();
    environment.retain(|name, _| {
        !["OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"]
            .iter()
            .any(|other| name == other)
    });
    reach_loopback_directly(&mut environment);
    let base_url = backend.to_string();
    let overrides = toml! {
        model_provider = PROVIDER
        "model_providers.crossdex" = { name = PROVIDER, base_url = base_url, requires_openai_auth = true }
    };
    Ok(Box::new(move || {
        let mut command = codex.command();
        command
            .env_clear()
            .envs(&environment)
            .env("CODEX_HOME", &folder)
            .current_dir(&folder);
        for (key, value) in &overrides {
            command.arg("-c").arg(format!("{key}={value}"));
        }
        command.args(["debug", "models"]);
        command
    }))
}
