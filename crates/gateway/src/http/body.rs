//! Reading a request's body, within limits.

use std::io::Read;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::StreamExt;

use super::errors::error_response;

pub(crate) const LARGEST_BODY: usize = 256 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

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
    match tokio::task::spawn_blocking(move || compression.unpack(&packed))
        .await
        .unwrap_or_else(|error| Err(error.into()))
    {
        Ok(bytes) if bytes.len() > LARGEST_BODY => Err(too_large()),
        Ok(bytes) => Ok(bytes.into()),
        Err(error) => Err(invalid(&format!(
            "the request cannot be decompressed: {error}"
        ))),
    }
}

impl Compression {
    /// Stops one byte past the limit.
    fn unpack(self, packed: &[u8]) -> std::io::Result<Vec<u8>> {
        let reader: Box<dyn Read> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        };
        let mut bytes = Vec::new();
        reader
            .take(LARGEST_BODY as u64 + 1)
            .read_to_end(&mut bytes)
            .map(|_| bytes)
    }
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
