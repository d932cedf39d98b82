//! The HTTP face of the gateway.

mod body;
pub mod errors;
mod websocket;

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use crossdex_translate::Transport;
use futures_util::stream;
use serde_json::{Value, json};

use self::body::read;
use self::errors::{error_response, failure_response};
use crate::exchange::{self, Asker, ClientKind, Exchange};
use crate::gateway::Gateway;
use crate::origin::Origin;

/// `/responses` and `/models`, also under `/v1`. Who may call them is the caller's to check.
pub fn router(gateway: Arc<Gateway>) -> Router {
    let routes = Router::new()
        .route("/responses", post(responses).get(websocket::upgrade))
        .route("/responses/compact", post(compact))
        .route("/models", get(models));
    routes.clone().nest("/v1", routes).with_state(gateway)
}

async fn models(State(gateway): State<Arc<Gateway>>) -> Response {
    let routing = gateway.routing();
    routing.freshen().await;
    Json(routing.catalog(&routing.models())).into_response()
}

/// The older form of remote compaction, whose answer is the whole new history.
async fn compact(
    State(gateway): State<Arc<Gateway>>,
    origin: Option<Extension<Origin>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Response> {
    let origin = Origin::of(origin, &headers);
    let mut request: Value =
        serde_json::from_slice(&read(headers, body).await?).unwrap_or_default();
    let Some(items) = request.get_mut("input").and_then(Value::as_array_mut) else {
        return Err(error_response(
            StatusCode::BAD_REQUEST,
            "invalid_request",
            "send a JSON object whose `input` is a list",
        ));
    };
    let mut output: Vec<_> = items
        .iter()
        .filter(|item| item["role"] == "user")
        .cloned()
        .collect();
    items.push(json!({ "type": "compaction_trigger" }));
    let response = exchange::ask(&gateway, origin, &request)
        .await
        .map_err(|failure| failure_response(&failure))?;
    output.extend(response["output"].as_array().cloned().unwrap_or_default());
    let [id, created_at, usage] = ["id", "created_at", "usage"].map(|member| &response[member]);
    Ok(Json(
        json!({ "id": id, "object": "response.compaction", "created_at": created_at, "output": output, "usage": usage }),
    ))
}

async fn responses(
    State(gateway): State<Arc<Gateway>>,
    origin: Option<Extension<Origin>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    let asker = Asker::of(origin, &headers, Transport::Stream);
    let client_kind = asker.client_kind;
    let mut exchange = Exchange::start(&gateway, read(headers, body).await?, asker)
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
        return Ok(([(CONTENT_TYPE, "application/json")], whole).into_response());
    }
    // Codex acts rightly only on errors inside a stream. Other clients expect a status, so theirs
    // waits for the provider.
    if client_kind != ClientKind::Codex {
        exchange.advance().await;
        if let Some(failure) = exchange
            .failure
            .as_ref()
            .filter(|_| !exchange.reply.has_output())
        {
            return Err(failure_response(failure));
        }
    }
    let events = stream::unfold(Box::new(exchange), |mut exchange| async {
        exchange
            .next_events()
            .await
            .map(|events| (Ok::<_, Infallible>(events), exchange))
    });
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
        Body::from_stream(events),
    )
        .into_response())
}
