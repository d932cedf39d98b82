//! HTTP to one provider.

mod workspace;

use self::workspace::Workspaces;
use super::login::Login;
use std::convert::Infallible;
use std::error::Error;
use std::time::{Duration, SystemTime};

use crossdex_translate::{Body, Class, Failure, Wire};
use futures_util::stream;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response};
use secrecy::ExposeSecret;
use url::Url;

use crate::providers::base_url::is_loopback;
use crate::providers::key::{KeyInUse, expiry_of};
use crate::providers::provider::Provider;
use crate::thread;

const LARGEST_ERROR: usize = 1 << 20;

/// The HTTP client for one provider.
pub(crate) struct Client {
    http: reqwest::Client,
    pub provider: Provider,
    /// Only the ChatGPT plan has any.
    workspaces: Workspaces,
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
            workspaces: Workspaces::default(),
        })
    }

    pub fn get(&self, url: Url) -> RequestBuilder {
        self.http.get(url)
    }

    pub fn post(&self, url: Url, json: Vec<u8>) -> RequestBuilder {
        self.http
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .body(json)
    }

    /// Takes over a request that another client has made.
    pub(super) fn adopt(&self, request: reqwest::Request) -> RequestBuilder {
        RequestBuilder::from_parts(self.http.clone(), request)
    }

    /// Asks a model for a reply.
    pub fn generate(&self, wire: Wire, model: &str, json: &Body) -> RequestBuilder {
        let pieces = json.pieces().to_vec().into_iter().map(Ok::<_, Infallible>);
        self.http
            .post(self.provider.reply_url(wire, model))
            .header(CONTENT_TYPE, "application/json")
            .header(CONTENT_LENGTH, json.size())
            .body(reqwest::Body::wrap_stream(stream::iter(pieces)))
    }

    /// Sends a request. Gives the response if its status is a success, and otherwise what went wrong.
    pub async fn send(&self, wire: Wire, request: RequestBuilder) -> Result<Response, Failure> {
        let again = request.try_clone();
        self.send_with_spare(wire, request, || again).await
    }

    /// The same for a request that cannot be cloned. `again` makes it anew if the key had to be renewed.
    pub async fn send_with_spare(
        &self,
        wire: Wire,
        request: RequestBuilder,
        again: impl FnOnce() -> Option<RequestBuilder>,
    ) -> Result<Response, Failure> {
        let Some(source) = &self.provider.key else {
            return self
                .send_once(self.authorize(wire, request, None), None)
                .await;
        };
        let key = source.fresh().await;
        let mut refusal = match self
            .send_once(self.authorize(wire, request, Some(&key)), None)
            .await
        {
            Err(refusal) if refusal.class == Class::Auth => refusal,
            outcome => return outcome,
        };
        match (source.renew(&key).await, again()) {
            (Ok(Some(new)), Some(again)) => {
                return self
                    .send_once(self.authorize(wire, again, Some(&new)), None)
                    .await;
            }
            (Err(trouble), _) => {
                refusal.message += &format!(" (No new key could be had: {trouble}.)")
            }
            _ => {}
        }
        Err(refusal)
    }

    fn authorize(
        &self,
        wire: Wire,
        mut request: RequestBuilder,
        key: Option<&KeyInUse>,
    ) -> RequestBuilder {
        if wire == Wire::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = key.map(|key| key.secret.expose_secret()) {
            request = match self.key_header(wire, key) {
                "authorization" => request.bearer_auth(key),
                header => request.header(header, key),
            };
        }
        request.headers(self.provider.headers.clone())
    }

    fn key_header(&self, wire: Wire, key: &str) -> &str {
        if let Some(chosen) = &self.provider.key_header {
            return chosen.as_str();
        }
        match (
            self.provider
                .preset
                .and_then(|preset| preset.key_header.as_deref()),
            wire,
        ) {
            // Azure takes a key in a header of its own, and an Entra token only as a bearer.
            (Some(_), _) if expiry_of(key).is_some() => "authorization",
            (Some(header @ "authorization"), _) => header,
            (_, Wire::Anthropic) => "x-api-key",
            (_, Wire::Gemini) => "x-goog-api-key",
            (header, Wire::Chat | Wire::Responses) => header.unwrap_or("authorization"),
        }
    }

    /// The only way in which a login leaves the gateway. The request goes where the login's workspace says.
    pub async fn send_to_plan(
        &self,
        request: RequestBuilder,
        login: Option<&Login>,
    ) -> Result<Response, Failure> {
        let Some(login) = login.filter(|_| self.provider.is_plan()) else {
            let words = "the ChatGPT plan answers only a Codex that is signed in to it, under `crossdex run` or in a session";
            return Err(Failure::new(Class::Auth, words));
        };
        let workspace = Box::pin(self.workspaces.of(&self.provider, login)).await?;
        let request = request
            .headers(self.provider.headers.clone())
            .headers(login.headers());
        let request = request.build().map_err(|error| self.unreachable(error))?;
        let (client, request) = workspace.direct(self, request);
        client.send_once(request, Some(login)).await
    }

    pub(super) async fn send_once(
        &self,
        request: RequestBuilder,
        login: Option<&Login>,
    ) -> Result<Response, Failure> {
        // A connection stays on the thread that opened it, and later requests take it from the pool.
        let sent = thread::run(async { request.send().await })
            .await
            .map_err(|error| Failure::new(Class::Overload, error.to_string()))?;
        let response = sent.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if let Some(login) = login {
            login.hear(status, response.headers());
        }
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
        let should_retry =
            header("x-should-retry").and_then(|advice| advice.to_lowercase().parse().ok());
        let reset = header("anthropic-ratelimit-unified-reset").and_then(|time| time.parse().ok());
        let body = self.read(response, LARGEST_ERROR).await?;
        let mut body = self.provider.redact(&String::from_utf8_lossy(&body));
        if let Some(login) = login {
            body = login.redact(&body);
            login
                .heard()
                .iter_mut()
                .for_each(|heard| heard.body.clone_from(&body));
        }
        let mut failure = Failure::from_response(status.as_u16(), retry_after, &body);
        if let Some(time) = reset {
            failure.advise_reset(time);
        }
        if let Some(should_retry) = should_retry {
            failure.advise_retry(should_retry);
        }
        Err(failure)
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
