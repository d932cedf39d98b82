//! The config file.

use crate::variables::variable;
use crossdex_gateway::SearchService;
use crossdex_session::{HostLimits, HostRule, Limit, Limits, Memory, Openings};
use secrecy::SecretString;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use crossdex_agent::Protocol;
use crossdex_gateway::{BaseUrl, Change, Effort, Facts, Quirks, Wire};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::home;

/// The config file as it was written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub store: Option<String>,
    pub webhook: Option<url::Url>,
    pub providers: IndexMap<String, ProviderConfig>,
    pub models: IndexMap<String, Facts>,
    pub aliases: IndexMap<String, String>,
    pub agents: IndexMap<String, AgentConfig>,
    pub vision_model: Option<String>,
    pub search: Option<SearchConfig>,
    pub limits: LimitsConfig,
    pub sandbox: SandboxConfig,
    /// crossdex's own secrets, for a command that has looked them up.
    #[serde(skip)]
    pub secrets: Vec<SecretString>,
    /// Key variables that a command has given a running host.
    #[serde(skip)]
    pub lent: BTreeMap<String, String>,
}

/// `[limits]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsConfig {
    session_cost: Option<Limit>,
    daily_cost: Option<Limit>,
    #[serde(deserialize_with = "time_limit")]
    turn_time: Option<Limit>,
    turn_steps: Option<Limit>,
    repeats: Option<Limit>,
    jobs: Option<Limit>,
}

fn time_limit<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Limit>, D::Error> {
    let written = toml::Value::deserialize(deserializer)?;
    Limit::parse_time(written.as_str().unwrap_or_default())
        .map(Some)
        .map_err(serde::de::Error::custom)
}

impl LimitsConfig {
    /// The limits, unless one of them cannot be kept.
    pub fn checked(&self) -> Result<HostLimits> {
        let of_sessions = Limits {
            session_cost: self.session_cost,
            turn_cost: None,
            turn_seconds: self.turn_time,
            turn_steps: self.turn_steps,
            repeats: self.repeats,
        };
        of_sessions.check().context("[limits]")?;
        let has_no_place = self
            .jobs
            .and_then(Limit::amount)
            .is_some_and(|most| most < 1.0);
        anyhow::ensure!(
            !has_no_place,
            "[limits]: with `jobs` under 1 no job could run; give more, or \"none\""
        );
        Ok(HostLimits {
            jobs: self.jobs,
            of_sessions,
            daily_cost: self.daily_cost.and_then(Limit::amount),
        })
    }
}

/// `[sandbox]`.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    hosts: Vec<HostRule>,
    read: Vec<String>,
    write: Vec<String>,
    env: Vec<String>,
    memory: Option<Memory>,
    processes: Option<NonZeroU32>,
    /// A job does not start where no seal can be made.
    pub required: bool,
    /// The files with crossdex's keys are hidden from agents that are not sealed.
    pub hide_keys: bool,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            hosts: Vec::new(),
            read: Vec::new(),
            write: Vec::new(),
            env: Vec::new(),
            memory: None,
            processes: None,
            required: true,
            hide_keys: true,
        }
    }
}

impl SandboxConfig {
    /// What the seals of this agent let through.
    pub fn openings_for(&self, agent: &AgentConfig) -> Result<Openings> {
        let paths = |of_all: &[String], of_the_agent: &[String]| {
            let written = of_all.iter().chain(of_the_agent);
            written
                .map(|path| home::full_path(path))
                .collect::<Result<_>>()
        };
        Ok(Openings {
            hosts: self.hosts.clone(),
            read: paths(&self.read, &agent.sandbox_read)?,
            write: paths(&self.write, &agent.sandbox_write)?,
            env: self.env.clone(),
            memory: self.memory,
            processes: self.processes,
        })
    }
}

/// `[search]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchConfig {
    pub service: Option<SearchService>,
    pub base_url: Option<BaseUrl>,
    pub api_key_env: Option<String>,
    /// In place of a service.
    pub model: Option<String>,
    pub max_per_turn: Option<NonZeroU32>,
    pub price: Option<f64>,
}

/// `[agents.NAME]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    pub protocol: Option<Protocol>,
    pub command: Vec<String>,
    pub env: IndexMap<String, String>,
    /// Variables with the gateway's keys that this agent needs too.
    pub env_vars: Vec<String>,
    /// Which of an ACP agent's ways to sign in to use.
    pub auth_method: Option<String>,
    /// All its sessions are sealed, watched ones too.
    pub sandbox: bool,
    pub sandbox_read: Vec<String>,
    pub sandbox_write: Vec<String>,
    pub gateway: crate::recipe::Recipe,
}

