//! Errors of the host API.

use axum::Json;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use crossdex_session::Error;
use serde_json::json;

/// DigitalOcean's clients read two shapes, so one object has both.
pub fn error_response(status: StatusCode, message: &str) -> Response {
    let id = status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
    (status, Json(json!({ "id": id, "message": message, "error": { "code": status.as_u16(), "message": message } })))
        .into_response()
}

pub(super) struct Refusal(StatusCode, String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Unauthorized(_) => StatusCode::UNAUTHORIZED,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

impl From<BytesRejection> for Refusal {
    fn from(rejection: BytesRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        error_response(self.0, &self.1)
    }
}
