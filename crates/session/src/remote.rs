//! The sessions of a host that is reached over HTTP.

use std::error::Error as _;

use async_trait::async_trait;
use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sse_stream::SseStream;
use url::Url;

use crate::{
    Agent, Answer, Cancelled, Error, Event, EventStream, Frame, Input, NewSession, PREFIXES, Page, Query, Read, Result,
    Session, SessionId, Sessions, Snapshot, Start, Update,
};

pub struct Remote {
    http: reqwest::Client,
    url: Url,
    token: SecretString,
}

impl Remote {
    pub fn new(http: reqwest::Client, url: Url, token: SecretString) -> Self {
        Self { http, url, token }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn token(&self) -> &SecretString {
        &self.token
    }

    /// Asks a crossdex host to shut down.
    pub async fn stop_host(&self) -> Result<()> {
        self.send(self.request(Method::POST, &["host", "stop"])).await.map(drop)
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(PREFIXES[0].split('/').skip(1)).extend(path);
        }
        self.http.request(method, url).bearer_auth(self.token.expose_secret())
    }

    fn on_session(&self, method: Method, id: SessionId, path: &[&str]) -> RequestBuilder {
        self.request(method, &[&["sessions", &id.to_string()], path].concat())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| {
            let cause = std::iter::successors(error.source(), |error| (*error).source()).last().unwrap_or(&error);
            Error::Unavailable(format!("cannot reach the host at {}: {cause}", self.url.origin().ascii_serialization()))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        let message = body["message"]
            .as_str()
            .or(body["error"]["message"].as_str())
            .map_or_else(|| format!("the host answered {status}"), str::to_owned);
        Err(match status.as_u16() {
            401 | 403 => Error::Unauthorized(message),
            404 => Error::NotFound(message),
            409 => Error::Conflict(message),
            429 | 500.. => Error::Unavailable(message),
            _ => Error::Invalid(message),
        })
    }

    /// The reply, or one member of it.
    async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder, pointer: &str) -> Result<T> {
        let mut body: Value = self.send(request).await?.json().await.map_err(unreadable)?;
        serde_json::from_value(body.pointer_mut(pointer).map(Value::take).unwrap_or_default()).map_err(unreadable)
    }
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("cannot read the host's answer: {error}"))
}

#[async_trait]
impl Sessions for Remote {
    async fn agents(&self) -> Result<Vec<Agent>> {
        self.fetch(self.request(Method::GET, &["agents"]), "/agents").await
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        self.fetch(self.request(Method::POST, &["sessions"]).json(&spec), "/session").await
    }

    async fn list(&self, query: Query) -> Result<Page> {
        self.fetch(self.request(Method::GET, &["sessions"]).query(&query), "").await
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        self.fetch(self.on_session(Method::GET, id, &[]), "/session").await
    }

    async fn update(&self, id: SessionId, update: Update) -> Result<Session> {
        self.fetch(self.on_session(Method::PATCH, id, &[]).json(&update), "/session").await
    }

    async fn pause(&self, id: SessionId) -> Result<()> {
        self.send(self.on_session(Method::POST, id, &["pause"])).await.map(drop)
    }

    async fn resume(&self, id: SessionId) -> Result<()> {
        self.send(self.on_session(Method::POST, id, &["start"])).await.map(drop)
    }

    async fn destroy(&self, id: SessionId) -> Result<()> {
        self.send(self.on_session(Method::DELETE, id, &[])).await.map(drop)
    }

    async fn snapshot(&self, id: SessionId) -> Result<Snapshot> {
        self.fetch(self.on_session(Method::GET, id, &["snapshot"]), "").await
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        let request = self
            .on_session(Method::GET, id, &["events"])
            .query(&[("include_raw", read.with_frames), ("replay_only", !read.follow)]);
        let request = match &read.start {
            // An unknown cursor gets everything.
            Start::Beginning => request.query(&[("cursor", "0")]),
            Start::After(cursor) => request.query(&[("cursor", cursor)]),
            Start::OpenRun => request,
        };
        let messages = SseStream::from_bytes_stream(self.send(request).await?.bytes_stream());
        let events = messages.filter_map(async |message| match message {
            Ok(message) if message.event.as_deref() == Some("stream.state") => None,
            Ok(message) => {
                Some(serde_json::from_str::<Event>(&message.data?).map(|event| vec![event]).map_err(unreadable))
            }
            Err(_) => Some(Err(Error::Unavailable("the connection to the host was lost".to_owned()))),
        });
        Ok(events.boxed())
    }

    async fn input(&self, id: SessionId, input: Input) -> Result<String> {
        let request = self.on_session(Method::POST, id, &["input"]).json(&input);
        self.fetch(input.key.iter().fold(request, |request, key| request.header("idempotency-key", key)), "/run_id")
            .await
    }

    async fn cancel(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.fetch(self.on_session(Method::POST, id, &["cancel"]).json(&json!({ "run_id": run })), "").await
    }

    async fn roll_back(&self, id: SessionId, before_run: String) -> Result<()> {
        self.send(self.on_session(Method::POST, id, &["roll-back"]).json(&json!({ "before_run_id": before_run })))
            .await
            .map(drop)
    }

    async fn answer(&self, id: SessionId, approval: String, answer: Answer) -> Result<()> {
        self.send(self.on_session(Method::POST, id, &["hitl", &approval]).json(&answer)).await.map(drop)
    }

    async fn relay(&self, id: SessionId, request: Frame) -> Result<Option<Frame>> {
        self.fetch(
            self.on_session(Method::POST, id, &["request"]).json(&json!({ "source_raw": request })),
            "/source_raw",
        )
        .await
    }
}
