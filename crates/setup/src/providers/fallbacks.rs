//! The check that each fallback names a provider that the user has set up.

use anyhow::{Result, bail};
use crossdex_gateway::GatewaySettings;

use crate::config::{Config, nearest};
use crate::tell;

/// A mistake here would otherwise show only in an outage. A provider that lacks its key still counts.
pub fn check(settings: &GatewaySettings, config: &Config) -> Result<()> {
    let in_use = settings
        .providers
        .iter()
        .filter_map(|provider| provider.name.as_ref());
    let known: Vec<_> = config
        .providers
        .keys()
        .chain(in_use)
        .map(|name| name.to_lowercase())
        .collect();
    // A provider that is only a URL has no name to put first, and a router's own ids begin with a maker.
    let takes_any_id = match &settings.providers[..] {
        [only] if known.iter().all(|name| Some(name) == only.name.as_ref()) => {
            let mut own_ids = only.preset.iter().flat_map(|preset| &preset.known_models);
            only.name.is_none() || own_ids.any(|id| id.contains('/'))
        }
        _ => false,
    };
    warn_of_stray_tables(config, &known);
    let of_models = config.models.values().map(|facts| &facts.fallback);
    let of_providers = config.providers.values().map(|provider| &provider.fallback);
    for name in of_models.chain(of_providers).flatten().flatten() {
        let meant = settings.aliases.get(name.trim()).unwrap_or(name).trim();
        if meant.is_empty() || meant.ends_with('/') {
            bail!("the fallback `{meant}` names no model; write it as `PROVIDER/MODEL`");
        }
        let Some((prefix, _)) = meant.split_once('/') else {
            continue;
        };
        if takes_any_id || known.contains(&prefix.to_lowercase()) {
            continue;
        }
        let likely = nearest(prefix, known.iter().map(String::as_str));
        let example = likely
            .first()
            .copied()
            .or(known.first().map(String::as_str))
            .unwrap_or("PROVIDER");
        bail!(
            "the fallback `{meant}` names no provider of the config file; add [providers.{prefix}], \
             or begin it with one that is there, as in `{example}/MODEL`"
        );
    }
    Ok(())
}

/// A model's own id may begin with its maker, so a table under a name that is nearly a provider's is no error.
fn warn_of_stray_tables(config: &Config, known: &[String]) {
    for key in config.models.keys() {
        let Some((prefix, model)) = key.trim().split_once('/') else {
            continue;
        };
        let prefix = prefix.to_lowercase();
        let is_near = |name: &&String| strsim::osa_distance(name, &prefix) <= 1 + name.len() / 8;
        if let Some(meant) = known.iter().find(is_near)
            && !known.contains(&prefix)
        {
            tell(&format!(
                "[models.\"{key}\"] names no provider, so it may have no effect; did you mean `{meant}/{model}`?"
            ));
        }
    }
}
