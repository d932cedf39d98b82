//! [`Sessions`] on a store. Reads go to the store from any node, and changes to the holder of the session's lease.

use std::collections::HashMap;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::{
    Agent, Answer, Cancelled, Error, EventStream, Frame, Input, NewSession, Page, Query, Read, Result, Session,
    SessionId, Sessions, Snapshot, Time, Update, Variables,
};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::{broadcast, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::agents::Known;
use crate::command::Command;
use crate::log::Log;
use crate::managed::Managed;
use crate::node::Node;
use crate::requests::{self, Relayable};
use crate::seal::Opener;
use crate::store::{Member, Store};
use crate::supervisor::Supervisor;
use crate::tip::Tip;
use crate::{AgentSpec, Alert, Figures, OpenError, Protocol, acp, feed, names};

/// For each step of stopping, in case the database is away.
const TIME_TO_STOP: Duration = Duration::from_secs(8);
const UNUSED_SESSIONS_LAST_MS: u64 = 7 * 24 * 3600 * 1000;
const TIME_TO_CLAIM_MS: u64 = 60_000;
const LONGEST_TITLE: usize = 200;
const LONGEST_KEY: usize = 256;

pub struct Options {
    pub store: Arc<Store>,
    /// What users know this node by.
    pub name: String,
    /// The same for all nodes whose agents share a state folder.
    pub home: String,
    pub most_agents: usize,
    /// For sessions that name no folder.
    pub workspace: PathBuf,
    /// The first is the default.
    pub agents: Vec<AgentSpec>,
    pub idle_timeout: Duration,
    /// Where the host keeps the workspaces that it makes.
    pub managed_workspaces: PathBuf,
    /// For the commands that the host runs itself.
    pub environment: Variables,
    /// Whether a local command may lend a session its own variables, in place of those.
    pub borrows_variables: bool,
}

pub struct Host {
    pub(crate) node: Arc<Node>,
    pub(crate) workspace: PathBuf,
    pub(crate) agents: Arc<[Arc<Known>]>,
    pub(crate) managed: Managed,
    pub(crate) environment: Variables,
    pub(crate) borrows_variables: bool,
    pub(crate) opener: Opener,
    /// Changes when any node answers another.
    pub(crate) replies: watch::Sender<()>,
    idle_timeout: Duration,
    /// Only sessions with an agent or a change under way are in memory.
    live: Mutex<HashMap<SessionId, Weak<Supervisor>>>,
    is_stopping: AtomicBool,
    stopped: CancellationToken,
    itself: Weak<Self>,
}

impl Host {
    /// Runs and approvals that a dead host left open are closed as interrupted.
    pub async fn open(options: Options) -> std::result::Result<Arc<Self>, OpenError> {
        options.store.check_holds_any_text().await?;
        let opener = Opener::new();
        let member = Member { id: opener.node_id(), name: options.name, home: options.home };
        options.store.join(member.clone()).await?;
        let host = Arc::new_cyclic(|itself| Self {
            managed: Managed::new(options.managed_workspaces, options.store.clone()),
            node: Node::new(options.store, member, options.most_agents),
            workspace: options.workspace,
            agents: options.agents.into_iter().map(Known::new).collect(),
            environment: options.environment,
            borrows_variables: options.borrows_variables,
            opener,
            replies: watch::Sender::default(),
            idle_timeout: options.idle_timeout,
            live: Mutex::default(),
            is_stopping: false.into(),
            stopped: CancellationToken::new(),
            itself: itself.clone(),
        });
        if let Some(signals) = host.node.store.signals() {
            tokio::spawn(host.stopped.clone().run_until_cancelled_owned(host.clone().keep_house(signals)));
        }
        host.delete_abandoned().await?;
        host.close_orphans().await?;
        let starting = host.clone();
        tokio::spawn(async move {
            for unsettled in starting.managed.abandoned() {
                let _ = starting.managed.settle(unsettled).await;
            }
            // These take seconds to say what they offer, and the TUI does not wait.
            if let Some(known) = starting.agents.first().filter(|known| known.spec.protocol == Protocol::Acp) {
                known.describe(&starting.workspace).await;
            }
        });
        Ok(host)
    }

    /// Sessions that a TUI opened and never used, and forks that were cut short.
    pub(crate) async fn delete_abandoned(&self) -> Result<()> {
        let ago = |ms| Time(Time::now().0.saturating_sub(ms));
        // Another node may be between copying a log and claiming the copy.
        let forked_before = if self.node.store.is_shared() { ago(TIME_TO_CLAIM_MS) } else { Time(u64::MAX) };
        for workspace in self.node.store.delete_abandoned(ago(UNUSED_SESSIONS_LAST_MS), forked_before).await? {
            if let Some(unsettled) = self.managed.unsettle(&workspace)? {
                self.managed.settle(unsettled).await?;
            }
        }
        Ok(())
    }

    /// After a change of the providers.
    pub async fn forget_models(&self) {
        for known in self.agents.iter().filter(|known| known.spec.protocol == Protocol::Codex) {
            known.forget_description().await;
        }
    }

    /// Refuses new work and gives running turns until `deadline`. Each lease is released as its agent stops.
    pub async fn shut_down(&self, deadline: impl Future<Output = ()>) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let deadline = deadline.shared();
        let drain = async |supervisor: Arc<Supervisor>| {
            tokio::select! { () = supervisor.log.wait_until_idle() => {}, () = deadline.clone() => {} }
            timeout(TIME_TO_STOP, async { supervisor.stop().await.and(supervisor.log.release().await) }).await
        };
        join_all(self.supervisors().into_iter().map(drain)).await;
        self.stopped.cancel();
        let _ = timeout(TIME_TO_STOP, self.node.store.leave(&self.node.member.id)).await;
        self.node.feeds.close();
    }

    /// A turn that is being given time to finish can still be answered or cancelled.
    pub(crate) fn check_takes(&self, command: &Command) -> Result<()> {
        let may_wind_down = !command.needs_home() && !*self.node.is_cut_off.borrow() && !self.stopped.is_cancelled();
        if may_wind_down { Ok(()) } else { self.check_ready() }
    }

    /// Why the host takes no work just now, if it does not.
    pub fn check_ready(&self) -> Result<()> {
        let obstacles = [
            (self.is_stopping.load(Ordering::Relaxed), "the host is shutting down"),
            (*self.node.is_cut_off.borrow(), "the session database is unavailable; try again in a moment"),
        ];
        obstacles
            .iter()
            .find(|(is_there, _)| *is_there)
            .map_or(Ok(()), |(_, why)| Err(Error::Unavailable((*why).to_owned())))
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.node.store
    }

    pub fn figures(&self) -> Figures {
        self.node.figures()
    }

    /// Of the sessions that this node writes, so each comes from one node alone. The first caller gets those since the start.
    pub fn alerts(&self) -> broadcast::Receiver<Alert> {
        self.node.alerts()
    }

    /// The default one first.
    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.agents.iter().map(|known| known.spec.name.as_str())
    }

    pub fn default_workspace(&self) -> &std::path::Path {
        &self.workspace
    }

    /// The name of the token that last sent input to an agent that is running here.
    pub fn last_sender(&self, id: SessionId) -> Option<String> {
        self.supervisor(id)?.last_sender.borrow().clone()
    }

    pub(crate) fn shared(&self) -> Result<Arc<Self>> {
        self.itself.upgrade().ok_or_else(|| Error::Unavailable("the host has stopped".to_owned()))
    }

    fn live(&self) -> MutexGuard<'_, HashMap<SessionId, Weak<Supervisor>>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn supervisor(&self, id: SessionId) -> Option<Arc<Supervisor>> {
        self.live().get(&id)?.upgrade().filter(|supervisor| !supervisor.log.lost.is_cancelled())
    }

    pub(crate) fn supervisors(&self) -> Vec<Arc<Supervisor>> {
        self.live().values().filter_map(Weak::upgrade).collect()
    }

    /// Takes the session's lease, unless another node has it.
    pub(crate) async fn hold(&self, id: SessionId) -> Result<Option<Arc<Supervisor>>> {
        let supervisor = {
            let mut live = self.live();
            live.retain(|_, supervisor| {
                supervisor.upgrade().is_some_and(|supervisor| !supervisor.log.lost.is_cancelled())
            });
            live.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
                let supervisor =
                    Supervisor::new(Log::new(id, self.node.clone()), self.agents.clone(), self.idle_timeout);
                live.insert(id, Arc::downgrade(&supervisor));
                supervisor
            })
        };
        Ok(supervisor.log.claim().await?.then_some(supervisor))
    }

    /// One session that cannot be closed must not keep the others open.
    pub(crate) async fn close_orphans(&self) -> Result<()> {
        for id in self.node.store.orphans(&self.node.member.id).await? {
            match self.hold(id).await {
                Err(error @ Error::Unavailable(_)) => return Err(error),
                Err(error) => tracing::warn!(target: "host", session = %id, "cannot close what was left open: {error}"),
                Ok(_) => {}
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Sessions for Host {
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent> {
        let Some(id) = of else { return Ok(self.known(None)?.describe(&self.workspace).await) };
        let session = self.get(id).await?;
        let described = async || {
            if session.is_codex() {
                let known = self.known(Some(&session.agent))?;
                // It began before the host had providers, and has other models than a new session.
                if session.is_on_own_login() && !known.spec.takes_any_model {
                    return Ok(known.ask(&session.workspace, Some(&session)).await);
                }
                return Ok(known.describe(&self.workspace).await);
            }
            if session.settings.model_provider.is_none() {
                self.resume(id).await?;
            }
            Result::Ok(acp::described_in(&self.node.store.load(id).await?.agent_state).unwrap_or_default())
        };
        // The history stays readable without the agent.
        Ok(described().await.unwrap_or_else(|error| Agent { problem: Some(error.to_string()), ..Agent::default() }))
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        // Apart from the request, so that a client that leaves cannot stop it halfway.
        let host = self.shared()?;
        let created = tokio::spawn(async move { host.create_session(spec).await });
        created.await.map_err(|error| Error::Unavailable(error.to_string()))?
    }

    async fn list(&self, query: Query) -> Result<Page> {
        self.node.store.list(query).await
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        Ok(self.node.store.load(id).await?.session)
    }

    async fn update(&self, id: SessionId, update: Update) -> Result<Session> {
        let title = update.title.as_deref().map(|title| title.trim().to_owned());
        if update == Update::default()
            || title.as_ref().is_some_and(|title| !(1..=LONGEST_TITLE).contains(&title.chars().count()))
        {
            return Err(Error::Invalid(format!("give `archived`, or a `title` of 1 to {LONGEST_TITLE} characters")));
        }
        let name = match title.clone().filter(|title| names::check(title).is_ok()) {
            Some(name) if !self.node.store.has_name(name.clone()).await? => Some(name),
            _ => None,
        };
        self.perform(id, Command::Update { title, name, archived: update.archived }).await
    }

    async fn pause(&self, id: SessionId) -> Result<()> {
        self.perform(id, Command::Pause).await
    }

    async fn resume(&self, id: SessionId) -> Result<()> {
        self.perform(id, Command::Start).await
    }

    async fn destroy(&self, id: SessionId) -> Result<()> {
        self.perform(id, Command::Destroy).await
    }

    async fn snapshot(&self, id: SessionId) -> Result<Snapshot> {
        if let Some(supervisor) = self.supervisor(id)
            && let Some(snapshot) = supervisor.log.snapshot().await?
        {
            return Ok(snapshot);
        }
        let (stored, turns) = self.node.store.history(id).await?;
        Ok(Tip::load(&self.node.store, stored).await?.snapshot(turns))
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        Ok(feed::events(self.node.feeds.read(&self.node.store, id, &read).await?, read))
    }

    async fn input(&self, id: SessionId, input: Input) -> Result<String> {
        if input.key.as_ref().is_some_and(|key| key.len() > LONGEST_KEY) {
            return Err(Error::Invalid(format!("the input's key is over {LONGEST_KEY} bytes long")));
        }
        self.perform(id, Command::Input { key: input.key.clone(), by: input.by.clone(), input }).await
    }

    async fn cancel(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.perform(id, Command::Cancel(run)).await
    }

    async fn interrupt(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.perform(id, Command::Interrupt(run)).await
    }

    async fn roll_back(&self, id: SessionId, before_run: String) -> Result<()> {
        self.perform(id, Command::RollBack(before_run)).await
    }

    async fn answer(&self, id: SessionId, approval: String, answer: Answer) -> Result<()> {
        self.perform(id, Command::Answer { approval, by: answer.by.clone(), answer }).await
    }

    async fn relay(&self, id: SessionId, request: Frame) -> Result<Option<Frame>> {
        let Some(Relayable { id: request_id, method, params }) = requests::relayable(&request, id)? else {
            return Ok(None);
        };
        let reply: Option<String> = self.perform(id, Command::Relay { id: request_id, method, params }).await?;
        Ok(reply.map(Frame::from))
    }
}
