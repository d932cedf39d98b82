//! Where a provider's key comes from.

use crate::config::Config;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use crossdex_gateway::{BaseUrl, Key, KeyCommand, Preset};

use crate::config::ProviderConfig;
use crate::messages::tell;

const DEFAULT_TIMEOUT_SECONDS: u32 = 30;
/// The tokens that the clouds' own commands print last an hour.
const CLOUD_TOKEN_LASTS: Duration = Duration::from_secs(30 * 60);
const WAIT_IN_SILENCE: Duration = Duration::from_secs(3);

pub(super) enum KeySource<'c> {
    None,
    Variable(&'c str),
    Stored(String),
    Command(KeyCommand),
}

impl<'c> KeySource<'c> {
    /// `named`: the variable in a flag. `generic`: one to use where nothing else names any.
    pub fn of(
        [named, generic]: [Option<&'c str>; 2],
        stored: Option<String>,
        configured: &'c ProviderConfig,
        preset: Option<&'static Preset>,
        url: &BaseUrl,
        config: &Config,
    ) -> Result<Self> {
        let command = |words: &[String], lasts| {
            Self::Command(KeyCommand {
                words: words.to_vec(),
                timeout: Duration::from_secs(
                    configured
                        .api_key_timeout_seconds
                        .map_or(DEFAULT_TIMEOUT_SECONDS, u32::from)
                        .into(),
                ),
                lasts: configured
                    .api_key_refresh_seconds
                    .map(|seconds| Duration::from_secs(seconds.get().into()))
                    .or(lasts),
            })
        };
        if named.is_none() && !configured.api_key_command.is_empty() {
            return Ok(command(&configured.api_key_command, None));
        }
        if named.is_none()
            && let Some(key) = stored
        {
            return Ok(Self::Stored(key));
        }
        Ok(
            match (
                named.or(configured.api_key_env.as_deref()).or(generic),
                preset,
            ) {
                (Some(name), _) => Self::Variable(name.trim()),
                (None, Some(preset)) if !preset.key_command.is_empty() => {
                    command(&preset.key_command, Some(CLOUD_TOKEN_LASTS))
                }
                (None, Some(preset)) => {
                    preset_key_variable(preset, url, config)?.map_or(Self::None, Self::Variable)
                }
                (None, None) => Self::None,
            },
        )
    }

    /// Whether this command is the key's source.
    pub fn is_printed_by(&self, words: &[String]) -> bool {
        matches!(self, Self::Command(command) if command.words == words)
    }

    /// The variable that the key is in, if it is in one.
    pub fn variable(&self) -> Option<String> {
        match self {
            Self::Variable(name) => Some((*name).to_owned()),
            _ => None,
        }
    }

    /// Gets the key.
    pub fn read(self, config: &Config) -> Result<Option<Arc<Key>>> {
        let key = match self {
            Self::None => return Ok(None),
            Self::Variable(name) => Key::fixed(key_in(name, config)?),
            Self::Stored(key) => Key::fixed(key),
            Self::Command(command) => run_aloud(command),
        };
        key.map(Some).map_err(|trouble| anyhow!(trouble))
    }
}

fn run_aloud(command: KeyCommand) -> Result<Arc<Key>, String> {
    let (_running, ended) = mpsc::channel::<()>();
    let program = command.words.first().cloned().unwrap_or_default();
    std::thread::spawn(move || {
        if ended.recv_timeout(WAIT_IN_SILENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            tell(&format!("waiting for {program}, the api_key_command"));
        }
    });
    Key::from_command(command)
}

pub(super) fn key_in(name: &str, config: &Config) -> Result<String> {
    let is_a_name = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && (name.len() < 24 || name == name.to_uppercase());
    config.key_in(name).with_context(|| match is_a_name {
        true => format!("{name} is not set; export it with the provider's key"),
        false => "api_key_env and --api-key-env take the name of a variable that holds the key, not the key".to_owned(),
    })
}

fn preset_key_variable(
    preset: &'static Preset,
    url: &BaseUrl,
    config: &Config,
) -> Result<Option<&'static str>> {
    let key = preset
        .key_variables
        .iter()
        .map(String::as_str)
        .find(|name| config.key_in(name).is_some());
    ensure!(
        key.is_some() || preset.key_is_optional,
        "{} is not set; export it with your key for {}, or store the key with `crossdex providers add`",
        preset.key_variables.join(" or "),
        url.host()
    );
    Ok(key)
}
