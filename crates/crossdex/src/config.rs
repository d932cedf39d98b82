//! The config file.

use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use crossdex_gateway::{BaseUrl, Facts, Quirks, Wire};
use crossdex_host::Protocol;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::home;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub providers: IndexMap<String, ProviderConfig>,
    pub models: IndexMap<String, Facts>,
    pub agents: IndexMap<String, AgentConfig>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    pub protocol: Option<Protocol>,
    pub command: Vec<String>,
    pub env: IndexMap<String, String>,
    /// Variables with the gateway's keys that this agent needs too.
    pub env_vars: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub base_url: Option<BaseUrl>,
    pub wire: Option<Wire>,
    pub api_key_env: Option<String>,
    pub quirks: Quirks,
    pub idle_timeout_seconds: Option<NonZeroU32>,
}

impl Config {
    /// A file that the user names must exist; the default one need not.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        match named {
            Some(path) => {
                read_toml(path)?.with_context(|| format!("the config file {} does not exist", path.display()))
            }
            None => Ok(home::config_file().map(|path| read_toml(&path)).transpose()?.flatten().unwrap_or_default()),
        }
    }

    pub fn provider(&self, name: &str) -> Option<&ProviderConfig> {
        self.providers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, provider)| provider)
    }
}

/// `None` if there is no such file. An error names the line without quoting it, as it may hold a key.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    toml::from_str(&text).map(Some).map_err(|error| {
        let line =
            text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count() + 1;
        anyhow!("{}, line {line}: {}", path.display(), error.message())
    })
}
