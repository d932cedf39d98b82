//! The routes of Messages, Chat Completions and Gemini.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Path, RawQuery};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use crossdex_translate::{Wire, parse};
use serde_json::json;

use super::answer;
use super::body::read;
use super::errors::error_response;
use crate::exchange::Asker;
use crate::gateway::Gateway;
use crate::origin::Origin;

pub(super) fn routes() -> Router {
    let on = |wire| {
        post(
            async move |Extension(gateway): Extension<Arc<Gateway>>,
                        origin: Option<Extension<Origin>>,
                        headers: HeaderMap,
                        body: Body| {
                answer(
                    &gateway,
                    Asker::on_another_wire(origin, &headers, wire, None),
                    headers,
                    body,
                )
                .await
            },
        )
    };
    let counting = post(async |headers: HeaderMap, body: Body| {
        count(Wire::Anthropic, "input_tokens", headers, body).await
    });
    Router::new()
        .route("/chat/completions", on(Wire::Chat))
        .route("/messages", on(Wire::Anthropic))
        .route("/messages/count_tokens", counting)
        .route("/models/{*action}", post(gemini))
}

/// An estimate, for which no provider is asked.
async fn count(
    wire: Wire,
    member: &str,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    let bytes = read(headers, body).await?;
    let request = parse(wire, &bytes).map_err(|error| {
        error_response(
            StatusCode::BAD_REQUEST,
            "invalid_request",
            &error.to_string(),
        )
    })?;
    Ok(Json(json!({ member: request.tokens() })).into_response())
}

pub(super) async fn gemini(
    Extension(gateway): Extension<Arc<Gateway>>,
    origin: Option<Extension<Origin>>,
    Path(action): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    // A model's name may have slashes and colons of its own.
    let (model, method) = action.rsplit_once(':').unwrap_or_default();
    let wants_events = query.is_some_and(|query| query.split('&').any(|pair| pair == "alt=sse"));
    let streams = match method {
        "countTokens" => return count(Wire::Gemini, "totalTokens", headers, body).await,
        "generateContent" => false,
        "streamGenerateContent" => wants_events,
        _ => {
            return Err(error_response(
                StatusCode::NOT_FOUND,
                "",
                "the methods are generateContent, streamGenerateContent and countTokens",
            ));
        }
    };
    let asker = Asker::on_another_wire(
        origin,
        &headers,
        Wire::Gemini,
        Some((model.to_owned(), streams)),
    );
    let response = answer(&gateway, asker, headers, body).await?;
    if method == "generateContent" || streams {
        return Ok(response);
    }
    // Without events, a stream is a JSON list.
    let (head, whole) = response.into_parts();
    let whole = to_bytes(whole, usize::MAX).await.unwrap_or_default();
    Ok(Response::from_parts(
        head,
        [b"[", &whole[..], b"]"].concat().into(),
    ))
}
