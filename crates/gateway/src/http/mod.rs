//! The HTTP face of the gateway.

mod body;
mod compact;
pub mod errors;
mod events;
mod models;
mod other_wires;
mod plan;
mod websocket;

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use bytes::Bytes;
use crossdex_translate::Transport;
use futures_util::{StreamExt, stream};

use self::body::read;
use self::errors::failure_on;
use crate::exchange::{Asker, ClientKind, Exchange};
use crate::gateway::Gateway;
use crate::origin::Origin;

/// The routes of all client wires, also under `/v1`. Who may call them is the caller's to check.
/// Each request must have its `Arc<Gateway>` as an extension.
pub fn router() -> Router {
    let routes = Router::new()
        .route("/responses", post(responses).get(websocket::upgrade))
        .route("/responses/compact", post(compact::compact))
        .merge(other_wires::routes())
        .route("/models", get(models::list))
        .route("/alpha/search", post(plan::relay))
        .route("/alpha/notes/v2/{operation}", post(plan::relay))
        .route("/alpha/history/v2/{operation}", post(plan::relay))
        .route("/images/generations", post(plan::relay))
        .route("/images/edits", post(plan::relay));
    routes
        .clone()
        .nest("/v1", routes)
        .route("/v1beta/models", get(models::list))
        .route(
            "/v1beta/models/{*action}",
            post(other_wires::gemini).get(models::one),
        )
}

async fn responses(
    Extension(gateway): Extension<Arc<Gateway>>,
    origin: Option<Extension<Origin>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    answer(
        &gateway,
        Asker::of(origin, &headers, Transport::Stream),
        headers,
        body,
    )
    .await
}

async fn answer(
    gateway: &Arc<Gateway>,
    asker: Asker,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    let (client_kind, wire) = (asker.client_kind, asker.form.wire);
    let failure_response = |failure: &_| failure_on(wire, failure);
    // Other clients may read every `data` line as JSON.
    let done = asker
        .is_of_open_responses
        .then(|| Bytes::from_static(b"data: [DONE]\n\n"));
    let mut exchange = Exchange::start(gateway, read(headers, body).await?, asker)
        .await
        .map_err(|failure| {
            tracing::warn!(target: "gateway", "refused a request: {failure}");
            failure_response(&failure)
        })?;
    if !exchange.is_streamed {
        let whole = exchange
            .whole()
            .await
            .map_err(|failure| failure_response(&failure))?;
        let kind = [(CONTENT_TYPE, "application/json")];
        return Ok((kind, changed_members(&exchange), whole).into_response());
    }
    let meters = match exchange.plans_answer().await {
        Some(heard) if !heard.status.is_success() => return Err(plan::as_heard(heard)),
        heard => heard.map(|heard| heard.headers),
    };
    // Codex acts rightly only on errors inside a stream. Other clients expect a status, so theirs
    // waits for the provider.
    if client_kind != ClientKind::Codex {
        exchange.begin_answer().await;
        if let Some(failure) = exchange
            .failure
            .as_ref()
            .filter(|_| !exchange.reply.has_output())
        {
            return Err(failure_response(failure));
        }
    }
    let changed = changed_members(&exchange);
    let events = events::of(exchange).chain(stream::iter(done));
    // Without the first, Codex counts reasoning envelopes on top of the reported usage. The second
    // is for nginx.
    let hints = [
        ("x-reasoning-included", "true"),
        ("x-accel-buffering", "no"),
    ];
    Ok((
        [
            (CONTENT_TYPE, "text/event-stream"),
            (CACHE_CONTROL, "no-cache"),
        ],
        hints,
        meters,
        changed,
        Body::from_stream(events.map(Ok::<_, Infallible>)),
    )
        .into_response())
}

/// The header that declares what the provider does not get as the client wrote it.
fn changed_members(exchange: &Exchange) -> Option<[(&'static str, String); 1]> {
    Some([("x-crossdex-changed", exchange.changed_members()?)])
}
