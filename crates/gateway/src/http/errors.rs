//! Errors as HTTP responses.

use axum::Extension;
use axum::Json;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::header::CONTENT_LENGTH;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use crossdex_translate::{Class, Failure};
use crossdex_translate::{Wire, error_body, error_for};
use serde_json::Value;

/// An error in the shape that OpenAI's clients read.
pub fn error_response(status: StatusCode, code: &str, message: &str) -> Response {
    (
        status,
        Json(error_body(Wire::Responses, status.as_u16(), code, message)),
    )
        .into_response()
}

/// On a response that is in its client's shape already.
#[derive(Clone)]
struct Shaped;

/// The wire whose form a route answers in. The routes of models are shared, so there the headers decide.
pub(super) fn wire_of(path: &str, headers: &HeaderMap) -> Wire {
    let Some((before, after)) = path.split_once("/models") else {
        return if path.contains("/messages") {
            Wire::Anthropic
        } else {
            Wire::Responses
        };
    };
    let has_a_method = after.ends_with("Content") || after.ends_with(":countTokens");
    if before.ends_with("/v1beta") || has_a_method || headers.contains_key("x-goog-api-key") {
        Wire::Gemini
    } else if headers.contains_key("anthropic-version") {
        Wire::Anthropic
    } else {
        Wire::Responses
    }
}

/// Rewrites OpenAI's shape, in which guards and limits refuse, on the routes of wires that have their own.
pub async fn in_clients_shape(request: Request, next: Next) -> Response {
    let wire = wire_of(request.uri().path(), request.headers());
    if wire == Wire::Responses {
        return next.run(request).await;
    }
    let response = next.run(request).await;
    if response.status().is_success() || response.extensions().get::<Shaped>().is_some() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let body: Value = serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap_or_default())
        .unwrap_or_default();
    let message = body["error"]["message"]
        .as_str()
        .or(head.status.canonical_reason())
        .unwrap_or_default();
    let body = Json(error_body(wire, head.status.as_u16(), "", message));
    head.headers.remove(CONTENT_LENGTH);
    (head, body).into_response()
}

pub(super) fn failure_response(failure: &Failure) -> Response {
    failure_on(Wire::Responses, failure)
}

pub(super) fn failure_on(wire: Wire, failure: &Failure) -> Response {
    let (status, body) = error_for(wire, failure);
    let mut response = (
        StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY),
        Extension(Shaped),
        Json(body),
    )
        .into_response();
    // Claude Code would try a refused key ten times.
    let is_hopeless =
        wire != Wire::Responses && matches!(failure.class, Class::Auth | Class::OutOfMoney);
    if is_hopeless || failure.is_final || failure.class == Class::Stopped {
        response
            .headers_mut()
            .insert("x-should-retry", HeaderValue::from_static("false"));
    }
    if let Some(wait) = failure.retry_after {
        response
            .headers_mut()
            .insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).into());
    }
    response
}
