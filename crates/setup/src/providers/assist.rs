//! The search and the vision model of the config file, as the gateway takes them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use crossdex_gateway::{
    Key, Provider, SearchEngine, SearchService, SearchSettings, VisionSettings,
};

use super::key::key_in;
use crate::config::{Config, SearchConfig};
use crate::home;

const MOST_PER_TURN: u32 = 8;

pub(super) fn search(config: &Config) -> Result<Option<SearchSettings>> {
    let Some(search) = &config.search else {
        return Ok(None);
    };
    ensure!(
        search
            .price
            .is_none_or(|price| price.is_finite() && price >= 0.0),
        "the price under [search] must be zero or more"
    );
    let engine = match (search.service, &search.model) {
        (Some(service), None) => SearchEngine::Service(
            service,
            Box::new(service_of(service, search, config).context("[search]")?),
        ),
        (None, Some(model)) => SearchEngine::Model(model.trim().to_owned()),
        _ => bail!("[search] needs either `service` or `model`"),
    };
    let most_per_turn = search.max_per_turn.map_or(MOST_PER_TURN, u32::from) as usize;
    Ok(Some(SearchSettings {
        engine,
        most_per_turn,
        price: search.price,
    }))
}

pub(super) fn search_key_variable(config: &Config) -> Option<&str> {
    let search = config.search.as_ref()?;
    search
        .api_key_env
        .as_deref()
        .map(str::trim)
        .or_else(|| Some(search.service?.account()?.1))
}

fn service_of(service: SearchService, search: &SearchConfig, config: &Config) -> Result<Provider> {
    let account = service.account();
    let usual_url = || account.as_ref()?.0.parse().ok();
    let url = search
        .base_url
        .clone()
        .or_else(usual_url)
        .context("searxng needs the `base_url` of your own instance")?;
    let key = match search_key_variable(config) {
        Some(name) => Some(Key::fixed(key_in(name, config)?).map_err(|trouble| anyhow!(trouble))?),
        None => None,
    };
    Ok(Provider {
        key,
        key_header: account.map(|(_, _, header)| header),
        ..Provider::at(url)
    })
}

pub(super) fn vision(config: &Config) -> Result<Option<VisionSettings>> {
    let Some(model) = &config.vision_model else {
        return Ok(None);
    };
    let folder = home::state()?.join("image-descriptions");
    home::create_private_folder(&folder)?;
    Ok(Some(VisionSettings {
        model: model.trim().to_owned(),
        folder,
    }))
}
