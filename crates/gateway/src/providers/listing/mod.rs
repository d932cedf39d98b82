//! Asks a provider which models it has, and remembers the answer for a while.

mod entry;
mod plan;
mod servers;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossdex_translate::{Class, Failure, Wire};
use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::sync::watch;

use crate::providers::client::Client;
use crate::providers::presets::Server;

pub(crate) use self::entry::{Listed, find};

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_LISTING: usize = 64 << 20;
const MOST_PAGES: usize = 50;
const FRESH_FOR: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum ListingError {
    #[error("{0}")]
    Unreachable(Failure),
    #[error("{0}")]
    KeyRefused(Failure),
    /// Something answers there, but not an API of that wire. It may be one under `/v1`.
    #[error("no API of that wire answers there")]
    WrongPath { found_under_v1: bool },
    #[error("the provider does not list its models: {0}")]
    NoListing(Failure),
    #[error("Codex did not list the models of the ChatGPT plan: {0}")]
    NoCatalog(Failure),
}

#[derive(Clone, Default)]
struct Fetched {
    models: Arc<[Listed]>,
    is_refreshing: bool,
    has_settled: bool,
    /// Why the last attempt did not reach the provider.
    outage: Option<String>,
    /// What it said, if it refused the key.
    key_refusal: Option<String>,
    /// It said that its model is not in memory yet.
    is_loading: bool,
}

/// A provider's list of models, fetched again when it is old.
pub(crate) struct Listing {
    client: Arc<Client>,
    snapshot: watch::Sender<Fetched>,
    /// When the last attempt began, and whether it failed.
    attempt: Mutex<Option<(Instant, bool)>>,
}

impl Listing {
    pub fn new(client: Arc<Client>) -> Arc<Self> {
        Arc::new(Self {
            client,
            snapshot: watch::Sender::default(),
            attempt: Mutex::default(),
        })
    }

    pub fn models(&self) -> Arc<[Listed]> {
        self.snapshot.borrow().models.clone()
    }

    pub fn outage(&self) -> Option<String> {
        self.snapshot.borrow().outage.clone()
    }

    pub fn key_refusal(&self) -> Option<String> {
        self.snapshot.borrow().key_refusal.clone()
    }

    pub fn is_loading(&self) -> bool {
        self.snapshot.borrow().is_loading
    }

    /// For a request: only the very first listing is worth a short wait.
    pub async fn settle(self: &Arc<Self>) {
        self.refresh_if_stale(false);
        self.wait(Duration::from_secs(2), |snapshot| snapshot.has_settled)
            .await;
    }

    /// For the catalog, which Codex gives five seconds.
    pub async fn freshen(self: &Arc<Self>) {
        self.refresh_if_stale(true);
        self.wait(Duration::from_secs(4), |snapshot| !snapshot.is_refreshing)
            .await;
    }

    async fn wait(&self, patience: Duration, until: fn(&Fetched) -> bool) {
        let _ = tokio::time::timeout(patience, self.snapshot.subscribe().wait_for(until)).await;
    }

    fn refresh_if_stale(self: &Arc<Self>, or_failed: bool) {
        let attempt = *self.attempt.lock().unwrap_or_else(PoisonError::into_inner);
        let stale = attempt
            .is_none_or(|(began, failed)| began.elapsed() > FRESH_FOR || (failed && or_failed));
        if stale
            && self
                .snapshot
                .send_if_modified(|snapshot| !std::mem::replace(&mut snapshot.is_refreshing, true))
        {
            let listing = self.clone();
            tokio::spawn(async move {
                if let Err(error) = listing.refresh().await {
                    tracing::warn!(target: "catalog", "could not list the models of {}: {error}", listing.client.provider.base_url);
                }
            });
        }
    }

    /// A failure leaves the last good listing in place.
    pub async fn refresh(&self) -> Result<(), Failure> {
        let began = Instant::now();
        let fetched = self.fetch().await;
        *self.attempt.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((began, fetched.is_err()));
        let models = fetched.as_ref().map_or_else(|_| self.models(), Arc::clone);
        let unreachable = fetched
            .as_ref()
            .err()
            .filter(|failure| failure.class == Class::Overload && failure.status.is_none());
        let outage = unreachable.map(|failure| self.client.provider.redact(&failure.message));
        self.snapshot.send_replace(Fetched {
            models,
            is_refreshing: false,
            has_settled: true,
            outage,
            is_loading: fetched.as_ref().is_err_and(says_loading),
            key_refusal: fetched
                .as_ref()
                .err()
                .filter(|failure| failure.status == Some(401))
                .map(|failure| failure.message.clone()),
        });
        fetched.map(drop)
    }

