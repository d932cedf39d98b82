//! The client for a crossdex host: its sessions, and the requests about the host itself.

use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::{
    Agent, Command, Entrant, Error, Event, EventStream, Excerpt, HostSetup, Import, NewJob,
    NewSession, Page, Query, Read, Reload, Reply, Result, Session, SessionId, Sessions,
    ShellVariables, Snapshot, Start,
};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::commands;
use crate::feed::{RemoteFeed, Seen};
use crate::link::{Link, Repeat, unreadable};

const LARGEST_BATCH: usize = 256;

/// What a host says of itself.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct About {
    product: String,
    pub version: String,
    /// Whether a local command may lend a session its variables.
    borrows_variables: bool,
}

/// A crossdex host that is reached over HTTP.
#[derive(Clone)]
pub struct Remote {
    pub link: Link,
    pub about: About,
}

impl Remote {
    /// Asks the host what it is. `None` if it is no crossdex.
    pub async fn connect(link: Link) -> Result<Option<Self>> {
        let request = link.request(Method::GET, &["host"]);
        let about: About = match link.fetch(request, Repeat::Freely, "").await {
            Ok(about) => about,
            Err(error @ Error::Unavailable(_)) => return Err(error),
            // DigitalOcean may refuse a good token for a route that it lacks, but not for its sessions.
            Err(Error::Unauthorized(_)) => {
                let list = link
                    .request(Method::GET, &["sessions"])
                    .query(&[("page_size", 1)]);
                link.send(list, Repeat::Freely).await?;
                return Ok(None);
            }
            Err(_) => return Ok(None),
        };
        Ok((about.product == "crossdex").then_some(Self { link, about }))
    }

    /// Has requests wait this long for a broken link to come back.
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.link.patience = patience;
        self
    }

    /// Makes a link that signs one browser in to the host's page.
    pub async fn sign_in_link(&self) -> Result<String> {
        let request = self.link.request(Method::POST, &["host", "links"]);
        self.link.fetch(request, Repeat::Freely, "/url").await
    }

    /// Reads what the host made of its config.
    pub async fn setup(&self) -> Result<HostSetup> {
        let request = self.link.request(Method::GET, &["host", "config"]);
        self.link.fetch(request, Repeat::Freely, "").await
    }

    /// Has the host read its config again.
    pub async fn reload(&self, reload: &Reload) -> Result<HostSetup> {
        let request = self.link.request(Method::POST, &["host", "reload"]);
        self.link
            .fetch(request.json(reload), Repeat::Freely, "")
            .await
    }

    /// Asks the host to shut down.
    pub async fn stop_host(&self) -> Result<()> {
        let request = self.link.request(Method::POST, &["host", "stop"]);
        self.link.send(request, Repeat::Freely).await.map(drop)
    }

    /// Gives the session's commands these variables, if the host takes them from its clients.
    pub async fn lend_variables(&self, id: SessionId, variables: ShellVariables) -> Result<()> {
        if self.about.borrows_variables {
            let request = self.link.on_session(Method::POST, id, &["variables"]);
            self.link
                .send(request.json(&variables), Repeat::Freely)
                .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Sessions for Remote {
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent> {
        let request = self
            .link
            .request(Method::GET, &["agent"])
            .query(&[("session_id", of)]);
        self.link.fetch(request, Repeat::Freely, "").await
    }

    async fn list(&self, query: Query) -> Result<Page> {
        let request = self.link.request(Method::GET, &["sessions"]).query(&query);
        self.link.fetch(request, Repeat::Freely, "").await
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        let request = self.link.on_session(Method::GET, id, &[]);
        self.link.fetch(request, Repeat::Freely, "/session").await
    }

    async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        let request = self
            .link
            .on_session(Method::GET, id, &["snapshot"])
            .query(&wanted);
        self.link.fetch(request, Repeat::Freely, "").await
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        let feed = RemoteFeed {
            link: self.link.clone(),
            session: id,
            cursor: match read.start {
                // An unknown cursor gets everything.
                Start::Beginning => Some("0".to_owned()),
                Start::After(cursor) => Some(cursor),
                Start::OpenRun => None,
            },
            follow: read.follow,
            with_frames: read.with_frames,
            seen: Seen::default(),
        };
        let typed = |raw: Value| std::future::ready(Event::deserialize(&raw).map_err(unreadable));
        let batches = feed
            .open()
            .await?
            .and_then(typed)
            .try_ready_chunks(LARGEST_BATCH);
        Ok(batches.map_err(|error| error.1).boxed())
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        commands::create(&self.link, &spec).await
    }

    async fn import(&self, import: Import) -> Result<Session> {
        let request = self.link.request(Method::POST, &["sessions", "import"]);
        self.link
            .fetch(request.json(&import), Repeat::Never, "/session")
            .await
    }

    async fn start_job(&self, job: NewJob) -> Result<Vec<Entrant>> {
        let request = self.link.request(Method::POST, &["jobs"]);
        self.link
            .fetch(request.json(&job), Repeat::Never, "/entrants")
            .await
    }

    async fn command(&self, id: SessionId, command: Command) -> Result<Reply> {
        commands::send(&self.link, id, command).await
    }
}
