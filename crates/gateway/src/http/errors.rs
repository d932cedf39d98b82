//! Errors as HTTP responses.

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use crossdex_translate::{Class, Failure};
use serde_json::json;

/// An error in the shape that OpenAI's clients read.
pub fn error_response(status: StatusCode, code: &str, message: &str) -> Response {
    let kind = if status.is_server_error() {
        "server_error"
    } else {
        "invalid_request_error"
    };
    (
        status,
        Json(json!({ "error": { "message": message, "type": kind, "param": null, "code": code } })),
    )
        .into_response()
}

pub(super) fn failure_response(failure: &Failure) -> Response {
    let (status, code) = failure.for_http();
    let mut response = error_response(
        StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY),
        code,
        &failure.message,
    );
    if failure.is_final || failure.class == Class::Stopped {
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
