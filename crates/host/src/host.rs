//! [`Sessions`] on this machine.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::{
    Agent, Answer, Body, Cancelled, Error, Event, EventStream, Frame, Input, NewSession, Page, Query, Read, Result,
    Session, SessionId, Sessions, Snapshot, Time, Update, rpc,
};
use futures_util::future::join_all;

use crate::agents::Known;
use crate::log::{Draft, Log, Tip};
use crate::requests::{self, Relayable};
use crate::store::Store;
use crate::supervisor::Supervisor;
use crate::{AgentSpec, OpenError, acp, cursor, names};

const UNUSED_SESSIONS_LAST_MS: u64 = 7 * 24 * 3600 * 1000;
const LONGEST_TITLE: usize = 200;
const LONGEST_KEY: usize = 256;

pub struct Options {
    pub store: PathBuf,
    /// For sessions that name no folder.
    pub workspace: PathBuf,
    /// The first is the default.
    pub agents: Vec<AgentSpec>,
    pub idle_timeout: Duration,
    /// Where the host keeps the workspaces that it makes.
    pub managed_workspaces: PathBuf,
    /// For the commands that the host runs itself.
    pub environment: HashMap<OsString, OsString>,
}

pub struct Host {
    pub(crate) store: Arc<Store>,
    pub(crate) workspace: PathBuf,
    pub(crate) agents: Arc<[Arc<Known>]>,
    pub(crate) managed_workspaces: PathBuf,
    pub(crate) environment: HashMap<OsString, OsString>,
    idle_timeout: Duration,
    /// Only sessions with an agent, a reader or a request under way are in memory. `None` once the host is stopping.
    live: Mutex<Option<HashMap<SessionId, Live>>>,
}

#[derive(Default)]
struct Live {
    supervisor: Weak<Supervisor>,
    log: Weak<Log>,
}

impl Host {
    /// Runs and approvals that an earlier host left open are closed as interrupted.
    pub async fn open(options: Options) -> std::result::Result<Arc<Self>, OpenError> {
        let store = Arc::new(Store::open(&options.store)?);
        for session in store.unfinished().await? {
            Log::new(session.session_id, store.clone()).update(Tip::interrupt_all).await?;
        }
        store.delete_tentative(Time(Time::now().0.saturating_sub(UNUSED_SESSIONS_LAST_MS))).await?;
        let agents = options.agents.into_iter().map(Known::new).collect();
        Ok(Arc::new(Self {
            store,
            workspace: options.workspace,
            agents,
            managed_workspaces: options.managed_workspaces,
            environment: options.environment,
            idle_timeout: options.idle_timeout,
            live: Mutex::new(Some(HashMap::new())),
        }))
    }

    /// Refuses new work, gives running turns until `deadline`, then stops the agents and ends the streams.
    pub async fn shut_down(&self, deadline: impl Future<Output = ()>) {
        let live = self.live.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default();
        let supervisors: Vec<_> = live.values().filter_map(|live| live.supervisor.upgrade()).collect();
        tokio::select! {
            _ = join_all(supervisors.iter().map(|supervisor| supervisor.log.wait_until_idle())) => {}
            () = deadline => {}
        }
        join_all(supervisors.iter().map(|supervisor| supervisor.stop())).await;
        live.values().filter_map(|live| live.log.upgrade()).for_each(|log| log.close());
    }

    /// The events just before a cursor, oldest first, and whether there are older ones.
    pub(crate) async fn events_before(
        &self,
        id: SessionId,
        before: &str,
        limit: u64,
        with_frames: bool,
    ) -> Result<(Vec<Event>, bool)> {
        let end = self.supervisor(id)?.log.head().await? + 1;
        let seq = cursor::seq_of(id, before).map_or(end, |seq| seq.min(end));
        let events = self.store.events_before(id, seq, limit, with_frames).await?;
        let has_more = events.first().is_some_and(|first| first.seq > 1);
        Ok((events, has_more))
    }

    fn supervisor(&self, id: SessionId) -> Result<Arc<Supervisor>> {
        let mut sessions = self.live.lock().unwrap_or_else(PoisonError::into_inner);
        let sessions = sessions.as_mut().ok_or_else(|| Error::Unavailable("the host is shutting down".to_owned()))?;
        if let Some(supervisor) = sessions.get(&id).and_then(|live| live.supervisor.upgrade()) {
            return Ok(supervisor);
        }
        sessions.retain(|_, live| live.log.strong_count() > 0);
        let live = sessions.entry(id).or_default();
        let log = live.log.upgrade().unwrap_or_else(|| Log::new(id, self.store.clone()));
        let supervisor = Supervisor::new(log, self.agents.clone(), self.idle_timeout);
        *live = Live { supervisor: Arc::downgrade(&supervisor), log: Arc::downgrade(&supervisor.log) };
        Ok(supervisor)
    }

