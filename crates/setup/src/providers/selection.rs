//! Settles which provider, key and model are meant. Flags beat variables, which beat the file.

use anyhow::{Context, Result, bail, ensure};
use crossdex_gateway::{Gateway, GatewaySettings, ModelsFile, Preset, presets};
use indexmap::IndexMap;

use super::assist;
use super::fallbacks;
use super::flags::{ProviderArguments, Wanted};
use super::provider::{preset, preset_names, provider};
use super::table;
use crate::codex::environment::Keys;
use crate::codex::login;
use crate::config::Config;
use crate::home;
use crate::messages::tell;
use crate::variables::variable;

/// Whether anything asks for a provider. Without one, `serve` has sessions alone.
pub fn is_wanted(flags: &ProviderArguments, config: &Config) -> bool {
    let is_named =
        flags.provider.is_some() || flags.base_url.is_some() || !config.providers.is_empty();
    is_named
        || flags.model.is_some()
        || config.model.is_some()
        || flags.models.is_some()
        || flags.api_key_env.is_some()
}

/// Whether `run` has to look for a provider, since no flag, config or single key names one.
pub fn is_open(flags: &ProviderArguments, config: &Config) -> bool {
    flags.provider.is_none()
        && flags.base_url.is_none()
        && implied_provider(flags, config, Wanted::ForRun).is_err()
}

/// Those in which the keys of the chosen providers and of the search may be.
pub fn key_variables(flags: &ProviderArguments, config: &Config) -> Vec<String> {
    let mut variables = Vec::from_iter(
        flags
            .api_key_env
            .as_deref()
            .into_iter()
            .chain(assist::search_key_variable(config)),
    );
    let implied = if config.providers.is_empty() {
        config.model.as_deref().and_then(prefix)
    } else {
        None
    };
    for name in config
        .providers
        .keys()
        .chain(&flags.provider)
        .map(String::as_str)
        .chain(implied)
    {
        match config
            .provider(name)
            .and_then(|own| own.api_key_env.as_deref())
        {
            Some(own) => variables.push(own),
            None => variables.extend(
                preset(name)
                    .iter()
                    .flat_map(|preset| &preset.key_variables)
                    .map(String::as_str),
            ),
        }
    }
    // What is no variable's name may be a key that was put in its place.
    let is_a_name = |name: &&str| name.len() < 24 || **name == name.to_uppercase();
    variables
        .into_iter()
        .map(str::trim)
        .filter(is_a_name)
        .map(str::to_owned)
        .collect()
}

/// A flag chooses one provider. Without one, all those in the config file are offered.
pub fn settings(
    flags: &ProviderArguments,
    config: &Config,
    wanted: Wanted,
) -> Result<GatewaySettings> {
    let settings = unchecked_settings(flags, config, wanted)?;
    fallbacks::check(&settings, config)?;
    Ok(settings)
}

/// For `doctor`, which goes on after a wrong fallback to find what else is wrong.
pub fn unchecked_settings(
    flags: &ProviderArguments,
    config: &Config,
    wanted: Wanted,
) -> Result<GatewaySettings> {
    let flagged = flags.provider.is_some() || flags.base_url.is_some();
    let name = if flagged {
        flags.provider.clone()
    } else {
        Some(implied_provider(flags, config, wanted)?)
    };
    let name = name.map(|name| name.trim().to_lowercase());
    let is_ours = |other: &str| {
        name.as_ref()
            .is_some_and(|name| name.eq_ignore_ascii_case(other))
    };
    let default_model = flags.model.clone().or_else(|| {
        config
            .model
            .clone()
            .filter(|model| !flagged || is_meant_for(model, config, is_ours))
    });
    let others = config
        .providers
        .keys()
        .filter(|other| !is_ours(other) && (!flagged || is_named_in_config(other, config)));
    let mut providers = Vec::new();
    let mut left_out = IndexMap::new();
    let others = others.map(|other| {
        (
            other.clone(),
            provider(
                Some(other.to_lowercase()),
                &ProviderArguments::default(),
                config,
                wanted,
            ),
        )
    });
    let first = provider(name.clone(), flags, config, wanted);
    // One provider that lacks its key need not keep the others from working, unless it is the one
    // that is asked for.
    let is_asked_for = flagged || default_model.is_some() || config.providers.len() < 2;
    let first = if is_asked_for { Ok(first?) } else { first };
    for (name, outcome) in std::iter::once((name.clone().unwrap_or_default(), first)).chain(others)
    {
        match outcome {
            Ok(provider) => providers.push(provider),
            Err(error) => drop(left_out.insert(name.to_lowercase(), format!("{error:#}"))),
        }
    }
    report_left_out(&left_out, !providers.is_empty())?;
    flags
        .dump
        .as_deref()
        .map(home::create_private_folder)
        .transpose()?;
    let trimmed = |text: &String| text.trim().to_owned();
    Ok(GatewaySettings {
        spares: providers.split_off(if flagged { 1 } else { providers.len() }),
        providers,
        default_model: default_model.as_ref().map(trimmed),
        models: config
            .models
            .iter()
            .map(|(key, facts)| (trimmed(key), facts.clone()))
            .collect(),
        aliases: config
            .aliases
            .iter()
            .map(|(alias, model)| (trimmed(alias), trimmed(model)))
            .collect(),
        models_file: models_file(flags)?,
        table: table::load(),
        search: assist::search(config)?,
        vision: assist::vision(config)?,
        left_out,
        dump: flags.dump.clone(),
        secrets: config.secrets.clone(),
    })
}

