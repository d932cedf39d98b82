//! The sessions of a host that is reached over HTTP: another crossdex, or DigitalOcean's.

mod feed;
mod foreign;
mod http;
mod normalizer;
mod payloads;

use crate::Excerpt;
use crate::{Check, Diff, Import, Merge, Merged};
use crate::{HostSetup, Reload};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use self::feed::{RemoteFeed, Seen};
use self::foreign::{Foreign, lacks};
use self::http::{Http, Repeat};
use crate::{
    Agent, Answer, Cancelled, Error, EventStream, Frame, Input, Loan, NewSession, Page, Query,
    Read, Result, Session, SessionId, Sessions, Snapshot, Start, Status, Update,
};

const LARGEST_BATCH: usize = 256;

/// The sessions of a host that is reached over HTTP.
#[derive(Clone)]
pub struct Remote {
    http: Http,
    /// `None` for a crossdex.
    foreign: Option<Foreign>,
    borrows_variables: bool,
}

impl Remote {
    /// Finds out what kind of host it is.
    pub async fn connect(client: reqwest::Client, url: Url, token: SecretString) -> Result<Self> {
        let http = Http {
            client,
            url,
            token,
            patience: Duration::ZERO,
        };
        let about = match http
            .fetch(http.request(Method::GET, &["host"]), Repeat::Freely, "")
            .await
        {
            Ok(about) => about,
            Err(error @ Error::Unavailable(_)) => return Err(error),
            // A token may be refused for a route that it has no scope for. The next request will
            // tell.
            Err(_) => Value::Null,
        };
        let foreign = (about["product"] != "crossdex").then(Foreign::default);
        Ok(Self {
            http,
            foreign,
            borrows_variables: about["borrows_variables"] == true,
        })
    }

    /// Requests will wait this long for a broken link to come back.
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.http.patience = patience;
        self
    }

    pub fn url(&self) -> &Url {
        &self.http.url
    }

    pub fn token(&self) -> &SecretString {
        &self.http.token
    }

    /// A link that signs one browser in to the host's page.
    pub async fn sign_in_link(&self) -> Result<String> {
        self.http
            .fetch(
                self.http.request(Method::POST, &["host", "links"]),
                Repeat::Freely,
                "/url",
            )
            .await
    }

    /// `None` from a host that is too old to tell.
    pub async fn setup(&self) -> Result<Option<HostSetup>> {
        match self
            .http
            .fetch(
                self.http.request(Method::GET, &["host", "config"]),
                Repeat::Freely,
                "",
            )
            .await
        {
            Err(Error::NotFound(_)) => Ok(None),
            setup => setup.map(Some),
        }
    }

    pub async fn reload(&self, reload: &Reload) -> Result<HostSetup> {
        let request = self
            .http
            .request(Method::POST, &["host", "reload"])
            .json(reload);
        self.http.fetch(request, Repeat::Freely, "").await
    }

    /// Asks a crossdex host to shut down.
    pub async fn stop_host(&self) -> Result<()> {
        self.http
            .send(
                self.http.request(Method::POST, &["host", "stop"]),
                Repeat::Freely,
            )
            .await
            .map(drop)
    }

    /// Gives the session's commands these variables, if the host takes them from its clients.
    pub async fn lend_variables(&self, id: SessionId, loan: Loan) -> Result<()> {
        if !self.borrows_variables {
            return Ok(());
        }
        self.post(id, &["variables"], loan, Repeat::Freely).await
    }

    /// For what only a crossdex host can do.
    fn own_kind(&self, deed: &str) -> Result<()> {
        if self.foreign.is_some() {
            lacks(deed)
        } else {
            Ok(())
        }
    }

    async fn post_cancel(
        &self,
        id: SessionId,
        run: Option<String>,
        mut body: Value,
    ) -> Result<Cancelled> {
        let repeat = match run.filter(|run| !run.is_empty()) {
            Some(run) => {
                body["run_id"] = run.into();
                Repeat::Freely
            }
            None => Repeat::Never,
        };
        let reply: Value = self
            .http
            .fetch(
                self.http
                    .on_session(Method::POST, id, &["cancel"])
                    .json(&body),
                repeat,
                "",
            )
            .await?;
        match reply["outcome"].as_str() {
            Some("acked") => Ok(Cancelled::Acked {
                run_id: reply["run_id"].as_str().unwrap_or_default().to_owned(),
            }),
            Some("no_turn") => Ok(Cancelled::NoTurn),
            _ => lacks("interrupt this agent"),
        }
    }

    async fn post(
        &self,
        id: SessionId,
        path: &[&str],
        body: impl serde::Serialize,
        repeat: Repeat,
    ) -> Result<()> {
        self.http
            .send(
                self.http.on_session(Method::POST, id, path).json(&body),
                repeat,
            )
            .await
            .map(drop)
    }
}