    /// In a task of its own, so that a client that leaves cannot stop a change halfway.
    pub(crate) async fn change<T: Send + 'static, F>(
        &self,
        id: SessionId,
        work: impl FnOnce(Arc<Supervisor>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        tokio::spawn(work(self.supervisor(id)?)).await.map_err(|error| Error::Unavailable(error.to_string()))?
    }
}

#[async_trait]
impl Sessions for Host {
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent> {
        let Some(id) = of else { return Ok(self.known(None)?.describe(&self.workspace).await) };
        let session = self.get(id).await?;
        let described = async || {
            if session.is_codex() {
                return Ok(self.known(Some(&session.agent))?.describe(&self.workspace).await);
            }
            if session.settings.model_provider.is_none() {
                self.resume(id).await?;
            }
            Result::Ok(acp::described_in(&self.store.load(id).await?.agent_state).unwrap_or_default())
        };
        // The history stays readable without the agent.
        Ok(described().await.unwrap_or_else(|error| Agent { problem: Some(error.to_string()), ..Agent::default() }))
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        self.create_session(spec).await
    }

    async fn list(&self, query: Query) -> Result<Page> {
        self.store.list(query).await
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        Ok(self.store.load(id).await?.session)
    }

    async fn update(&self, id: SessionId, update: Update) -> Result<Session> {
        let title = update.title.as_deref().map(|title| title.trim().to_owned());
        if update == Update::default()
            || title.as_ref().is_some_and(|title| !(1..=LONGEST_TITLE).contains(&title.chars().count()))
        {
            return Err(Error::Invalid(format!("give `archived`, or a `title` of 1 to {LONGEST_TITLE} characters")));
        }
        let name = match title.clone().filter(|title| names::check(title).is_ok()) {
            Some(name) if !self.store.has_name(name.clone()).await? => Some(name),
            _ => None,
        };
        let change = move |tip: &mut Tip| {
            tip.session.name = name.unwrap_or_else(|| tip.session.name.clone());
            tip.session.archived = update.archived.unwrap_or(tip.session.archived);
            tip.push(Draft::new(None, Body::Updated { title, settings: None }));
            Ok(tip.session.clone())
        };
        self.change(id, |supervisor| async move { supervisor.log.write(change).await }).await
    }

    async fn pause(&self, id: SessionId) -> Result<()> {
        self.change(id, Supervisor::pause).await
    }

    async fn resume(&self, id: SessionId) -> Result<()> {
        self.change(id, |supervisor| supervisor.start(false)).await
    }

    async fn destroy(&self, id: SessionId) -> Result<()> {
        let workspace = self.get(id).await?.workspace;
        self.change(id, Supervisor::destroy).await?;
        self.release_workspace(&workspace).await
    }

    async fn snapshot(&self, id: SessionId) -> Result<Snapshot> {
        self.supervisor(id)?.log.snapshot().await
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        self.supervisor(id)?.log.clone().events(read).await
    }

    async fn input(&self, id: SessionId, input: Input) -> Result<String> {
        if input.key.as_ref().is_some_and(|key| key.len() > LONGEST_KEY) {
            return Err(Error::Invalid(format!("the input's key is over {LONGEST_KEY} bytes long")));
        }
        self.change(id, |supervisor| supervisor.input(input)).await
    }

    async fn cancel(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.change(id, |supervisor| supervisor.cancel(run)).await
    }

    async fn roll_back(&self, id: SessionId, before_run: String) -> Result<()> {
        self.change(id, |supervisor| supervisor.roll_back(before_run)).await
    }

    async fn answer(&self, id: SessionId, approval: String, answer: Answer) -> Result<()> {
        self.change(id, |supervisor| supervisor.answer(approval, answer)).await
    }

    async fn relay(&self, id: SessionId, request: Frame) -> Result<Option<Frame>> {
        let Some(Relayable { id: request_id, method, params }) = requests::relayable(&request, id)? else {
            return Ok(None);
        };
        let session = self.get(id).await?;
        let reply = match method.as_str() {
            _ if session.is_codex() || method == acp::RELAYED => {
                self.change(id, |supervisor| supervisor.relay(method, params)).await?
            }
            "command/exec" => self.exec_for_tui(&session, params).await,
            _ => return Ok(None),
        };
        Ok(Some(rpc::response(&request_id, &reply).into()))
    }
}
