//! The gateway half of `serve`.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::routing::any;
use crossdex_gateway::{Gateway, Origin, error_response};
use crossdex_server::Guard;
use crossdex_session::Caller;
use crossdex_setup::config::Config;
use crossdex_setup::providers::{ProviderArguments, Wanted, selection};

/// `None` if nothing names a provider.
pub fn open(flags: &ProviderArguments, config: &Config) -> Result<Option<Arc<Gateway>>> {
    if !selection::is_wanted(flags, config) {
        return Ok(None);
    }
    let settings = selection::settings(flags, config, Wanted::ForServe)?;
    Ok(Some(Gateway::new(settings)?))
}

pub fn routes(gateway: Option<Arc<Gateway>>, guard: Guard) -> Router {
    match gateway {
        Some(gateway) => {
            guard.around(crossdex_gateway::router(gateway).route_layer(map_request(note_caller)))
        }
        None => refusing_routes(),
    }
}

/// So that usage is recorded under the token's name.
async fn note_caller(mut request: Request) -> Request {
    if let Some(caller) = request.extensions().get::<Caller>() {
        let origin = Origin {
            token: Some(caller.name.clone()),
            ..Origin::default()
        };
        request.extensions_mut().insert(origin);
    }
    request
}

fn refusing_routes() -> Router {
    let message =
        "no provider is chosen; start crossdex serve with --base-url URL or --provider NAME";
    tracing::warn!(target: "server", "{message}. Sessions run on your own Codex login");
    let refuse =
        any(async move || error_response(StatusCode::SERVICE_UNAVAILABLE, "no_provider", message));
    let routes = Router::new()
        .route("/responses", refuse.clone())
        .route("/models", refuse);
    routes.clone().nest("/v1", routes)
}
