//! The providers that this machine has without any config: a login, keys, and servers.

use std::time::Duration;

use crossdex_gateway::{BaseUrl, presets};
use futures_util::future::join_all;
use serde_json::Value;

use crate::codex::login;
use crate::config::{Config, ProviderConfig};
use crate::variables::variable;

/// A list such as `ollama,vllm=http://localhost:9000/v1`, or `none`.
const SERVERS_VARIABLE: &str = "CROSSDEX_LOCAL_SERVERS";
const USUAL_SERVERS: &str = "llamacpp,ollama,lmstudio,vllm";
const TIMEOUT: Duration = Duration::from_secs(2);

/// A provider that can be used with no config.
pub struct Found {
    /// Of a preset.
    pub name: String,
    /// If it is not the preset's.
    pub base_url: Option<BaseUrl>,
    /// How it was found.
    pub sign: String,
    pub is_by_a_key: bool,
}

/// Looks for keys, logins and local servers.
pub async fn on_this_machine() -> Vec<Found> {
    let mut found = Vec::new();
    if login::is_signed_in() {
        found.push(Found {
            name: "chatgpt".to_owned(),
            base_url: None,
            sign: "your Codex login".to_owned(),
            is_by_a_key: false,
        });
    }
    for (name, preset) in presets()
        .iter()
        .filter(|(_, preset)| !preset.must_be_named && preset.base_url.is_some())
    {
        if let Some(key) = preset
            .key_variables
            .iter()
            .find(|key| variable(key).is_some())
        {
            found.push(Found {
                name: name.clone(),
                base_url: None,
                sign: format!("{key} is set"),
                is_by_a_key: true,
            });
        }
    }
    let servers = variable(SERVERS_VARIABLE).unwrap_or(USUAL_SERVERS.to_owned());
    for server in join_all(servers.split(',').map(answering))
        .await
        .into_iter()
        .flatten()
    {
        if found.iter().all(|other| other.name != server.name) {
            found.push(server);
        }
    }
    found
}

/// Any program may have such a port, so only one that lists a model counts.
async fn answering(server: &str) -> Option<Found> {
    let (name, moved) = server
        .split_once('=')
        .map_or((server, None), |(name, url)| (name, Some(url)));
    let name = name.trim().to_lowercase();
    let usual = presets()
        .get(&name)
        .filter(|preset| preset.is_local)?
        .base_url
        .as_deref();
    let url: BaseUrl = moved.or(usual)?.parse().ok()?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_built_in_root_certs(false)
        .timeout(TIMEOUT);
    let client = client
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .ok()?;
    let listing: Value = client
        .get(format!("{url}/models"))
        .send()
        .await
        .ok()?
        .json()
        .await
        .ok()?;
    listing["data"][0]["id"].as_str()?;
    Some(Found {
        name,
        sign: format!("a server at {url}"),
        base_url: moved.map(|_| url),
        is_by_a_key: false,
    })
}

/// As if the config file named them, in this order.
pub fn adopt(found: Vec<Found>, config: &mut Config) {
    for Found { name, base_url, .. } in found {
        config.providers.insert(
            name,
            ProviderConfig {
                base_url,
                ..ProviderConfig::default()
            },
        );
    }
}
