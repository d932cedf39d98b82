//! Who is asking, and sessions as they may use them.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    Agent, Command, Entrant, Error, EventStream, Excerpt, Import, Input, NewJob, NewSession, Page,
    Query, QueueCommand, Read, Reply, Result, Session, SessionId, Sessions, Snapshot,
};

/// What a token opens.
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

    /// The sessions as this caller may use them. Input and answers bear its name, and a watcher changes nothing.
    pub fn view_of(self, sessions: Arc<dyn Sessions>) -> Arc<dyn Sessions> {
        Arc::new(CallersSessions {
            caller: self,
            sessions,
        })
    }
}

struct CallersSessions {
    caller: Caller,
    sessions: Arc<dyn Sessions>,
}

impl CallersSessions {
    fn sign(&self, input: &mut Input) {
        input.by = Some(self.caller.name.clone());
        input.trigger = None;
    }

    fn writable(&self) -> Result<&dyn Sessions> {
        if self.caller.scope != Scope::Full {
            return Err(Error::Unauthorized(Caller::ONLY_WATCHES.to_owned()));
        }
        Ok(&*self.sessions)
    }
}

#[async_trait]
impl Sessions for CallersSessions {
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent> {
        // Such an agent is started in order to describe it, which a watcher may not cause.
        if let Some(id) = of
            && self.writable().is_err()
        {
            let session = self.get(id).await?;
            if session.abilities.has_own_models && !session.has_started {
                return Ok(Agent {
                    name: session.record.agent,
                    ..Agent::default()
                });
            }
        }
        self.sessions.agent(of).await
    }

    async fn list(&self, query: Query) -> Result<Page> {
        self.sessions.list(query).await
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        self.sessions.get(id).await
    }

    async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        self.sessions.excerpt(id, wanted).await
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        self.sessions.events(id, read).await
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        self.writable()?.create(spec).await
    }

    async fn import(&self, import: Import) -> Result<Session> {
        self.writable()?.import(import).await
    }

    async fn start_job(&self, mut job: NewJob) -> Result<Vec<Entrant>> {
        job.by = Some(self.caller.name.clone());
        self.writable()?.start_job(job).await
    }

    /// A watcher may send none, not even for a diff: it is given no file.
    async fn command(&self, id: SessionId, mut command: Command) -> Result<Reply> {
        match &mut command {
            Command::Input(input) => self.sign(input),
            Command::Queue(command) => {
                if let QueueCommand::Add { input } | QueueCommand::Update { input, .. } =
                    &mut **command
                {
                    self.sign(input);
                }
            }
            Command::Merge(merge) => merge.by = Some(self.caller.name.clone()),
            Command::Goal(change) => change.by = Some(self.caller.name.clone()),
            Command::Answer { answer, .. } => answer.by = Some(self.caller.name.clone()),
            _ => {}
        }
        self.writable()?.command(id, command).await
    }
}
