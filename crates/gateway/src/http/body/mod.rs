//! Reading a request's body, within limits.

mod unpacking;

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::StreamExt;

use self::unpacking::{Compression, Trouble};
use super::errors::error_response;

pub(crate) const LARGEST_BODY: usize = 256 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub(crate) async fn read(headers: HeaderMap, body: Body) -> Result<Bytes, Response> {
    let encoding = headers
        .get(CONTENT_ENCODING)
        .map(|name| name.as_bytes().trim_ascii().to_ascii_lowercase());
    // The headers are a view of the connection's read buffer.
    drop(headers);
    let compression = match encoding.as_deref() {
        None | Some(b"" | b"identity") => return collect(body).await,
        Some(b"gzip" | b"x-gzip") => Compression::Gzip,
        Some(b"zstd") => Compression::Zstd,
        Some(_) => {
            let message = "send the request uncompressed, or with one of zstd and gzip";
            return Err(error_response(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "invalid_request",
                message,
            ));
        }
    };
    let packed = collect(body).await?;
    compression
        .unpack(packed)
        .await
        .map_err(|trouble| match trouble {
            Trouble::TooLarge => too_large(),
            Trouble::NoRoom => error_response(
                StatusCode::SERVICE_UNAVAILABLE,
                "server_error",
                "too many large compressed requests are under way; try again in a moment",
            ),
            Trouble::Broken(error) => {
                invalid(&format!("the request cannot be decompressed: {error}"))
            }
        })
}

/// Into one buffer of the announced size: collecting the frames first would hold the request twice.
async fn collect(body: Body) -> Result<Bytes, Response> {
    let announced = usize::try_from(body.size_hint().lower())
        .ok()
        .filter(|size| *size <= LARGEST_BODY);
    let mut bytes = Vec::with_capacity(announced.ok_or_else(too_large)?);
    let mut frames = body.into_data_stream();
    let stalled = |_| {
        error_response(
            StatusCode::REQUEST_TIMEOUT,
            "invalid_request",
            "the rest of the request never came",
        )
    };
    while let Some(frame) = tokio::time::timeout(LONGEST_SILENCE, frames.next())
        .await
        .map_err(stalled)?
    {
        let frame = frame.map_err(|_| invalid("the request was cut short"))?;
        if bytes.len() + frame.len() > LARGEST_BODY {
            return Err(too_large());
        }
        bytes.extend_from_slice(&frame);
    }
    Ok(bytes.into())
}

fn invalid(message: &str) -> Response {
    error_response(StatusCode::BAD_REQUEST, "invalid_request", message)
}

fn too_large() -> Response {
    let message = format!(
        "the request is over the limit of {} MiB",
        LARGEST_BODY >> 20
    );
    error_response(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", &message)
}
