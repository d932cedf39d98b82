//! A host of either kind that a command has reached.

use std::time::Duration;

use async_trait::async_trait;
use crossdex_digitalocean::DigitalOcean;
use crossdex_remote::{Link, Remote};
use crossdex_session::{
    Agent, Command, Entrant, EventStream, Excerpt, Import, NewJob, NewSession, Page, Query, Read,
    Reply, Result, Session, SessionId, Sessions, Snapshot,
};

/// A host at some address.
#[derive(Clone)]
pub enum AnyHost {
    Crossdex(Remote),
    DigitalOcean(DigitalOcean),
}

impl AnyHost {
    /// Finds out what kind of host is there.
    pub async fn connect(link: Link) -> Result<Self> {
        Ok(match Remote::connect(link.clone()).await? {
            Some(remote) => Self::Crossdex(remote),
            None => Self::DigitalOcean(DigitalOcean::new(link)),
        })
    }

    /// Its address and token.
    pub fn link(&self) -> &Link {
        match self {
            Self::Crossdex(host) => &host.link,
            Self::DigitalOcean(host) => &host.link,
        }
    }

    /// Has requests wait this long for a broken link to come back.
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        match &mut self {
            Self::Crossdex(host) => host.link.patience = patience,
            Self::DigitalOcean(host) => host.link.patience = patience,
        }
        self
    }

    /// The host, if it is a crossdex.
    pub fn crossdex(&self) -> Option<&Remote> {
        match self {
            Self::Crossdex(host) => Some(host),
            Self::DigitalOcean(_) => None,
        }
    }

    fn sessions(&self) -> &dyn Sessions {
        match self {
            Self::Crossdex(host) => host,
            Self::DigitalOcean(host) => host,
        }
    }
}

#[async_trait]
impl Sessions for AnyHost {
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent> {
        self.sessions().agent(of).await
    }

    async fn list(&self, query: Query) -> Result<Page> {
        self.sessions().list(query).await
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        self.sessions().get(id).await
    }

    async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        self.sessions().excerpt(id, wanted).await
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        self.sessions().events(id, read).await
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        self.sessions().create(spec).await
    }

    async fn import(&self, import: Import) -> Result<Session> {
        self.sessions().import(import).await
    }

    async fn start_job(&self, job: NewJob) -> Result<Vec<Entrant>> {
        self.sessions().start_job(job).await
    }

    async fn command(&self, id: SessionId, command: Command) -> Result<Reply> {
        self.sessions().command(id, command).await
    }
}
