//! Refusals, in the shape that each route's clients read.

use std::io::{self, ErrorKind};

use axum::Json;
use axum::extract::{OriginalUri, Request};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use crossdex_session::{Error, PREFIXES};
use serde_json::json;

/// DigitalOcean's clients read two shapes, so one object has both.
fn for_the_host_api(status: StatusCode, message: &str) -> Response {
    let id = status
        .canonical_reason()
        .unwrap_or_default()
        .to_lowercase()
        .replace(' ', "_");
    (status, Json(json!({ "id": id, "message": message, "error": { "code": status.as_u16(), "message": message } })))
        .into_response()
}

/// An error of the host API or the page: its status and its message.
pub struct Refusal(pub StatusCode, pub String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Unauthorized(_) => StatusCode::UNAUTHORIZED,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) | Error::CalledOff => StatusCode::CONFLICT,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

/// From work on a workspace's files.
impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::FileTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let retry = (self.0 == StatusCode::SERVICE_UNAVAILABLE).then_some([(RETRY_AFTER, "1")]);
        (retry, for_the_host_api(self.0, &self.1)).into_response()
    }
}

/// For a request that is turned away before it reaches its route.
pub(crate) fn turn_away(
    request: &Request,
    status: StatusCode,
    code: &str,
    message: &str,
) -> Response {
    let uri = request
        .extensions()
        .get::<OriginalUri>()
        .map_or(request.uri(), |original| &original.0);
    if PREFIXES.iter().any(|prefix| uri.path().starts_with(prefix)) {
        return for_the_host_api(status, message);
    }
    // Any other route is taken to be the gateway's, whose clients read OpenAI's shape.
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
