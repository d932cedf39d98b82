//! Reading a request's parts, for every route.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_LENGTH;
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use crossdex_server::Refusal;
use crossdex_session::{Error, SessionId};
use serde::de::DeserializeOwned;

use crate::host::Host;
use crate::workspace::manifest;

/// Room for a frame of the largest size, in base64.
pub(super) const LARGEST_BODY: usize = 96 << 20;

pub(super) type Outcome<T> = Result<T, Refusal>;
pub(super) type Body = Result<Bytes, BytesRejection>;
pub(super) type Hosted = State<Arc<Host>>;

pub(super) async fn refuse_what_is_announced_too_large(
    request: Request,
    next: Next,
) -> Outcome<Response> {
    let announced = request
        .headers()
        .get(CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse().ok());
    if announced > Some(LARGEST_BODY) {
        Err(too_large())
    } else {
        Ok(next.run(request).await)
    }
}

pub(super) fn not_offered(what: &str) -> Refusal {
    Refusal(
        StatusCode::NOT_IMPLEMENTED,
        format!("crossdex does not offer {what}; /openapi.json lists what it does"),
    )
}

pub(super) fn session_id(text: &str) -> Outcome<SessionId> {
    id_of("session", text)
}

/// The id in a path, of a thing of this kind.
pub(super) fn id_of(kind: &str, text: &str) -> Outcome<uuid::Uuid> {
    Ok(text.parse().map_err(|_| {
        Error::NotFound(format!(
            "there is no {kind} {text:.80}; the path takes an id, not a name"
        ))
    })?)
}

/// Does work that may take long on another thread than the sessions'.
pub(super) async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Outcome<T> {
    Ok(tokio::task::spawn_blocking(work)
        .await
        .map_err(std::io::Error::other)?)
}

/// Reads a JSON body. No body is an empty object.
pub(super) fn parse<T: DeserializeOwned>(body: Body) -> Outcome<T> {
    let bytes = body.map_err(unreadable_body)?;
    let json = if bytes.trim_ascii().is_empty() {
        b"{}"
    } else {
        &*bytes
    };
    Ok(serde_json::from_slice(json).map_err(|error| {
        Error::Invalid(format!(
            "the body is not the JSON that this route takes: {error}"
        ))
    })?)
}

/// A body that may be a manifest, unless it is too large for one.
pub(super) fn manifest_in(body: Body) -> Outcome<Bytes> {
    let body = body.map_err(unreadable_body)?;
    if body.len() > manifest::LARGEST {
        return Err(Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            "a manifest may be at most 1 MiB".to_owned(),
        ));
    }
    Ok(body)
}

pub(super) fn query<T: DeserializeOwned>(uri: &Uri) -> Outcome<T> {
    Ok(axum::extract::Query::try_from_uri(uri)
        .map_err(|error| Error::Invalid(error.body_text()))?
        .0)
}

pub(super) fn too_large() -> Refusal {
    Refusal(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("a request may be at most {} MiB", LARGEST_BODY >> 20),
    )
}

pub(super) fn unreadable_body(rejection: BytesRejection) -> Refusal {
    match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        status => Refusal(status, rejection.body_text()),
    }
}
