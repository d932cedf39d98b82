//! The checks before Codex starts. Each failure is one line with its cause and its cure.

use anyhow::{Context, Result, bail};
use crossdex_gateway::{Gateway, ListingError, Model, is_loopback};

use crate::tell;

pub async fn check_provider(gateway: &Gateway) -> Result<()> {
    let provider = gateway.provider();
    let url = &provider.base_url;
    match gateway.discover().await {
        Ok(()) => Ok(()),
        Err(ListingError::Unreachable(failure)) if is_loopback(url.host()) => {
            bail!("{failure}; start the server, or correct --base-url")
        }
        Err(ListingError::Unreachable(failure)) => {
            bail!("{failure}; check --base-url, the network and any proxy variables")
        }
        Err(ListingError::KeyRefused(failure)) if provider.key.is_none() => {
            bail!("{url} needs a key ({failure}); put it in a variable and name that with --api-key-env")
        }
        Err(ListingError::KeyRefused(failure)) => {
            bail!("{url} refused the key ({failure}); correct {}", provider.key_variable.as_deref().unwrap_or("it"))
        }
        Err(ListingError::WrongPath { found_under_v1: true }) => {
            bail!("no Chat Completions API answers at {url}; use --base-url {url}/v1")
        }
        Err(ListingError::WrongPath { .. }) => {
            bail!(
                "no Chat Completions API answers at {url}; set --base-url to the part before /chat/completions, which often ends in /v1"
            )
        }
        Err(error @ ListingError::NoListing(_)) => {
            tracing::warn!(target: "catalog", "{error}");
            Ok(())
        }
    }
}

/// A resumed thread's model, else the one in a flag or the config, else the last pick in `/model`, else the first.
pub async fn choose_model(gateway: &Gateway, resumed: Option<String>, picked: Option<String>) -> Result<Model> {
    let offered: Vec<_> = gateway.models().into_iter().filter(|model| model.is_offered).map(|model| model.id).collect();
    // Both may be another provider's.
    let [resumed, picked] = [resumed, picked].map(|id| id.filter(|id| gateway.knows_model(id)));
    let named = gateway.default_model.as_deref().map(|id| gateway.bare_id(id).to_owned());
    let id = match resumed.or(named).or(picked) {
        Some(id) => id,
        None => {
            let first = offered.first().with_context(|| {
                format!("{} lists no chat models; name one with --model", gateway.provider().base_url)
            })?;
            if offered.len() > 1 {
                tell(&format!("starting on {first}; choose another with --model, or /model in Codex"));
            }
            first.clone()
        }
    };
    if !gateway.may_have_model(&id) {
        let likeness =
            |other: &&String| (strsim::jaro_winkler(&other.to_lowercase(), &id.to_lowercase()) * 1000.0) as i64;
        let mut others: Vec<_> = offered.iter().filter(|other| **other != id).collect();
        others.sort_by_key(|other| -likeness(other));
        let nearest: Vec<_> = others.into_iter().take(5).map(String::as_str).collect();
        bail!(
            "{} has no model `{id}`; pass --model with one that it lists ({}), or declare it as {} in the config file",
            gateway.provider().base_url,
            nearest.join(", "),
            gateway.provider().config_key(&id)
        );
    }
    gateway.discover_window(&id).await;
    let model = Model { is_offered: true, ..gateway.model(&id) };
    if let Some(warning) = gateway.window_warning(&model) {
        tell(&warning);
    }
    Ok(model)
}