#[async_trait]
impl Sessions for Remote {
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent> {
        if self.foreign.is_some() {
            return Ok(Agent::default());
        }
        let request = self
            .http
            .request(Method::GET, &["agent"])
            .query(&[("session_id", of)]);
        self.http.fetch(request, Repeat::Freely, "").await
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        if !spec.limits.is_empty()
            || spec.worktree.is_some()
            || spec.on_gateway
            || spec.may_edit
            || spec.permission.is_some()
        {
            self.own_kind("run a task, keep a limit or make a worktree")?;
        }
        let request = self.http.request(Method::POST, &["sessions"]);
        let request = match self.foreign {
            Some(_) => request
                .header("content-type", "application/x-yaml")
                .body(foreign::manifest(&spec)?),
            None => request.json(&spec),
        };
        self.http
            .fetch(request, Repeat::Never, "/session")
            .await
            .map(foreign::completed)
    }

    async fn list(&self, mut query: Query) -> Result<Page> {
        if self.foreign.is_some() {
            query.search = query.words.take().or(query.search);
            if query.archived.take() == Some(true) {
                return Ok(Page::default());
            }
            query.used = None;
        }
        let request = self.http.request(Method::GET, &["sessions"]).query(&query);
        let page: Value = self.http.fetch(request, Repeat::Freely, "").await?;
        let sessions = page["sessions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|one| Session::deserialize(one).ok());
        let next_page_token = page["next_page_token"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        Ok(Page {
            sessions: sessions.map(foreign::completed).collect(),
            next_page_token,
        })
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        self.http
            .fetch(
                self.http.on_session(Method::GET, id, &[]),
                Repeat::Freely,
                "/session",
            )
            .await
            .map(foreign::completed)
    }

    async fn update(&self, id: SessionId, update: Update) -> Result<Session> {
        if self.foreign.is_some() {
            return lacks("rename, archive or limit a session");
        }
        self.http
            .fetch(
                self.http.on_session(Method::PATCH, id, &[]).json(&update),
                Repeat::Freely,
                "/session",
            )
            .await
    }

    async fn pause(&self, id: SessionId) -> Result<()> {
        self.post(id, &["pause"], json!({}), Repeat::Never).await
    }

    async fn resume(&self, id: SessionId) -> Result<()> {
        match self.foreign {
            None => self.post(id, &["start"], json!({}), Repeat::Freely).await,
            Some(_) if self.get(id).await?.status == Status::Paused => {
                self.post(id, &["resume"], json!({}), Repeat::Never).await
            }
            Some(_) => Ok(()),
        }
    }

    async fn destroy(&self, id: SessionId) -> Result<()> {
        self.http
            .send(self.http.on_session(Method::DELETE, id, &[]), Repeat::Never)
            .await
            .map(drop)
    }

    async fn discard(&self, id: SessionId) -> Result<()> {
        if self.foreign.is_some() {
            return self.destroy(id).await;
        }
        let request = self
            .http
            .on_session(Method::DELETE, id, &[])
            .query(&[("force", true)]);
        self.http.send(request, Repeat::Never).await.map(drop)
    }

    async fn import(&self, import: Import) -> Result<Session> {
        self.own_kind("import a thread")?;
        let request = self
            .http
            .request(Method::POST, &["sessions", "import"])
            .json(&import);
        self.http.fetch(request, Repeat::Never, "/session").await
    }

    async fn diff(&self, id: SessionId) -> Result<Diff> {
        self.own_kind("show a diff")?;
        self.http
            .fetch(
                self.http.on_session(Method::GET, id, &["diff"]),
                Repeat::Freely,
                "",
            )
            .await
    }

    async fn merge(&self, id: SessionId, merge: Merge) -> Result<Merged> {
        self.own_kind("merge")?;
        let request = self
            .http
            .on_session(Method::POST, id, &["merge"])
            .json(&merge);
        self.http.fetch(request, Repeat::Never, "").await
    }

    async fn check(&self, id: SessionId, command: String) -> Result<Check> {
        self.own_kind("run a check")?;
        let request = self
            .http
            .on_session(Method::POST, id, &["check"])
            .json(&json!({ "command": command }));
        self.http.fetch(request, Repeat::Never, "").await
    }

    async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        match &self.foreign {
            Some(foreign) => foreign.snapshot(&self.http, self.get(id).await?).await,
            None => {
                self.http
                    .fetch(
                        self.http
                            .on_session(Method::GET, id, &["snapshot"])
                            .query(&wanted),
                        Repeat::Freely,
                        "",
                    )
                    .await
            }
        }
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        if let Some(foreign) = &self.foreign {
            return foreign.events(&self.http, &self.get(id).await?, read).await;
        }
        let cursor = match read.start {
            // An unknown cursor gets everything.
            Start::Beginning => Some("0".to_owned()),
            Start::After(cursor) => Some(cursor),
            Start::OpenRun => None,
        };
        let Read {
            follow,
            with_frames,
            ..
        } = read;
        let feed = RemoteFeed {
            http: self.http.clone(),
            session: id,
            cursor,
            follow,
            with_frames,
            seen: Seen::default(),
        };
        let batches = feed
            .open()
            .await?
            .try_ready_chunks(LARGEST_BATCH)
            .map_err(|error| error.1);
        Ok(batches
            .map_ok(|batch| batch.into_iter().filter_map(normalizer::native).collect())
            .boxed())
    }

    async fn input(&self, id: SessionId, input: Input) -> Result<String> {
        if let Some(foreign) = &self.foreign {
            return foreign.input(&self.http, &self.get(id).await?, input).await;
        }
        let key = input
            .key
            .clone()
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let request = self
            .http
            .on_session(Method::POST, id, &["input"])
            .json(&input)
            .header("idempotency-key", key);
        self.http.fetch(request, Repeat::Freely, "/run_id").await
    }

    async fn cancel(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.post_cancel(id, run, json!({})).await
    }

    async fn interrupt(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.post_cancel(
            id,
            run,
            if self.foreign.is_some() {
                json!({})
            } else {
                json!({ "keep_commands": true })
            },
        )
        .await
    }

    async fn roll_back(&self, id: SessionId, before_run: String) -> Result<()> {
        if self.foreign.is_some() {
            return lacks("go back to an earlier message");
        }
        self.post(
            id,
            &["roll-back"],
            json!({ "before_run_id": before_run }),
            Repeat::Never,
        )
        .await
    }

    async fn answer(&self, id: SessionId, approval: String, answer: Answer) -> Result<()> {
        let answer = match &self.foreign {
            Some(foreign) => foreign.readdressed(&approval, answer),
            None => answer,
        };
        self.post(id, &["hitl", &approval], answer, Repeat::Freely)
            .await
    }

    async fn relay(&self, id: SessionId, request: Frame) -> Result<Option<Frame>> {
        if self.foreign.is_some() && !self.get(id).await?.is_codex() {
            return Ok(None);
        }
        let request = self
            .http
            .on_session(Method::POST, id, &["request"])
            .json(&json!({ "source_raw": request }));
        self.http.fetch(request, Repeat::Never, "/source_raw").await
    }
}
