//! Lets the page tell a slow answer from a stalled one. A merge or a check may take an hour.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tokio::time::timeout;

const PULSE: Duration = Duration::from_secs(4);
const LONGEST_ANSWER: usize = 1 << 20;

/// Sends a space now and then until a post has its answer, which is JSON and names its own status if it is an error.
/// The work goes on if the page leaves.
pub(crate) async fn with_a_pulse(request: Request, next: Next) -> Response {
    if request.method() != Method::POST {
        return next.run(request).await;
    }
    let (head, body) = request.into_parts();
    let body = match to_bytes(body, crate::form::LARGEST).await {
        Ok(body) => Body::from(body),
        Err(_) => return StatusCode::PAYLOAD_TOO_LARGE.into_response(),
    };
    let mut work = tokio::spawn(next.run(Request::from_parts(head, body)));
    if let Ok(ended) = timeout(PULSE, &mut work).await {
        return ended.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response());
    }
    let pieces = stream::unfold(Some(work), |work| async {
        let mut work = work?;
        let (piece, rest) = match timeout(PULSE, &mut work).await {
            Ok(ended) => (
                to_bytes(ended.ok()?.into_body(), LONGEST_ANSWER)
                    .await
                    .ok()?,
                None,
            ),
            Err(_) => (Bytes::from_static(b" "), Some(work)),
        };
        Some((Ok::<_, Infallible>(piece), rest))
    });
    (
        [
            ("x-accel-buffering", "no"),
            ("content-type", "application/json"),
        ],
        Body::from_stream(pieces),
    )
        .into_response()
}
