//! One provider, from its flags, its table in the config file and its preset.

use std::num::NonZeroU32;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossdex_gateway::{BaseUrl, Facts, Preset, Provider, Wire};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::SecretString;

use super::flags::{ProviderArguments, Wanted};
use crate::config::{Config, ProviderConfig};
use crate::variables::variable;

pub fn provider(
    name: Option<String>,
    flags: &ProviderArguments,
    config: &Config,
    wanted: Wanted,
) -> Result<Provider> {
    let named_preset = name.as_deref().and_then(preset);
    let configured = name.as_deref().and_then(|name| config.provider(name));
    let label = name.as_deref().unwrap_or_default();
    ensure!(
        name.is_none()
            || named_preset.is_some()
            || configured.is_some()
            || flags.base_url.is_some(),
        "there is no provider `{label}`; {}",
        advice_on(label, config)
    );
    let configured = configured.cloned().unwrap_or_default();
    let wire = flags.wire.or(configured.wire);
    let given_url = flags.base_url.clone().or(configured.base_url.clone());
    let base_url = given_url
        .or_else(|| preset_url(named_preset?, wire))
        .with_context(|| no_url(label))?;
    let preset = named_preset.or_else(|| base_url.preset());
    let wire_in_path = wire_in_path(&base_url);
    let has_command = flags.api_key_env.is_none() && !configured.api_key_command.is_empty();
    let takes_generic_key =
        name.is_none() && wanted == Wanted::ForServe && variable("API_KEY").is_some();
    let key_variable = match (
        flags
            .api_key_env
            .as_ref()
            .or(configured.api_key_env.as_ref()),
        preset,
    ) {
        _ if has_command => None,
        (Some(named), _) => Some(named.trim()),
        _ if takes_generic_key => Some("API_KEY"),
        (None, Some(preset)) => preset_key_variable(preset, &base_url)?,
        (None, None) => None,
    };
    let key = if has_command {
        Some(key_from(&configured.api_key_command)?)
    } else {
        key_variable.map(key_in).transpose()?
    };
    ensure!(
        key.iter()
            .all(|key| key.bytes().all(|byte| byte.is_ascii_graphic())),
        "the provider's key holds a space or a non-ASCII character; copy it again"
    );
    let seconds = |given: Option<NonZeroU32>, default| {
        given.map_or(default, |seconds| Duration::from_secs(seconds.get().into()))
    };
    Ok(Provider {
        headers: headers(&configured).with_context(|| format!("[providers.{label}]"))?,
        name,
        base_url,
        wire: wire
            .or(wire_in_path)
            .or(preset.map(|preset| preset.wire))
            .unwrap_or_default(),
        key: key.map(SecretString::from),
        key_variable: key_variable.map(str::to_owned),
        preset,
        facts: Facts {
            quirks: configured.quirks,
            efforts: configured.efforts,
            extra_body: configured.extra_body,
            ..Facts::default()
        },
        retries: configured.retries.unwrap_or(Provider::DEFAULT_RETRIES),
        connect_timeout: seconds(
            configured.connect_timeout_seconds,
            Provider::DEFAULT_CONNECT_TIMEOUT,
        ),
        idle_timeout: seconds(
            configured.idle_timeout_seconds,
            Provider::DEFAULT_IDLE_TIMEOUT,
        ),
    })
}

fn preset_url(preset: &Preset, wire: Option<Wire>) -> Option<BaseUrl> {
    let for_chat = preset
        .chat_url
        .as_ref()
        .filter(|_| wire == Some(Wire::Chat));
    for_chat.or(preset.base_url.as_ref())?.parse().ok()
}

/// Providers with several wires name the others in the path.
fn wire_in_path(url: &BaseUrl) -> Option<Wire> {
    let endings = [
        ("/openai", Wire::Chat),
        ("/anthropic", Wire::Anthropic),
        ("/anthropic/v1", Wire::Anthropic),
    ];
    let url = url.to_string();
    endings
        .into_iter()
        .find_map(|(ending, wire)| url.ends_with(ending).then_some(wire))
}

fn no_url(name: &str) -> String {
    let presets =
        crate::config::nearest(name, crossdex_gateway::presets().keys().map(String::as_str));
    let slip = match presets.first() {
        Some(preset) if (1..3).contains(&strsim::levenshtein(preset, name)) => {
            format!(", unless you meant the preset {preset}")
        }
        _ => String::new(),
    };
    format!("{name} has no URL; pass --base-url, or set base_url under [providers.{name}]{slip}")
}

fn advice_on(unknown: &str, config: &Config) -> String {
    let known = config
        .providers
        .keys()
        .chain(crossdex_gateway::presets().keys())
        .map(String::as_str);
    let slip = crate::config::nearest(unknown, known)
        .into_iter()
        .next()
        .filter(|name| strsim::levenshtein(name, unknown) < 3);
    match (unknown, slip) {
        ("claude", _) => {
            "Claude's models are at --provider anthropic, and Claude Code is `crossdex attach --agent claude`"
                .to_owned()
        }
        (_, Some(name)) => format!("did you mean {name}? `crossdex providers` lists them all"),
        _ => format!("add [providers.{unknown}] to the config file, or use one of {}", preset_names()),
    }
}

fn headers(configured: &ProviderConfig) -> Result<HeaderMap> {
    let header = |(name, value): (&String, &String)| {
        let parsed = HeaderName::try_from(name.trim())
            .ok()
            .zip(HeaderValue::try_from(value.trim()).ok());
        parsed.with_context(|| {
            format!("the header `{name}` has a name or value that HTTP does not allow")
        })
    };
    configured.headers.iter().map(header).collect()
}

/// Its first line, as password managers print notes below. It may ask on the terminal.
fn key_from(command: &[String]) -> Result<String> {
    let program = &command[0];
    let output = std::process::Command::new(program)
        .args(&command[1..])
        .stderr(Stdio::inherit())
        .output();
    let output = output.with_context(|| format!("cannot run {program}, the api_key_command"))?;
    let key = String::from_utf8_lossy(&output.stdout)
        .trim()
        .lines()
        .next()
        .unwrap_or_default()
        .trim()
        .to_owned();
    ensure!(
        output.status.success() && !key.is_empty(),
        "{program}, the api_key_command, gave no key ({})",
        output.status
    );
    Ok(key)
}

fn key_in(name: &str) -> Result<String> {
    let is_a_name = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && (name.len() < 24 || name == name.to_uppercase());
    variable(name).with_context(|| match is_a_name {
        true => format!("{name} is not set; export it with the provider's key"),
        false => "api_key_env and --api-key-env take the name of a variable that holds the key, not the key".to_owned(),
    })
}

fn preset_key_variable(preset: &'static Preset, url: &BaseUrl) -> Result<Option<&'static str>> {
    let key = preset
        .key_variables
        .iter()
        .map(String::as_str)
        .find(|name| variable(name).is_some());
    ensure!(
        key.is_some() || preset.key_is_optional,
        "{} is not set; export it with your key for {}",
        preset.key_variables.join(" or "),
        url.host()
    );
    Ok(key)
}

pub(super) fn preset(name: &str) -> Option<&'static Preset> {
    crossdex_gateway::presets().get(&name.to_lowercase())
}

pub(super) fn preset_names() -> String {
    crossdex_gateway::presets()
        .keys()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(", ")
}
