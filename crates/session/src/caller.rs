//! Who is asking, and sessions as they may use them.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::Excerpt;
use crate::{
    Agent, Answer, Cancelled, Error, EventStream, Frame, Input, NewSession, Page, Query, Read,
    Result, Session, SessionId, Sessions, Snapshot, Update,
};
use crate::{Check, Diff, Import, Merge, Merged};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Models only.
    Gateway,
    /// Reading sessions only.
    Watch,
    Full,
}

/// A token's name and scope. The listener adds it to a request as an extension.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Caller {
    pub name: String,
    pub scope: Scope,
}

impl Caller {
    pub const ONLY_WATCHES: &str = "this token may only watch";

    /// Input and answers bear the caller's name, and a watcher changes nothing.
    pub fn view_of(self, sessions: Arc<dyn Sessions>) -> Arc<dyn Sessions> {
        Arc::new(View {
            caller: self,
            sessions,
        })
    }
}

struct View {
    caller: Caller,
    sessions: Arc<dyn Sessions>,
}

impl View {
    fn writable(&self) -> Result<&dyn Sessions> {
        let refusal = || Error::Unauthorized(Caller::ONLY_WATCHES.to_owned());
        (self.caller.scope == Scope::Full)
            .then_some(&*self.sessions)
            .ok_or_else(refusal)
    }
}

#[async_trait]
impl Sessions for View {
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent> {
        // An ACP agent is started in order to describe it.
        if let Some(id) = of.filter(|_| self.writable().is_err()) {
            let session = self.get(id).await?;
            if !session.is_codex() && session.settings.model_provider.is_none() {
                return Ok(Agent {
                    name: session.agent,
                    ..Agent::default()
                });
            }
        }
        self.sessions.agent(of).await
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        self.writable()?.create(spec).await
    }

    async fn list(&self, query: Query) -> Result<Page> {
        self.sessions.list(query).await
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        self.sessions.get(id).await
    }

    async fn update(&self, id: SessionId, update: Update) -> Result<Session> {
        self.writable()?.update(id, update).await
    }

    async fn pause(&self, id: SessionId) -> Result<()> {
        self.writable()?.pause(id).await
    }

    async fn resume(&self, id: SessionId) -> Result<()> {
        self.writable()?.resume(id).await
    }

    async fn destroy(&self, id: SessionId) -> Result<()> {
        self.writable()?.destroy(id).await
    }

    async fn discard(&self, id: SessionId) -> Result<()> {
        self.writable()?.discard(id).await
    }

    async fn import(&self, import: Import) -> Result<Session> {
        self.writable()?.import(import).await
    }

    /// A watcher is given no file.
    async fn diff(&self, id: SessionId) -> Result<Diff> {
        self.writable()?.diff(id).await
    }

    async fn merge(&self, id: SessionId, merge: Merge) -> Result<Merged> {
        self.writable()?.merge(id, merge).await
    }

    async fn check(&self, id: SessionId, command: String) -> Result<Check> {
        self.writable()?.check(id, command).await
    }

    async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        self.sessions.excerpt(id, wanted).await
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        self.sessions.events(id, read).await
    }

    async fn input(&self, id: SessionId, input: Input) -> Result<String> {
        self.writable()?
            .input(
                id,
                Input {
                    by: Some(self.caller.name.clone()),
                    ..input
                },
            )
            .await
    }

    async fn cancel(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.writable()?.cancel(id, run).await
    }

    async fn interrupt(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.writable()?.interrupt(id, run).await
    }

    async fn roll_back(&self, id: SessionId, before_run: String) -> Result<()> {
        self.writable()?.roll_back(id, before_run).await
    }

    async fn answer(&self, id: SessionId, approval: String, answer: Answer) -> Result<()> {
        self.writable()?
            .answer(
                id,
                approval,
                Answer {
                    by: Some(self.caller.name.clone()),
                    ..answer
                },
            )
            .await
    }

    async fn relay(&self, id: SessionId, request: Frame) -> Result<Option<Frame>> {
        self.writable()?.relay(id, request).await
    }
}
