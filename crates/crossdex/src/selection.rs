//! Settles which provider, key and model are meant. Flags beat variables, which beat the file.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use crossdex_gateway::{BaseUrl, Gateway, ModelsFile, Preset, Provider, Settings, presets};
use secrecy::SecretString;

use crate::cli::ProviderArguments;
use crate::codex::environment::Keys;
use crate::config::Config;
use crate::environment::variable;

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    /// May take the one preset whose key is set.
    Run,
    /// May give `API_KEY` to a bare URL.
    Serve,
}

/// Whether anything asks for a provider. Without one, `serve` has sessions alone.
pub fn is_wanted(flags: &ProviderArguments, config: &Config) -> bool {
    let is_named = flags.provider.is_some() || flags.base_url.is_some() || !config.providers.is_empty();
    is_named || flags.model.is_some() || config.model.is_some() || flags.models.is_some() || flags.api_key_env.is_some()
}

pub fn settings(flags: &ProviderArguments, config: &Config, command: Command) -> Result<Settings> {
    let flagged = flags.provider.is_some() || flags.base_url.is_some();
    let name = if flagged { flags.provider.clone() } else { Some(implied_provider(flags, config, command)?) };
    let name = name.map(|name| name.trim().to_lowercase());
    let is_ours = |other: &str| name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(other));
    // The file's model is not meant for a provider that a flag put in its place.
    let model_is_ours =
        |model: &String| match prefix(model).filter(|prefix| config.provider(prefix).is_some() || is_ours(prefix)) {
            Some(owner) => is_ours(owner),
            None => {
                !flagged
                    || (config.providers.keys().all(|known| is_ours(known))
                        && (!config.providers.is_empty() || !names_a_preset(model)))
            }
        };
    let default_model = flags.model.clone().or_else(|| config.model.clone().filter(model_is_ours));
    let mut models = config.models.clone();
    models.retain(|key, _| prefix(key).is_none_or(|owner| is_ours(owner) || config.provider(owner).is_none()));
    Ok(Settings {
        provider: provider(name, flags, config, command)?,
        default_model: default_model.map(|model| model.trim().to_owned()),
        models: models.into_iter().map(|(key, facts)| (key.trim().to_owned(), facts)).collect(),
        models_file: models_file(flags)?,
    })
}

fn prefix(model: &str) -> Option<&str> {
    Some(model.split_once('/')?.0.trim())
}

fn preset(name: &str) -> Option<&'static Preset> {
    presets().get(&name.to_lowercase())
}

fn names_a_preset(model: &str) -> bool {
    prefix(model).and_then(preset).is_some()
}

fn has_key(preset: &Preset) -> bool {
    preset.key_variables.iter().any(|name| variable(name).is_some())
}

fn implied_provider(flags: &ProviderArguments, config: &Config, command: Command) -> Result<String> {
    let prefixes = || flags.model.iter().chain(&config.model).filter_map(|model| prefix(model));
    let is_ready = |name: &&str| {
        config.provider(name).is_some() || preset(name).is_some_and(|preset| preset.key_is_optional || has_key(preset))
    };
    // With one provider a prefix may be part of its own id, as in OpenRouter's `openai/…`.
    let by_model = prefixes()
        .find(|name| if config.providers.is_empty() { is_ready(name) } else { config.provider(name).is_some() });
    if let Some(name) = by_model {
        return Ok(name.to_owned());
    }
    let keyed = presets()
        .iter()
        .filter(|(_, preset)| command == Command::Run && has_key(preset))
        .map(|(name, _)| name.as_str());
    let (candidates, reason): (Vec<&str>, _) = if config.providers.is_empty() {
        (keyed.collect(), "keys are set for several providers")
    } else {
        (config.providers.keys().map(String::as_str).collect(), "the config file has several providers")
    };
    match candidates[..] {
        [name] => Ok(name.to_owned()),
        [] => prefixes().find(|name| preset(name).is_some()).map(str::to_owned).with_context(|| {
            format!("no provider is chosen; pass --base-url URL, or --provider with one of {}", preset_names())
        }),
        _ => bail!("{reason} ({}); choose one with --provider", candidates.join(", ")),
    }
}

