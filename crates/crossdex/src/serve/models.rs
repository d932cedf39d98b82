//! The gateway half of `serve`.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{from_fn, map_request, map_request_with_state};
use axum::response::Response;
use crossdex_gateway::{Origin, error_response, in_clients_shape};
use crossdex_server::Guard;
use crossdex_session::Caller;
use crossdex_setup::providers::GatewaySlot;

const NO_PROVIDER: &str = "no provider is chosen; run `crossdex providers add NAME`, or start crossdex serve with --base-url URL or --provider NAME";

/// The gateway's routes, behind this guard.
pub fn routes(slot: Arc<GatewaySlot>, guard: Guard) -> Router {
    if slot.get().is_none() {
        tracing::warn!(target: "server", "{NO_PROVIDER}. Sessions run on your own Codex login");
    }
    let guarded = guard.around(crossdex_gateway::router().route_layer(map_request(note_caller)));
    guarded
        .route_layer(map_request_with_state(slot, find_gateway))
        .route_layer(from_fn(in_clients_shape))
}

async fn find_gateway(
    State(slot): State<Arc<GatewaySlot>>,
    mut request: Request,
) -> Result<Request, Response> {
    let gateway = slot.get().ok_or_else(|| {
        error_response(StatusCode::SERVICE_UNAVAILABLE, "no_provider", NO_PROVIDER)
    })?;
    request.extensions_mut().insert(gateway.clone());
    Ok(request)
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