    async fn fetch(&self) -> Result<Arc<[Listed]>, Failure> {
        let client = &*self.client;
        if let Some(lister) = &client.provider.lister {
            return plan::list(lister).await;
        }
        if client
            .provider
            .preset
            .is_some_and(|preset| preset.skip_listing)
        {
            return Ok(Arc::default());
        }
        let (mut models, mut next_page) = (Vec::new(), None::<(&str, String)>);
        for _ in 0..MOST_PAGES {
            let body = json(
                client,
                client
                    .get(client.provider.url(client.provider.wire, "models"))
                    .query(&Vec::from_iter(next_page.clone())),
            )
            .await?;
            let entries = entry::entries(&body).ok_or_else(|| {
                Failure::new(Class::BadRequest, "its answer holds no list of models")
            })?;
            models.extend(entries.iter().filter_map(entry::read));
            let after = body["last_id"]
                .as_str()
                .filter(|_| body["has_more"] == true)
                .map(|id| ("after_id", id));
            let token = body["nextPageToken"]
                .as_str()
                .filter(|token| !token.is_empty())
                .map(|token| ("pageToken", token));
            let next = after
                .or(token)
                .map(|(name, value)| (name, value.to_owned()));
            if next.is_none() || std::mem::replace(&mut next_page, next.clone()) == next {
                break;
            }
        }
        if let Some(server) = self.server(&models) {
            server.add_facts(client, &mut models, &self.models()).await;
        }
        Ok(models.into())
    }

    pub fn server(&self, models: &[Listed]) -> Option<Server> {
        self.client
            .provider
            .preset
            .and_then(|preset| preset.server)
            .or_else(|| Server::recognise(models))
    }

    /// Tells a wrong URL from a provider that merely has no listing.
    pub async fn diagnose(&self, failure: Failure) -> ListingError {
        match (failure.class, failure.status) {
            (Class::Auth, _) => return ListingError::KeyRefused(failure),
            (Class::Overload, None) => return ListingError::Unreachable(failure),
            (Class::BadRequest, _) => {}
            _ => return ListingError::NoListing(failure),
        }
        match self.has_endpoint().await {
            Ok(true) => ListingError::NoListing(failure),
            Ok(false) => self.wrong_path().await,
            Err(error) => error,
        }
    }

    /// Some servers list their models at the root too, and answer only under `/v1`.
    pub async fn check_bare_host(&self) -> Result<(), ListingError> {
        let provider = &self.client.provider;
        if provider.base_url.has_path()
            || provider.base_url.preset().is_some()
            || !matches!(self.has_endpoint().await, Ok(false))
        {
            return Ok(());
        }
        Err(self.wrong_path().await)
    }

    /// An empty request costs nothing, and a real endpoint complains of its content.
    async fn has_endpoint(&self) -> Result<bool, ListingError> {
        let (client, wire) = (&*self.client, self.client.provider.wire);
        match client
            .send(
                wire,
                client
                    .generate(wire, "model", &b"{}".to_vec().into())
                    .timeout(TIMEOUT),
            )
            .await
        {
            Ok(response) => Ok(!response
                .headers()
                .get("content-type")
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))),
            Err(refusal) if refusal.class == Class::Auth => Err(ListingError::KeyRefused(refusal)),
            Err(refusal) if refusal.status.is_none() => Err(ListingError::Unreachable(refusal)),
            Err(refusal) => Ok(!matches!(refusal.status, Some(404 | 405 | 501))),
        }
    }

    async fn wrong_path(&self) -> ListingError {
        let client = &*self.client;
        ListingError::WrongPath {
            found_under_v1: json(
                client,
                client.get(client.provider.base_url.join("v1/models")),
            )
            .await
            .is_ok(),
        }
    }
}

/// llama-server answers every request so until its model is in memory.
pub(crate) fn says_loading(failure: &Failure) -> bool {
    failure.status == Some(503) && failure.message.to_lowercase().contains("loading model")
}

async fn json(client: &Client, request: RequestBuilder) -> Result<Value, Failure> {
    json_on(client, client.provider.wire, request).await
}

async fn json_on(client: &Client, wire: Wire, request: RequestBuilder) -> Result<Value, Failure> {
    let response = client.send(wire, request.timeout(TIMEOUT)).await?;
    let body = client.read(response, LARGEST_LISTING).await?;
    serde_json::from_slice(&body)
        .map_err(|_| Failure::new(Class::BadRequest, "its answer is not JSON"))
}