fn preset_names() -> String {
    presets().keys().map(String::as_str).collect::<Vec<_>>().join(", ")
}

fn provider(name: Option<String>, flags: &ProviderArguments, config: &Config, command: Command) -> Result<Provider> {
    let named_preset = name.as_deref().and_then(preset);
    let configured = name.as_deref().and_then(|name| config.provider(name));
    let label = name.as_deref().unwrap_or_default();
    ensure!(
        name.is_none() || named_preset.is_some() || configured.is_some() || flags.base_url.is_some(),
        "there is no provider `{label}`; add [providers.{label}] to the config file, or use one of {}",
        preset_names()
    );
    let configured = configured.cloned().unwrap_or_default();
    let base_url: BaseUrl = (flags.base_url.clone().or(configured.base_url))
        .or_else(|| named_preset?.base_url.as_ref()?.parse().ok())
        .with_context(|| format!("{label} has no URL; pass --base-url, or set base_url under [providers.{label}]"))?;
    let preset = named_preset.or_else(|| base_url.preset());
    let takes_generic_key = name.is_none() && command == Command::Serve && variable("API_KEY").is_some();
    let key_variable = match (flags.api_key_env.as_ref().or(configured.api_key_env.as_ref()), preset) {
        (Some(named), _) => Some(named.trim()),
        _ if takes_generic_key => Some("API_KEY"),
        (None, Some(preset)) => preset_key_variable(preset, &base_url)?,
        (None, None) => None,
    };
    let key = key_variable.map(key_in).transpose()?;
    ensure!(
        key.iter().all(|key| key.bytes().all(|byte| byte.is_ascii_graphic())),
        "the provider's key holds a space or a non-ASCII character; copy it again"
    );
    Ok(Provider {
        name,
        base_url,
        wire: flags.wire.or(configured.wire).unwrap_or_default(),
        key: key.map(SecretString::from),
        key_variable: key_variable.map(str::to_owned),
        preset,
        quirks: configured.quirks,
        idle_timeout: configured
            .idle_timeout_seconds
            .map_or(Provider::DEFAULT_IDLE_TIMEOUT, |seconds| Duration::from_secs(seconds.get().into())),
    })
}

fn key_in(name: &str) -> Result<String> {
    let is_a_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && (name.len() < 24 || name == name.to_uppercase());
    variable(name).with_context(|| match is_a_name {
        true => format!("{name} is not set; export it with the provider's key"),
        false => "api_key_env and --api-key-env take the name of a variable that holds the key, not the key".to_owned(),
    })
}

fn preset_key_variable(preset: &'static Preset, url: &BaseUrl) -> Result<Option<&'static str>> {
    let key = preset.key_variables.iter().map(String::as_str).find(|name| variable(name).is_some());
    ensure!(
        key.is_some() || preset.key_is_optional,
        "{} is not set; export it with your key for {}",
        preset.key_variables.join(" or "),
        url.host()
    );
    Ok(key)
}

fn models_file(flags: &ProviderArguments) -> Result<ModelsFile> {
    let Some(path) = &flags.models else { return Ok(ModelsFile::default()) };
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read the models file {}", path.display()))?;
    ModelsFile::parse(&text).with_context(|| path.display().to_string())
}

pub fn keys(flags: &ProviderArguments, config: &Config, gateway: Option<&Gateway>) -> Keys {
    let configured = config.providers.values().filter_map(|provider| provider.api_key_env.as_ref());
    let built_in = presets().values().flat_map(|preset| &preset.key_variables);
    let variables = flags.api_key_env.iter().chain(configured).chain(built_in);
    Keys {
        variables: variables.map(|name| name.trim().to_owned()).collect(),
        values: gateway.and_then(|gateway| gateway.provider().key.clone()).into_iter().collect(),
    }
}
