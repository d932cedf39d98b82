//! The checks before Codex starts. Each failure is one line with its cause and its cure.

use anyhow::{Context, Result, anyhow, bail, ensure};
use crossdex_gateway::{Backend, CatalogModel, ListingError, Routing, Wire, is_loopback};
use futures_util::future::join_all;

use crate::config::nearest;
use crate::messages::tell;

/// Of several providers, only the one with the chosen model, or else any one, must work.
pub async fn check_providers(routing: &Routing) -> Result<()> {
    let outcomes = join_all(
        routing
            .backends
            .iter()
            .map(|backend| check_provider(backend)),
    )
    .await;
    let needed = routing
        .default_model
        .as_deref()
        .map(|model| routing.route(model).backend);
    let all_failed = outcomes.iter().all(Result::is_err);
    for (backend, outcome) in routing.backends.iter().zip(outcomes) {
        match outcome {
            Err(error)
                if all_failed
                    || needed
                        .as_ref()
                        .is_some_and(|needed| std::sync::Arc::ptr_eq(needed, backend)) =>
            {
                return Err(error);
            }
            Err(error) => tell(&format!("{error:#}")),
            Ok(()) => {}
        }
    }
    Ok(())
}

/// Asks a provider for its models, and says what to do if that fails.
pub async fn check_provider(backend: &Backend) -> Result<()> {
    let mut listing = backend.discover().await;
    if backend.is_loading() {
        let url = &backend.provider().base_url;
        tell(&format!("{url} is still loading its model; waiting for it"));
        ensure!(
            backend.wait_until_loaded().await,
            "{url} did not finish loading its model; see the server's own log"
        );
        listing = backend.discover().await;
    }
    explain(backend, listing)
}

pub(super) fn explain(backend: &Backend, listing: Result<(), ListingError>) -> Result<()> {
    let provider = backend.provider();
    let (api, endpoint) = match provider.wire {
        Wire::Chat => ("Chat Completions", "chat/completions"),
        Wire::Anthropic => ("Messages", "messages"),
        Wire::Gemini => ("Gemini", "models"),
        Wire::Responses => ("Responses", "responses"),
    };
    let url = &provider.base_url;
    match listing {
        Ok(()) => Ok(()),
        Err(error @ ListingError::NoCatalog(_)) => Err(error.into()),
        Err(ListingError::Unreachable(failure)) if is_loopback(url.host()) => {
            bail!("{failure}; start the server, or correct --base-url")
        }
        Err(ListingError::Unreachable(failure)) => {
            bail!("{failure}; check --base-url, the network and any proxy variables")
        }
        Err(ListingError::KeyRefused(failure)) if provider.key.is_none() => {
            bail!(
                "{url} needs a key ({failure}); put it in a variable and name that with --api-key-env"
            )
        }
        Err(ListingError::KeyRefused(failure)) => {
            bail!(
                "{url} refused the key ({failure}); correct {}",
                provider
                    .key_variable
                    .as_deref()
                    .unwrap_or("it, or store another with `crossdex providers add`")
            )
        }
        Err(ListingError::WrongPath {
            found_under_v1: true,
        }) => {
            bail!("no {api} API answers at {url}; use --base-url {url}/v1")
        }
        Err(ListingError::WrongPath { .. }) => {
            bail!(
                "no {api} API answers at {url}; set --base-url to the part before /{endpoint}, which often ends in /v1, or correct --wire"
            )
        }
        Err(error @ ListingError::NoListing(_)) => {
            tracing::warn!(target: "catalog", "{error}");
            Ok(())
        }
    }
}

/// Refuses a thread whose model is gone.
pub async fn check_thread_can_go_on(routing: &Routing, model: &str) -> Result<()> {
    let served = async {
        let route = routing.find(model).await?;
        route.backend.check_serves(&route.id).await
    };
    served.await.map_err(|reason| anyhow!("this thread's model, {model}, is not available: {reason}. To move the thread to another, name it with --model"))
}

/// A resumed thread's model, else the one in a flag or the config, else the last pick in `/model`,
/// else the first.
pub async fn choose_model(
    routing: &Routing,
    resumed: Option<String>,
    picked: Option<String>,
) -> Result<CatalogModel> {
    let offered: Vec<_> = routing
        .models()
        .into_iter()
        .filter(|model| model.is_offered)
        .map(|model| model.id)
        .collect();
    // It may be another provider's.
    let picked = picked.filter(|id| routing.knows_model(id));
    let name = match resumed.or(routing.default_model.clone()).or(picked) {
        Some(name) => name,
        None => {
            let url = &routing.backends[0].provider().base_url;
            let first = offered
                .first()
                .with_context(|| format!("{url} lists no chat models; name one with --model"))?;
            if offered.len() > 1 {
                tell(&format!(
                    "starting on {first}; choose another with --model, or /model in Codex"
                ));
            }
            first.clone()
        }
    };
    let route = routing.route(&name);
    let backend = &route.backend;
    let id = &route.id;
    if !backend.may_have_model(id) {
        let own_name = routing.name_of(&route);
        let mut others = nearest(
            &own_name,
            offered
                .iter()
                .map(String::as_str)
                .filter(|other| *other != own_name),
        );
        others.truncate(5);
        bail!(
            "{} has no model `{id}`{}; pass --model with one that is listed ({}), or declare it as {} in the config file",
            backend.provider().base_url,
            crossdex_session::did_you_mean(
                &name,
                offered
                    .iter()
                    .map(String::as_str)
                    .filter(|other| *other != own_name)
            ),
            others.join(", "),
            backend.provider().config_key(id)
        );
    }
    backend.discover_window(id).await;
    backend.examine_template(id).await;
    Ok(routing.model(&name))
}

/// A warning, if the model's window is unknown or small.
pub fn window_warning(routing: &Routing, model: &CatalogModel) -> Option<String> {
    let route = routing.route(&model.id);
    route
        .backend
        .window_warning(&route.backend.model(&route.id))
}
