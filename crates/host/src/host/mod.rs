//! [`Sessions`] on a store. Reads go to the store from any node, and commands to the holder of the session's lease.

mod forks;
mod notes;
mod projects;

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use crossdex_agent::{AgentSpec, Roster, described_in};
use crossdex_session::{
    Agent, Command, Entrant, Error, EventStream, Excerpt, Import, Model, NewJob, NewSession, Page,
    Query, Read, Reply, Result, Session, SessionId, Sessions, Snapshot, Trouble, Variables,
};
use crossdex_store::{Member, OpenError, Store};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::broadcast;
use tokio::time::timeout;

pub use self::notes::RunNote;
pub use self::projects::Defaults;
use crate::cluster::housekeeping::Housekeeper;
use crate::cluster::routing::CommandRouter;
use crate::cluster::seal::NodeKey;
use crate::jobs::{Queue, Starter};
use crate::lifecycle::{Lifecycle, TrustCheck};
use crate::sessions::feed;
use crate::sessions::node::{Alert, Figures, Node, Secrets, SharedLimits, detached};
use crate::sessions::supervisor::Supervisor;
use crate::sessions::supervisors::Supervisors;
use crate::workspace::exec::Executor;
use crate::workspace::managed::Managed;

/// For each step of stopping, in case the database is away.
const TIME_TO_STOP: Duration = Duration::from_secs(8);
const KEEP_UP_EVERY: Duration = Duration::from_secs(3);

/// All that a host is opened with.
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
    pub limits: SharedLimits,
    pub is_trusted: TrustCheck,
    pub secrets: Secrets,
}

/// The front of this crate. Each of its parts owns its state, and a clone shares them.
#[derive(Clone)]
pub struct Host {
    pub(crate) node: Arc<Node>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    pub(crate) router: Arc<CommandRouter>,
    pub(crate) executor: Arc<Executor>,
    pub(crate) supervisors: Arc<Supervisors>,
    pub(crate) borrows_variables: bool,
    queue: Arc<Queue>,
    agents: Roster,
}

impl Host {
    /// Opens a host on its store. Runs and approvals that a dead host left open are closed as interrupted.
    pub async fn open(options: Options) -> std::result::Result<Arc<Self>, OpenError> {
        options.store.check_holds_any_text().await?;
        let key = NodeKey::new();
        let member = Member {
            id: key.node_id(),
            name: options.name,
            home: options.home,
        };
        options.store.leases.join(member.clone()).await?;

        let node = Node::new(
            options.store,
            member,
            options.most_agents,
            options.limits,
            options.environment,
            options.managed_workspaces.with_file_name("checkpoints"),
            options.secrets,
        );
        let managed = Managed::new(options.managed_workspaces, node.clone());
        let agents = Roster::new(options.agents);
        let supervisors = Supervisors::new(node.clone(), agents.clone(), options.idle_timeout);
        let executor = Arc::new(Executor {
            node: node.clone(),
            agents: agents.clone(),
            entrances: Default::default(),
        });
        let lifecycle = Arc::new(Lifecycle {
            node: node.clone(),
            agents: agents.clone(),
            supervisors: supervisors.clone(),
            executor: executor.clone(),
            managed,
            workspace: options.workspace,
            is_trusted: options.is_trusted,
            making: Default::default(),
            merging: Default::default(),
        });
        let router = CommandRouter::new(lifecycle.clone(), key);
        let host = Arc::new(Self {
            queue: Queue::new(lifecycle.clone(), router.clone()),
            router,
            node,
            lifecycle,
            executor,
            borrows_variables: options.borrows_variables,
            agents,
            supervisors,
        });

        host.start_housekeeping();
        host.lifecycle.delete_abandoned().await?;
        host.supervisors.close_orphans().await?;
        host.run_until_stopped(keep_up(Arc::downgrade(host.store())));
        tokio::spawn(host.clone().finish_starting());
        Ok(host)
    }

    /// Takes up the jobs in the store, from now on. Their calls to the gateway must be counted by then.
    pub fn start_jobs(&self) {
        self.run_until_stopped(self.queue.clone().keep_going());
    }

