//! HTTP to one provider.

use std::error::Error;
use std::time::{Duration, SystemTime};

use crossdex_translate::{Class, Failure, Wire};
use reqwest::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{RequestBuilder, Response};
use secrecy::ExposeSecret;
use url::Url;

use crate::providers::provider::{Provider, is_loopback};
use crate::thread;

const LARGEST_ERROR: usize = 1 << 20;

/// The HTTP client for one provider.
pub(crate) struct Client {
    http: reqwest::Client,
    pub provider: Provider,
}

impl Client {
    pub fn new(provider: Provider) -> Result<Self, reqwest::Error> {
        let local = is_loopback(provider.base_url.host());
        let builder = reqwest::Client::builder()
            .user_agent(concat!("crossdex/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(provider.connect_timeout)
            // A redirect would carry the conversation to a place that the user did not name.
            .redirect(reqwest::redirect::Policy::none())
            // Reading the system's certificates is most of the start-up time.
            .tls_built_in_root_certs(provider.base_url.is_tls() || !local);
        Ok(Self {
            http: if local { builder.no_proxy() } else { builder }.build()?,
            provider,
        })
    }

    pub fn get(&self, url: Url) -> RequestBuilder {
        self.authorize(self.http.get(url), None)
    }

    pub fn get_with_key_in(&self, header: &str, url: Url) -> RequestBuilder {
        self.authorize(self.http.get(url), Some(header))
    }

    pub fn post(&self, url: Url, json: Vec<u8>) -> RequestBuilder {
        self.authorize(self.http.post(url), None)
            .header(CONTENT_TYPE, "application/json")
            .body(json)
    }

    fn authorize(&self, mut request: RequestBuilder, header: Option<&str>) -> RequestBuilder {
        let provider = &self.provider;
        let of_wire = match provider.wire {
            Wire::Anthropic => Some("x-api-key"),
            Wire::Gemini => Some("x-goog-api-key"),
            Wire::Chat | Wire::Responses => None,
        };
        if provider.wire == Wire::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let header = header
            .or_else(|| provider.preset?.key_header.as_deref())
            .or(of_wire);
        let request = match (
            provider.key.as_ref().map(ExposeSecret::expose_secret),
            header,
        ) {
            (Some(key), Some(header)) => request.header(header, key),
            (Some(key), None) => request.bearer_auth(key),
            (None, _) => request,
        };
        request.headers(provider.headers.clone())
    }

    pub fn url(&self, path: &str) -> Url {
        let base = &self.provider.base_url;
        match self.provider.wire {
            Wire::Anthropic => base.versioned("v1", path),
            Wire::Gemini => base.versioned("v1beta", path),
            Wire::Chat | Wire::Responses => base.join(path),
        }
    }

    /// Asks a model for a reply.
    pub fn generate(&self, model: &str, json: Vec<u8>, cache_key: Option<&str>) -> RequestBuilder {
        let url = match self.provider.wire {
            Wire::Chat => self.url("chat/completions"),
            Wire::Anthropic => self.url("messages"),
            Wire::Responses => self.url("responses"),
            Wire::Gemini => {
                // As one segment, whatever the client put in the model's name.
                let (mut url, model) = (self.url("models"), model.trim_start_matches("models/"));
                let _ = url.path_segments_mut().map(|mut path| {
                    path.push(&format!("{model}:streamGenerateContent"));
                });
                url.query_pairs_mut().append_pair("alt", "sse");
                url
            }
        };
        let request = self.post(url, json);
        let header = self
            .provider
            .preset
            .and_then(|preset| preset.cache_header.as_deref());
        match header.zip(cache_key.and_then(|key| HeaderValue::from_str(key).ok())) {
            Some((header, value)) => request.header(header, value),
            None => request,
        }
    }

    /// The response if its status is a success, and otherwise what went wrong.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        // A connection stays on the thread that opened it, and later requests take it from the pool.
        let sent = thread::run(async { request.send().await })
            .await
            .map_err(|error| Failure::new(Class::Overload, error.to_string()))?;
        let response = sent.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let header = |name: &str| response.headers().get(name)?.to_str().ok().map(str::trim);
        if let Some(location) = header("location").filter(|_| status.is_redirection()) {
            let location = location.split('?').next().unwrap_or(location);
            return Err(Failure::new(
                Class::BadRequest,
                format!("{} redirects to {location}", self.provider.base_url),
            ));
        }
        let seconds = |name, scale: f64| {
            Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * scale).ok()
        };
        let until = || {
            httpdate::parse_http_date(header(RETRY_AFTER.as_str())?)
                .ok()?
                .duration_since(SystemTime::now())
                .ok()
        };
        let retry_after = seconds("retry-after-ms", 0.001)
            .or_else(|| seconds(RETRY_AFTER.as_str(), 1.0))
            .or_else(until);
        let body = self.read(response, LARGEST_ERROR).await?;
        Err(Failure::from_response(
            status.as_u16(),
            retry_after,
            &self.provider.redact(&String::from_utf8_lossy(&body)),
        ))
    }

    /// The body, or its start if it is over the limit.
    pub async fn read(&self, mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while body.len() < limit
            && let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| self.unreachable(error))?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    pub fn unreachable(&self, error: reqwest::Error) -> Failure {
        let error = error.without_url();
        let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source())
            .last()
            .unwrap_or(&error);
        Failure::new(
            Class::Overload,
            format!(
                "the connection to {} failed: {cause}",
                self.provider.base_url
            ),
        )
    }
}
