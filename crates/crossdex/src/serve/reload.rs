//! Reading the providers again on SIGHUP.

use std::sync::Arc;

use anyhow::{Context, Result};
use crossdex_gateway::Gateway;
use crossdex_host::Host;
use crossdex_setup::config::Config;
use crossdex_setup::providers::{ProviderArguments, Wanted, selection};
use tokio::signal::unix::Signal;

/// The providers' URLs, for the log.
pub fn upstreams(gateway: &Gateway) -> String {
    let routing = gateway.routing();
    let urls: Vec<_> = routing
        .providers()
        .map(|provider| provider.base_url.to_string())
        .collect();
    urls.join(" ")
}

pub async fn on_each(
    mut hangups: Signal,
    gateway: Option<Arc<Gateway>>,
    host: Option<Arc<Host>>,
    flags: ProviderArguments,
) {
    while hangups.recv().await.is_some() {
        match reload(gateway.clone(), flags.clone()).await {
            Ok(upstream) => {
                if let Some(host) = &host {
                    host.forget_models().await;
                }
                tracing::info!(target: "server", upstream, "reloaded the config");
            }
            Err(error) => tracing::error!(target: "server", "keeping the old config: {error:#}"),
        }
    }
}

async fn reload(gateway: Option<Arc<Gateway>>, flags: ProviderArguments) -> Result<String> {
    let gateway =
        gateway.context("this server was started with no provider, so it must be restarted")?;
    // A key's command may take its time.
    let reloading = tokio::task::spawn_blocking(move || {
        let config = Config::load(flags.config.as_deref())?;
        gateway.reload(selection::settings(&flags, &config, Wanted::ForServe)?)?;
        Ok(upstreams(&gateway))
    });
    reloading.await?
}
