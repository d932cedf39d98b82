//! The host's REST routes, in the shapes of DigitalOcean's session API, with additions of our own.

mod address;
mod commands;
mod configs;
mod exec;
mod files;
mod ports;
mod requests;
mod sessions;
mod stdin;
mod stream;
mod transfers;
mod triggers;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn;
use axum::routing::{any, get, post, put};
use axum::{Json, Router};
use crossdex_server::Routes;
use crossdex_session::PREFIXES;
use serde_json::Value;
use tower_http::timeout::RequestBodyTimeoutLayer;

pub use self::address::Address;
use self::requests::{LARGEST_BODY, not_offered, refuse_what_is_announced_too_large};
use self::transfers::ApiState;
use crate::host::Host;

const LONGEST_SILENCE: Duration = Duration::from_secs(120);

/// The API's routes, apart by what a token must be allowed.
pub fn routes(host: Arc<Host>, address: Address) -> Routes {
    let description = async || {
        // The file is our own, and has more aliases than the guard against strangers' files allows.
        let options = serde_saphyr::options! { budget: None };
        Json(
            serde_saphyr::from_str_with_options::<Value>(include_str!("openapi.yaml"), options)
                .unwrap_or_default(),
        )
    };
    let open = Router::new()
        .route("/openapi.json", get(description))
        .route("/tickets/{ticket}", get(transfers::fetch))
        .route("/tickets/{ticket}/{part}", put(transfers::put_part))
        .merge(triggers::open());
    let api = ApiState {
        host,
        transfers: Arc::default(),
        stdins: Arc::default(),
        address,
    };
    let under_both = |routes: Router<ApiState>| {
        let routes = routes.layer(RequestBodyTimeoutLayer::new(LONGEST_SILENCE));
        PREFIXES
            .iter()
            .fold(Router::new(), |all, prefix| {
                all.nest(prefix, routes.clone())
            })
            .with_state(api.clone())
    };
    Routes {
        watching: under_both(watching()),
        driving: under_both(driving()),
        open: under_both(open).route("/openapi.json", get(description)),
    }
}

fn watching() -> Router<ApiState> {
    Router::new()
        .route("/host", get(sessions::about))
        .route("/agent", get(sessions::agent))
        .route("/sessions", get(sessions::list))
        .route("/sessions/{id}", get(sessions::show))
        .route("/sessions/{id}/events", get(stream::events))
        .route("/sessions/{id}/stream", get(stream::events))
        .route("/sessions/{id}/snapshot", get(sessions::snapshot))
        .merge(configs::watching())
        .merge(triggers::watching())
        .route("/{*other}", any(async || not_offered("this route")))
}

fn driving() -> Router<ApiState> {
    commands::routes()
        .route("/sessions", post(sessions::create))
        .route("/sessions/import", post(sessions::import))
        .route("/jobs", post(sessions::start_job))
        .route("/sessions/{id}/resume", post(sessions::resume))
        .route("/sessions/{id}/variables", post(sessions::lend_variables))
        .route("/sessions/{id}/fork", post(sessions::fork))
        .route("/sessions/{id}/port-forward/{port}", get(ports::forward))
        .route("/sessions/{id}/sandbox/exec", post(exec::exec))
        .route(
            "/sessions/{id}/sandbox/exec/{exec}/stdin",
            post(exec::stdin),
        )
        .merge(configs::driving())
        .merge(triggers::driving())
        .route(
            "/sessions/{id}/workspace/transfers",
            post(transfers::create),
        )
        .route(
            "/sessions/{id}/workspace/transfers/{transfer}/part-upload-urls",
            post(transfers::part_urls),
        )
        .route(
            "/sessions/{id}/workspace/transfers/{transfer}/commit",
            post(transfers::commit),
        )
        .route(
            "/sessions/{id}/workspace/transfers/{transfer}/cancel",
            post(transfers::cancel),
        )
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(from_fn(refuse_what_is_announced_too_large))
        // These have a limit of their own, or no body.
        .route("/sessions/{id}/workspace/upload", post(files::upload))
        .route("/sessions/{id}/workspace/download", get(files::download))
        .route(
            "/sessions/{id}/workspace/transfers/{transfer}",
            get(transfers::show),
        )
}