/// `[providers.NAME]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub base_url: Option<BaseUrl>,
    pub wire: Option<Wire>,
    pub api_key_env: Option<String>,
    /// Prints the key.
    pub api_key_command: Vec<String>,
    pub api_key_timeout_seconds: Option<NonZeroU32>,
    pub api_key_refresh_seconds: Option<NonZeroU32>,
    pub api_key_header: Option<String>,
    pub fallback: Option<Vec<String>>,
    pub quirks: Quirks,
    pub changes: Vec<Change>,
    pub efforts: Option<Vec<Effort>>,
    pub headers: IndexMap<String, String>,
    pub extra_body: serde_json::Map<String, serde_json::Value>,
    pub retries: Option<u32>,
    pub max_concurrent: Option<NonZeroU32>,
    pub connect_timeout_seconds: Option<NonZeroU32>,
    pub idle_timeout_seconds: Option<NonZeroU32>,
}

impl Config {
    /// A file that the user names must exist; the default one need not.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        match named {
            Some(path) => read_toml(path)?
                .with_context(|| format!("the config file {} does not exist", path.display())),
            None => Ok(home::config_file()
                .map(|path| read_toml(&path))
                .transpose()?
                .flatten()
                .unwrap_or_default()),
        }
    }

    /// The value of this variable, where a key may be.
    pub fn key_in(&self, name: &str) -> Option<String> {
        self.lent.get(name).cloned().or_else(|| variable(name))
    }

    /// The models that it names for a purpose of their own.
    pub fn named_models(&self) -> impl Iterator<Item = &String> {
        let of_models = self.models.values().map(|facts| &facts.fallback);
        let fallbacks = of_models
            .chain(self.providers.values().map(|provider| &provider.fallback))
            .flatten()
            .flatten();
        let searcher = self.search.iter().flat_map(|search| &search.model);
        fallbacks
            .chain(self.aliases.values())
            .chain(&self.vision_model)
            .chain(searcher)
    }

    /// The provider of this name, in any letter case.
    pub fn provider(&self, name: &str) -> Option<&ProviderConfig> {
        self.providers
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, provider)| provider)
    }
}

/// `None` if there is no such file. An error names the line without quoting it, as it may hold a
/// key.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    toml::from_str(&text).map(Some).map_err(|error| {
        let line = text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|byte| *byte == b'\n')
            .count();
        let key = text
            .lines()
            .nth(line)
            .and_then(|line| Some(line.split_once('=')?.0.trim()))
            .filter(|key| key.len() < 40);
        let key = key.map(|key| format!(", `{key}`")).unwrap_or_default();
        anyhow!(
            "{}, line {}{key}: {}",
            path.display(),
            line + 1,
            explained(error.message())
        )
    })
}

/// Adds the nearest valid spelling, and leaves out a value of the wrong type.
fn explained(message: &str) -> String {
    if let Some((_, expected)) = message
        .strip_prefix("invalid type: string")
        .and_then(|rest| rest.rsplit_once(", expected "))
    {
        return format!("found a string, expected {expected}");
    }
    if let Some((found, _)) = message.split_once(", expected a nonzero u") {
        return format!("{found}, expected a whole number of 1 or more");
    }
    let suggestion = || {
        let (problem, valid) = message
            .strip_prefix("unknown ")?
            .split_once(", expected ")?;
        let valid = valid
            .split([',', ' ', '`'])
            .filter(|word| !["", "one", "of", "or"].contains(word));
        let written = problem.split('`').nth(1)?;
        if ["model", "store", "webhook", "vision_model"].contains(&written)
            && problem.starts_with("field")
        {
            return Some(format!(
                "unknown {problem} in this table; move it above the first table."
            ));
        }
        if ["toolset", "context_window", "price"].contains(&written) {
            return Some(format!(
                "unknown {problem} in this table; move it under [models.\"PROVIDER/MODEL\"]."
            ));
        }
        Some(format!(
            "unknown {problem}; did you mean `{}`?",
            nearest(written, valid).first()?
        ))
    };
    suggestion().map_or_else(
        || message.to_owned(),
        |short| {
            format!(
                "{short} The choices are {}",
                message
                    .rsplit(", expected ")
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("one of ")
            )
        },
    )
}

/// The most alike first.
pub fn nearest<'c>(written: &str, choices: impl Iterator<Item = &'c str>) -> Vec<&'c str> {
    let mut choices: Vec<_> = choices.collect();
    choices.sort_by_cached_key(|choice| {
        -((strsim::jaro_winkler(&choice.to_lowercase(), &written.to_lowercase()) * 1000.0) as i64)
    });
    choices
}
