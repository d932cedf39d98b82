//! The routes of Messages, Chat Completions and Gemini, and those that count tokens.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Path, RawQuery};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use crossdex_translate::{Wire, parse};
use serde_json::json;

use super::body::read;
use super::errors::error_response;
use super::{answer, models};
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
    let counting =
        |wire| post(async move |headers: HeaderMap, body: Body| count(wire, headers, body).await);
    Router::new()
        .route("/chat/completions", on(Wire::Chat))
        .route("/messages", on(Wire::Anthropic))
        .route("/messages/count_tokens", counting(Wire::Anthropic))
        .route("/responses/input_tokens", counting(Wire::Responses))
        .route("/models/{*action}", post(gemini).get(models::one))
}

/// An estimate, for which no provider is asked.
async fn count(wire: Wire, headers: HeaderMap, body: Body) -> Result<Response, Response> {
    let bytes = read(headers, body).await?;
    let request = parse(wire, &bytes).map_err(|error| {
        error_response(
            StatusCode::BAD_REQUEST,
            "invalid_request",
            &error.to_string(),
        )
    })?;
    let tokens = request.tokens();
    let count = match wire {
        Wire::Gemini => json!({ "totalTokens": tokens }),
        Wire::Anthropic => json!({ "input_tokens": tokens }),
        Wire::Chat | Wire::Responses => {
            json!({ "object": "response.input_tokens", "input_tokens": tokens })
        }
    };
    Ok(Json(count).into_response())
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
        "countTokens" => return count(Wire::Gemini, headers, body).await,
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