fn report_left_out(left_out: &IndexMap<String, String>, is_any_left: bool) -> Result<()> {
    let reasons: Vec<_> = left_out
        .iter()
        .map(|(name, reason)| format!("{name}: {reason}"))
        .collect();
    ensure!(
        is_any_left,
        "no provider can be used; {}",
        reasons.join("; ")
    );
    for reason in reasons {
        tell(&format!("leaving out {reason}"));
    }
    Ok(())
}

/// The file's model is not meant for a provider that a flag put in its place.
fn is_meant_for(model: &str, config: &Config, is_ours: impl Fn(&str) -> bool) -> bool {
    match prefix(model).filter(|prefix| config.provider(prefix).is_some() || is_ours(prefix)) {
        Some(owner) => is_ours(owner),
        None if config.providers.is_empty() => !names_a_preset(model),
        None => config.providers.keys().all(|known| is_ours(known)),
    }
}

/// Whether a fallback, an alias, the search or the vision model leads to this provider.
fn is_named_in_config(provider: &str, config: &Config) -> bool {
    let mut owners = config.named_models().filter_map(|model| prefix(model));
    owners.any(|owner| owner.eq_ignore_ascii_case(provider))
}

fn prefix(model: &str) -> Option<&str> {
    Some(model.split_once('/')?.0.trim())
}

fn names_a_preset(model: &str) -> bool {
    prefix(model).and_then(preset).is_some()
}

fn has_key(preset: &Preset) -> bool {
    preset
        .key_variables
        .iter()
        .any(|name| variable(name).is_some())
}

fn implied_provider(flags: &ProviderArguments, config: &Config, wanted: Wanted) -> Result<String> {
    let prefixes = || {
        flags
            .model
            .iter()
            .chain(&config.model)
            .map(|model| config.aliases.get(model).unwrap_or(model))
            .filter_map(|model| prefix(model))
    };
    let is_ready = |name: &&str| {
        config.provider(name).is_some()
            || preset(name).is_some_and(|preset| {
                (!preset.must_be_named && (preset.key_is_optional || has_key(preset)))
                    || (preset.is_plan && login::is_signed_in())
            })
    };
    // With one provider a prefix may be part of its own id, as in OpenRouter's `openai/…`.
    let by_model = prefixes().find(|name| {
        if config.providers.is_empty() {
            is_ready(name)
        } else {
            config.provider(name).is_some()
        }
    });
    if let Some(name) = by_model {
        return Ok(name.to_owned());
    }
    let keyed = presets()
        .iter()
        .filter(|(_, preset)| wanted == Wanted::ForRun && !preset.must_be_named && has_key(preset))
        .map(|(name, _)| name.as_str());
    if let Some(first) = config.providers.keys().next() {
        return Ok(first.clone());
    }
    let candidates: Vec<&str> = keyed.collect();
    match candidates[..] {
        [name] => Ok(name.to_owned()),
        [] => prefixes()
            .find(|name| preset(name).is_some())
            .map(str::to_owned)
            .with_context(|| {
                format!(
                    "no provider is chosen; pass --base-url URL, or --provider with one of {}",
                    preset_names()
                )
            }),
        _ => bail!(
            "keys are set for several providers ({}); choose one with --provider, or name them in the config file",
            candidates.join(", ")
        ),
    }
}

fn models_file(flags: &ProviderArguments) -> Result<ModelsFile> {
    let Some(path) = &flags.models else {
        return Ok(ModelsFile::default());
    };
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read the models file {}", path.display()))?;
    ModelsFile::parse(&text).with_context(|| path.display().to_string())
}

/// The keys that no agent may see.
pub fn keys(flags: &ProviderArguments, config: &Config, gateway: Option<&Gateway>) -> Keys {
    let configured = config
        .providers
        .values()
        .filter_map(|provider| provider.api_key_env.as_ref());
    let built_in = presets().values().flat_map(|preset| &preset.key_variables);
    let variables = flags.api_key_env.iter().chain(configured).chain(built_in);
    let routing = gateway.map(Gateway::routing);
    Keys {
        of_the_host: Vec::new(),
        variables: variables.map(|name| name.trim().to_owned()).collect(),
        values: routing.iter().flat_map(|routing| routing.keys()).collect(),
    }
}
