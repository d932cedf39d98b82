//! One provider, from its flags, its table in the config file and its preset.

use super::stored_keys;
use crate::codex::login;
use std::num::NonZeroU32;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossdex_gateway::{BaseUrl, Cloud, Facts, Preset, Provider, Wire};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::clouds;
use super::flags::{ProviderArguments, Wanted};
use super::key::KeySource;
use crate::config::{Config, ProviderConfig};
use crate::variables::variable;

/// Makes a provider of its preset, its config and the flags.
pub fn provider(
    name: Option<String>,
    flags: &ProviderArguments,
    config: &Config,
    wanted: Wanted,
) -> Result<Provider> {
    with_key(name, flags, config, wanted, None)
}

/// A table named `chatgpt` with a key or a wire is a provider of the user's own.
pub(super) fn preset_of(
    name: &str,
    flags: &ProviderArguments,
    config: &Config,
) -> Option<&'static Preset> {
    let is_their_own = |own: &ProviderConfig| {
        own.wire.is_some() || own.api_key_env.is_some() || !own.api_key_command.is_empty()
    };
    let has_its_own = flags.wire.is_some()
        || flags.api_key_env.is_some()
        || config.provider(name).is_some_and(is_their_own);
    preset(name).filter(|preset| !preset.is_plan || !has_its_own)
}

fn seconds(given: Option<NonZeroU32>, default: Duration) -> Duration {
    given.map_or(default, |seconds| Duration::from_secs(seconds.get().into()))
}

/// `typed` is a key that is not stored yet.
pub(super) fn with_key(
    name: Option<String>,
    flags: &ProviderArguments,
    config: &Config,
    wanted: Wanted,
    typed: Option<String>,
) -> Result<Provider> {
    let named_preset = name
        .as_deref()
        .and_then(|name| preset_of(name, flags, config));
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
    let base_url = url_of(label, flags, &configured, named_preset)?;
    let preset = named_preset.or_else(|| base_url.preset());
    let wire = wire.or(base_url.wire());
    let generic = Some("API_KEY").filter(|generic| {
        name.is_none() && wanted == Wanted::ForServe && variable(generic).is_some()
    });
    let stored = match typed {
        None if name.is_some() => stored_keys::find(label, &base_url)?,
        typed => typed,
    };
    let key = KeySource::of(
        [flags.api_key_env.as_deref(), generic],
        stored,
        &configured,
        preset,
        &base_url,
        config,
    )?;
    let is_plan = preset.is_some_and(|preset| preset.is_plan);
    let lister = is_plan
        .then(|| login::lister(&base_url, config, wanted == Wanted::ForServe))
        .transpose()?;
    let key_header = configured.api_key_header.as_ref().map(|name| {
        HeaderName::try_from(name.trim()).with_context(|| {
            format!("api_key_header under [providers.{label}] must be the name of a header")
        })
    });
    let mut headers = headers(&configured).with_context(|| format!("[providers.{label}]"))?;
    let vertex = preset.filter(|preset| preset.cloud == Some(Cloud::Vertex));
    let uses_gcloud = vertex.is_some_and(|preset| key.is_printed_by(&preset.key_command));
    if uses_gcloud && let Some(project) = clouds::quota_project() {
        headers.entry("x-goog-user-project").or_insert(project);
    }
    let presets_wire = preset.map(|preset| preset.wire);
    Ok(Provider {
        headers,
        name,
        base_url,
        wire: wire.or(presets_wire).unwrap_or_default(),
        key_variable: key.variable(),
        key: key.read(config)?,
        lister,
        accounts_url: is_plan.then(login::accounts_url).transpose()?,
        key_header: key_header.transpose()?,
        preset,
        facts: Facts {
            wire,
            fallback: configured.fallback,
            quirks: configured.quirks,
            changes: configured.changes,
            efforts: configured.efforts,
            extra_body: configured.extra_body,
            ..Facts::default()
        },
        retries: configured.retries.unwrap_or(Provider::DEFAULT_RETRIES),
        max_concurrent: configured.max_concurrent,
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

pub(super) fn url_of(
    name: &str,
    flags: &ProviderArguments,
    configured: &ProviderConfig,
    preset: Option<&Preset>,
) -> Result<BaseUrl> {
    match (
        flags.base_url.clone().or(configured.base_url.clone()),
        preset.and_then(|preset| preset.cloud),
    ) {
        (Some(url), _) => Ok(url),
        (None, Some(cloud)) => clouds::url_of(cloud),
        (None, None) => preset
            .and_then(|preset| preset_url(preset, flags.wire.or(configured.wire)))
            .with_context(|| no_url(name)),
    }
}

fn preset_url(preset: &Preset, wire: Option<Wire>) -> Option<BaseUrl> {
    let for_chat = if wire == Some(Wire::Chat) {
        preset.chat_url.as_ref()
    } else {
        None
    };
    for_chat.or(preset.base_url.as_ref())?.parse().ok()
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