    pub(crate) fn run_until_stopped(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.router.stopped.clone().run_until_cancelled_owned(work));
    }

    /// What starts the jobs of this request.
    pub(crate) fn starter(&self, job: NewJob) -> Starter<'_> {
        Starter {
            sessions: self,
            lifecycle: &self.lifecycle,
            queue: &self.queue,
            borrows_variables: self.borrows_variables,
            job,
        }
    }

    /// Only a store that other nodes share needs it.
    fn start_housekeeping(&self) {
        let Some(signals) = self.node.store.signals() else {
            return;
        };
        let housekeeper = Housekeeper {
            node: self.node.clone(),
            supervisors: self.supervisors.clone(),
            lifecycle: self.lifecycle.clone(),
            router: self.router.clone(),
        };
        self.run_until_stopped(housekeeper.keep_house(signals));
    }

    /// Does what the first request need not wait for.
    async fn finish_starting(self: Arc<Self>) {
        let managed = &self.lifecycle.managed;
        for unsettled in managed.abandoned() {
            if let Err(error) = managed.settle(unsettled).await {
                tracing::warn!(target: "host", "{error}");
            }
        }
        managed.keep_reserve();
        // Such an agent takes seconds to list its models, and the TUI does not wait.
        if let Ok(known) = self.agents.find(None)
            && known.abilities().has_own_models
        {
            known.describe(self.default_workspace()).await;
        }
    }

    /// Says why the host takes no work just now, if it does not.
    pub fn check_ready(&self) -> Result<()> {
        self.router.check_ready()
    }

    /// Takes note that the providers have changed. An agent on the gateway is started anew before its next run.
    pub async fn forget_models(&self) {
        // There may be more places for jobs too.
        self.node.jobs_changed.notify_one();
        for supervisor in self.supervisors.all() {
            supervisor.has_old_config.store(true, Ordering::Relaxed);
        }
        for known in self
            .agents
            .all()
            .iter()
            .filter(|known| !known.abilities().has_own_models)
        {
            known.forget_description().await;
        }
    }

    /// Offers these agents from now on. One that is running goes on as it was started.
    pub fn set_agents(&self, agents: Vec<AgentSpec>) {
        self.agents.replace(agents);
    }

    /// Refuses new work and gives running turns until `deadline`. Each lease is released as its agent stops.
    pub async fn shut_down(&self, deadline: impl Future<Output = ()>) {
        self.node.is_stopping.store(true, Ordering::Relaxed);
        let deadline = deadline.shared();
        let drain = async |supervisor: Arc<Supervisor>| {
            tokio::select! {
                () = supervisor.log.wait_until_idle() => {}
                () = deadline.clone() => {}
            }
            let stop = async {
                let _next = supervisor.call_off_deeds().await;
                supervisor
                    .log
                    .trouble
                    .send_replace(Some(Trouble::HostStops));
                supervisor.stop().await.and(supervisor.log.release().await)
            };
            timeout(TIME_TO_STOP, stop).await
        };
        join_all(self.supervisors.all().into_iter().map(drain)).await;
        self.router.stopped.cancel();
        let _ = timeout(
            TIME_TO_STOP,
            self.node.store.leases.leave(&self.node.member.id),
        )
        .await;
        self.node.feeds.close();
    }

    /// The store that it is on.
    pub fn store(&self) -> &Arc<Store> {
        &self.node.store
    }

    /// What this node has done since it started.
    pub fn figures(&self) -> Figures {
        self.node.figures()
    }

    /// The alerts of the sessions that this node writes. The first caller gets those since the start.
    pub fn alerts(&self) -> broadcast::Receiver<Alert> {
        self.node.alerts()
    }

    /// The names of its agents, the default one first.
    pub fn agent_names(&self) -> Vec<String> {
        let all = self.agents.all();
        all.iter().map(|known| known.spec.name.clone()).collect()
    }

    /// The same without those that are not installed. The default one is always first.
    pub fn installed_agents(&self) -> Vec<String> {
        let all = self.agents.all().into_iter().enumerate();
        all.filter(|(place, known)| {
            *place == 0 || known.spec.launcher.check_installed(None).is_ok()
        })
        .map(|(_, known)| known.spec.name.clone())
        .collect()
    }

    /// The folder of a session that names none.
    pub fn default_workspace(&self) -> &Path {
        &self.lifecycle.workspace
    }

    /// The name of the token that last sent input to an agent that is running here.
    pub fn last_sender(&self, id: SessionId) -> Option<String> {
        self.supervisors.of(id)?.last_sender.borrow().clone()
    }

    /// The models of the gateway that any agent can be put on.
    pub async fn gateway_models(&self) -> Vec<Model> {
        match self.agents.find(None) {
            Ok(known) => known.spec.launcher.gateway_models().await,
            Err(_) => Vec::new(),
        }
    }

    async fn describe_agent_of(&self, session: &Session) -> Result<Agent> {
        if !session.abilities.has_own_models {
            let known = self.agents.find(Some(&session.agent))?;
            // It began before the host had providers, and has other models than a new session.
            if session.is_on_own_login() && !known.spec.launcher.takes_any_model() {
                return Ok(known.ask(&session.workspace, Some(session)).await);
            }
            return Ok(known.describe(self.default_workspace()).await);
        }
        if !session.has_started {
            self.resume(session.session_id).await?;
        }
        let stored = self.node.store.logs.load(session.session_id).await?;
        let mut agent = described_in(&stored.agent_state).unwrap_or_default();
        if session.is_on_gateway() {
            let own = agent.models.first().cloned().unwrap_or_default();
            let with_its_efforts = |Model { id, name, .. }| Model {
                is_default: Some(&id) == session.settings.model.as_ref(),
                id,
                name,
                description: String::new(),
                ..own.clone()
            };
            agent.models = self
                .gateway_models()
                .await
                .into_iter()
                .map(with_its_efforts)
                .collect();
        }
        Ok(agent)
    }

    async fn make(self, spec: NewSession) -> Result<Session> {
        let mut _first = None;
        if let Some(id) = spec.session_id {
            _first = Some(self.lifecycle.making.lock(id).await);
            match self.get(id).await {
                Err(Error::NotFound(_)) => {}
                earlier => return earlier,
            }
        }
        let Some(fork) = &spec.fork else {
            return self.lifecycle.create(&spec).await;
        };
        let reply = self
            .router
            .deliver(fork.session_id, Command::Fork(Box::new(spec)))
            .await?;
        Ok(*Box::<Session>::try_from(reply)?)
    }

    async fn bare_excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        if let Some(supervisor) = self.supervisors.of(id)
            && let Some(snapshot) = supervisor.log.excerpt(wanted.clone()).await?
        {
            return Ok(snapshot);
        }
        let logs = &self.node.store.logs;
        let history = logs.excerpt(id, wanted).await?;
        Ok(logs
            .tip(history.stored)
            .await?
            .snapshot(history.turns, history.turn_count))
    }
}

