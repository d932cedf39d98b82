//! Requests to a host, and which of them may be sent again.

use std::error::Error as _;
use std::time::{Duration, Instant};

use reqwest::{Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crossdex_session::{Error, PREFIXES, Result, SessionId};

const RETRY_AFTER: Duration = Duration::from_millis(250);

/// The way to one host: its address, and the token that opens it.
#[derive(Clone)]
pub struct Link {
    pub client: reqwest::Client,
    pub url: Url,
    pub token: SecretString,
    /// How long a request waits for a broken link to come back.
    pub patience: Duration,
}

/// Whether a request may be sent again when its fate is unknown.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    /// A second copy changes nothing.
    Freely,
    /// Only if the first cannot have left this machine.
    Never,
}

impl Link {
    /// Begins a request to a path under the API's prefix.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        let has_prefix = PREFIXES
            .iter()
            .any(|prefix| url.path().trim_end_matches('/').ends_with(prefix));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty();
            if !has_prefix {
                segments.extend(PREFIXES[0].split('/').skip(1));
            }
            segments.extend(path);
        }
        self.client
            .request(method, url)
            .bearer_auth(self.token.expose_secret())
    }

    /// Begins a request to a path under one session.
    pub fn on_session(&self, method: Method, id: SessionId, path: &[&str]) -> RequestBuilder {
        self.request(method, &[&["sessions", &id.to_string()], path].concat())
    }

    /// Sends a request. A status that is no success becomes an error.
    pub async fn send(&self, request: RequestBuilder, repeat: Repeat) -> Result<Response> {
        self.exchange(request, repeat, async |response| Ok(response))
            .await
    }

    /// Sends a request, and reads the JSON of its answer at `pointer`.
    pub async fn fetch<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        repeat: Repeat,
        pointer: &str,
    ) -> Result<T> {
        let bytes = self.exchange(request, repeat, Response::bytes).await?;
        let mut body: Value = serde_json::from_slice(&bytes).map_err(unreadable)?;
        serde_json::from_value(
            body.pointer_mut(pointer)
                .map(Value::take)
                .unwrap_or_default(),
        )
        .map_err(unreadable)
    }

    pub(crate) async fn exchange<T, F>(
        &self,
        request: RequestBuilder,
        repeat: Repeat,
        read: impl Fn(Response) -> F,
    ) -> Result<T>
    where
        F: Future<Output = reqwest::Result<T>>,
    {
        let began = Instant::now();
        loop {
            let attempt = request.try_clone().ok_or_else(|| {
                Error::Invalid("the token or key is not fit for a header".to_owned())
            })?;
            let error = match attempt.send().await {
                // A reverse proxy says so while the host restarts.
                Ok(response)
                    if [502, 504].contains(&response.status().as_u16())
                        && repeat == Repeat::Freely
                        && began.elapsed() < self.patience =>
                {
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                }
                Ok(response)
                    if !response.status().is_success() && !response.status().is_informational() =>
                {
                    return Err(refusal(response).await);
                }
                Ok(response) => match read(response).await {
                    Ok(value) => return Ok(value),
                    Err(error) => error,
                },
                Err(error) => error,
            };
            let may_repeat = repeat == Repeat::Freely || error.is_connect();
            if !may_repeat || began.elapsed() >= self.patience {
                let cause = std::iter::successors(error.source(), |error| (*error).source())
                    .last()
                    .unwrap_or(&error);
                let doubt = if may_repeat {
                    ""
                } else {
                    "; the request may have arrived, so it is not sent again"
                };
                let host = self.url.origin().ascii_serialization();
                return Err(Error::Unavailable(format!(
                    "cannot reach the host at {host}: {cause}{doubt}"
                )));
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}

async fn refusal(response: Response) -> Error {
    let status = response.status();
    let text = response.text().await.unwrap_or_default();
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    let message = body["message"]
        .as_str()
        .or(body["error"]["message"].as_str());
    let message = message.map_or_else(
        || format!("the host answered {status}: {:.200}", text.trim()),
        str::to_owned,
    );
    match status.as_u16() {
        401 | 403 => Error::Unauthorized(message),
        404 | 405 | 501 => Error::NotFound(message),
        409 => Error::Conflict(message),
        429 | 500.. => Error::Unavailable(message),
        _ => Error::Invalid(message),
    }
}

pub(crate) fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("cannot read the host's answer: {error}"))
}