async fn keep_up(store: Weak<Store>) {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(KEEP_UP_EVERY).await;
        let Some(store) = store.upgrade() else { return };
        let outcome = store.keep_up().await;
        if let Err(error) = &outcome
            && !has_warned
        {
            tracing::warn!(target: "host", "cannot tidy the store just now: {error}");
        }
        has_warned = outcome.is_err();
    }
}

#[async_trait]
impl Sessions for Host {
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent> {
        let Some(id) = of else {
            return Ok(self
                .agents
                .find(None)?
                .describe(self.default_workspace())
                .await);
        };
        let described = self.describe_agent_of(&self.get(id).await?).await;
        // The history stays readable without the agent.
        Ok(described.unwrap_or_else(|error| Agent {
            problem: Some(error.to_string()),
            ..Agent::default()
        }))
    }

    async fn list(&self, query: Query) -> Result<Page> {
        let mut page = self.node.store.logs.list(query).await?;
        page.sessions = self.node.views(page.sessions).await?;
        Ok(page)
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        self.node
            .view(self.node.store.logs.load(id).await?.session)
            .await
    }

    async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        let mut snapshot = self.bare_excerpt(id, wanted).await?;
        self.lifecycle.show_next_seal(&mut snapshot.session.record);
        snapshot.session = self.node.view(snapshot.session.record).await?;
        Ok(snapshot)
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        let batches = self.node.feeds.read(&self.node.store, id, &read).await?;
        Ok(feed::events(batches, read))
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        detached(self.clone().make(spec)).await
    }

    async fn import(&self, import: Import) -> Result<Session> {
        self.check_ready()?;
        let lifecycle = self.lifecycle.clone();
        detached(async move { lifecycle.import(import).await }).await
    }

    async fn start_job(&self, job: NewJob) -> Result<Vec<Entrant>> {
        self.check_ready()?;
        let host = self.clone();
        let start = async move { host.starter(job).start().await };
        detached(start).await
    }

    async fn command(&self, id: SessionId, command: Command) -> Result<Reply> {
        self.router.deliver(id, command).await
    }
}

impl Host {
    /// Refuses unless this host takes variables from its clients.
    pub(crate) fn check_borrows_variables(&self) -> Result<()> {
        if self.borrows_variables {
            return Ok(());
        }
        Err(Error::Conflict(
            "only the background host takes variables from its clients".to_owned(),
        ))
    }
}
