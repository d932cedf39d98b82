//! [`Sessions`] on a store. Reads go to the store from any node, and changes to the holder of the
//! session's lease.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::Weak;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use crossdex_agent::requests::{self, Relayable};
use crossdex_agent::{AgentSpec, Protocol, Roster, described_in};
use crossdex_session::Excerpt;
use crossdex_session::Model;
use crossdex_session::names;
use crossdex_session::{
    Agent, Answer, Cancelled, Error, EventStream, Frame, Input, NewSession, Page, Query, Read,
    Result, Session, SessionId, Sessions, Snapshot, Update, Variables,
};
use crossdex_session::{Body, Level};
use crossdex_session::{Check, Diff, HostLimits, Import, LimitReached, Merge, Merged, Time};
use crossdex_store::{Member, OpenError, Store};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::broadcast;
use tokio::time::timeout;

use crate::cluster::command::SessionCommand;
use crate::cluster::housekeeping::Housekeeper;
use crate::cluster::routing::Courier;
use crate::cluster::seal::Opener;
use crate::lifecycle::{Lifecycle, TrustCheck};
use crate::sessions::feed;
use crate::sessions::node::{Alert, Figures, Node};
use crate::sessions::supervisor::{Standing, Supervisor};
use crate::sessions::supervisors::Supervisors;
use crate::workspace::exec::Executor;
use crate::workspace::managed::Managed;

/// For each step of stopping, in case the database is away.
const TIME_TO_STOP: Duration = Duration::from_secs(8);
const KEEP_UP_EVERY: Duration = Duration::from_secs(3);
const LONGEST_TITLE: usize = 200;
const LONGEST_KEY: usize = 256;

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
    pub limits: HostLimits,
    pub is_trusted: TrustCheck,
}

/// The front of this crate. Each of its parts owns its state, and it only passes requests on to
/// them.
pub struct Host {
    pub(crate) node: Arc<Node>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    pub(crate) courier: Arc<Courier>,
    pub(crate) executor: Arc<Executor>,
    pub(crate) borrows_variables: bool,
    agents: Roster,
    supervisors: Arc<Supervisors>,
}

impl Host {
    /// Runs and approvals that a dead host left open are closed as interrupted.
    pub async fn open(options: Options) -> std::result::Result<Arc<Self>, OpenError> {
        options.store.check_holds_any_text().await?;
        let opener = Opener::new();
        let member = Member {
            id: opener.node_id(),
            name: options.name,
            home: options.home,
        };
        options.store.leases.join(member.clone()).await?;

        let managed = Managed::new(
            options.managed_workspaces,
            options.store.clone(),
            options.environment.clone(),
        );
        let node = Node::new(options.store, member, options.most_agents);
        node.limits.send_replace(options.limits);
        let agents = Roster::new(options.agents);
        let supervisors = Supervisors::new(node.clone(), agents.clone(), options.idle_timeout);
        let executor = Arc::new(Executor {
            node: node.clone(),
            agents: agents.clone(),
            environment: options.environment,
        });
        let lifecycle = Arc::new(Lifecycle {
            node: node.clone(),
            agents: agents.clone(),
            supervisors: supervisors.clone(),
            executor: executor.clone(),
            managed,
            workspace: options.workspace,
            is_trusted: options.is_trusted,
            merging: Default::default(),
            making: Default::default(),
        });
        let courier = Courier::new(lifecycle.clone(), opener);
        let host = Arc::new(Self {
            node,
            lifecycle,
            courier,
            executor,
            borrows_variables: options.borrows_variables,
            agents,
            supervisors,
        });

        host.start_housekeeping();
        host.lifecycle.delete_abandoned().await?;
        host.supervisors.close_orphans().await?;
        tokio::spawn(
            host.courier
                .stopped
                .clone()
                .run_until_cancelled_owned(keep_up(Arc::downgrade(host.store()))),
        );
        tokio::spawn(host.clone().finish_starting());
        Ok(host)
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
            courier: self.courier.clone(),
        };
        tokio::spawn(
            self.courier
                .stopped
                .clone()
                .run_until_cancelled_owned(housekeeper.keep_house(signals)),
        );
    }

    /// What the first request need not wait for.
    async fn finish_starting(self: Arc<Self>) {
        let managed = &self.lifecycle.managed;
        for unsettled in managed.abandoned() {
            let _ = managed.settle(unsettled).await;
        }
        // An ACP agent takes seconds to say what it offers, and the TUI does not wait.
        if let Some(known) = self
            .agents
            .iter()
            .next()
            .filter(|known| known.spec.protocol == Protocol::Acp)
        {
            known.describe(self.default_workspace()).await;
        }
    }

    /// Why the host takes no work just now, if it does not.
    pub fn check_ready(&self) -> Result<()> {
        self.courier.check_ready()
    }

    /// After a change of the providers. An agent on the gateway is started anew before its next run.
    pub async fn forget_models(&self) {
        for supervisor in self.supervisors.all() {
            supervisor.has_old_config.store(true, Ordering::Relaxed);
        }
        for known in self
            .agents
            .iter()
            .filter(|known| known.spec.protocol == Protocol::Codex)
        {
            known.forget_description().await;
        }
    }

    /// Refuses new work and gives running turns until `deadline`. Each lease is released as its
    /// agent stops.
    pub async fn shut_down(&self, deadline: impl Future<Output = ()>) {
        self.courier.is_stopping.store(true, Ordering::Relaxed);
        let deadline = deadline.shared();
        let drain = async |supervisor: Arc<Supervisor>| {
            tokio::select! { () = supervisor.log.wait_until_idle() => {}, () = deadline.clone() => {} }
            timeout(TIME_TO_STOP, async {
                supervisor.stop().await.and(supervisor.log.release().await)
            })
            .await
        };
        join_all(self.supervisors.all().into_iter().map(drain)).await;
        self.courier.stopped.cancel();
        let _ = timeout(
            TIME_TO_STOP,
            self.node.store.leases.leave(&self.node.member.id),
        )
        .await;
        self.node.feeds.close();
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.node.store
    }

    pub fn figures(&self) -> Figures {
        self.node.figures()
    }

    /// Of the sessions that this node writes, so each comes from one node alone. The first caller
    /// gets those since the start.
    pub fn alerts(&self) -> broadcast::Receiver<Alert> {
        self.node.alerts()
    }

    /// The default one first.
    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.agents.iter().map(|known| known.spec.name.as_str())
    }

    pub fn default_workspace(&self) -> &std::path::Path {
        &self.lifecycle.workspace
    }

    pub fn set_limits(&self, limits: HostLimits) {
        self.node.limits.send_replace(limits);
    }

    /// Of a session whose agent is running here. `repeats` is how often the agent's own history ends in
    /// one call with one result.
    pub async fn standing(&self, id: SessionId, repeats: usize) -> Result<Standing> {
        match self.supervisors.of(id) {
            Some(supervisor) => supervisor.standing(repeats).await,
            None => Ok(Standing {
                own_limits: self.node.store.logs.load(id).await?.session.limits,
                run_began: None,
                reached: None,
            }),
        }
    }

    pub async fn end_run_at_limit(
        &self,
        id: SessionId,
        run_began: Time,
        limit: LimitReached,
    ) -> Result<()> {
        let Some(supervisor) = self.supervisors.of(id) else {
            return Ok(());
        };
        supervisor.note_limit(run_began, limit).await.map(drop)
    }

    /// The agent will try again, or end its turn.
    pub async fn note_failed_request(&self, id: SessionId, cause: String) {
        if let Some(supervisor) = self.supervisors.of(id) {
            supervisor
                .note_in_run(Body::retrying(Level::DEBUG, cause))
                .await;
        }
    }

    /// Adds a notice for the session's user to the run that is under way.
    pub async fn note(&self, id: SessionId, text: String) {
        if let Some(supervisor) = self.supervisors.of(id) {
            supervisor.note_in_run(Body::Notice { text }).await;
        }
    }

    /// `place` is the same in each try of one request.
    pub async fn note_failed_patch(&self, id: SessionId, place: usize, complaint: &str) {
        let is_new = |supervisor: &Arc<Supervisor>| {
            supervisor.last_failed_patch.swap(place, Ordering::Relaxed) != place
        };
        if let Some(supervisor) = self.supervisors.of(id).filter(is_new) {
            let cause = complaint
                .split_once(": ")
                .map_or(complaint, |(_, cause)| cause);
            supervisor
                .note_in_run(Body::Notice {
                    text: format!("A patch did not apply: {cause}"),
                })
                .await;
        }
    }

    /// Those that any agent can be put on.
    pub async fn gateway_models(&self) -> Vec<Model> {
        match self
            .agents
            .iter()
            .find(|known| known.spec.protocol == Protocol::Acp)
        {
            Some(known) => known.spec.launcher.gateway_models().await,
            None => Vec::new(),
        }
    }

    async fn make(&self, spec: NewSession) -> Result<Session> {
        let (lifecycle, courier) = (self.lifecycle.clone(), self.courier.clone());
        // Apart from the request, so that a client that leaves cannot stop it halfway.
        let created = tokio::spawn(async move {
            let _first = match spec.session_id {
                Some(_) => Some(lifecycle.making.lock().await),
                None => None,
            };
            if let Some(id) = spec.session_id {
                match lifecycle.node.store.logs.load(id).await {
                    Err(Error::NotFound(_)) => {}
                    earlier => return Ok(earlier?.session),
                }
            }
            let made = match spec.fork.as_ref().map(|fork| fork.session_id) {
                Some(_) if spec.like.is_some() => {
                    return Err(Error::Invalid("give `fork` or `like`, not both".to_owned()));
                }
                Some(parent) => {
                    courier
                        .deliver(parent, SessionCommand::Fork(Box::new(spec)))
                        .await?
                }
                None => lifecycle.create(&spec).await?,
            };
            lifecycle.newly_made(made).await
        });
        created
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?
    }

    /// Adds what no record holds.
    async fn for_readers(&self, mut sessions: Vec<Session>) -> Result<Vec<Session>> {
        let limits = *self.node.limits.borrow();
        for session in &mut sessions {
            session.limits_in_force = Some(limits.in_force(session.limits));
        }
        self.node.store.usage.with_costs(sessions).await
    }

    async fn for_a_reader(&self, session: Session) -> Result<Session> {
        Ok(self
            .for_readers(vec![session])
            .await?
            .pop()
            .unwrap_or_default())
    }

    async fn bare_excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        if let Some(supervisor) = self.supervisors.of(id)
            && let Some(snapshot) = supervisor.log.excerpt(wanted.clone()).await?
        {
            return Ok(snapshot);
        }
        let history = self.node.store.logs.excerpt(id, wanted).await?;
        Ok(self
            .node
            .store
            .logs
            .tip(history.stored)
            .await?
            .snapshot(history.turns, history.turn_count))
    }

    /// The name of the token that last sent input to an agent that is running here.
    pub fn last_sender(&self, id: SessionId) -> Option<String> {
        self.supervisors.of(id)?.last_sender.borrow().clone()
    }
}

async fn keep_up(store: Weak<Store>) {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(KEEP_UP_EVERY).await;
        let Some(store) = store.upgrade() else { return };
        let error = store.keep_up().await.err();
        if let Some(error) = error.as_ref().filter(|_| !has_warned) {
            tracing::warn!(target: "host", "cannot tidy the store just now: {error}");
        }
        has_warned = error.is_some();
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
        let session = self.get(id).await?;
        let described = async || {
            if session.is_codex() {
                let known = self.agents.find(Some(&session.agent))?;
                // It began before the host had providers, and has other models than a new session.
                if session.is_on_own_login() && !known.spec.launcher.takes_any_model() {
                    return Ok(known.ask(&session.workspace, Some(&session)).await);
                }
                return Ok(known.describe(self.default_workspace()).await);
            }
            if session.settings.model_provider.is_none() {
                self.resume(id).await?;
            }
            let mut agent =
                described_in(&self.node.store.logs.load(id).await?.agent_state).unwrap_or_default();
            if session.is_on_gateway() {
                let own = agent.models.first().cloned().unwrap_or_default();
                let listed = self
                    .agents
                    .find(Some(&session.agent))?
                    .spec
                    .launcher
                    .gateway_models()
                    .await;
                let with_efforts = |Model { id, name, .. }| Model {
                    is_default: Some(&id) == session.settings.model.as_ref(),
                    id,
                    name,
                    description: String::new(),
                    ..own.clone()
                };
                agent.models = listed.into_iter().map(with_efforts).collect();
            }
            Result::Ok(agent)
        };
        // The history stays readable without the agent.
        Ok(described().await.unwrap_or_else(|error| Agent {
            problem: Some(error.to_string()),
            ..Agent::default()
        }))
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        self.make(spec).await
    }

    async fn list(&self, query: Query) -> Result<Page> {
        let page = self.node.store.logs.list(query).await?;
        Ok(Page {
            sessions: self.for_readers(page.sessions).await?,
            ..page
        })
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        self.for_a_reader(self.node.store.logs.load(id).await?.session)
            .await
    }

    async fn update(&self, id: SessionId, update: Update) -> Result<Session> {
        let title = update.title.as_deref().map(|title| title.trim().to_owned());
        if update == Update::default()
            || title
                .as_ref()
                .is_some_and(|title| !(1..=LONGEST_TITLE).contains(&title.chars().count()))
        {
            return Err(Error::Invalid(format!(
                "give `archived`, `limits`, or a `title` of 1 to {LONGEST_TITLE} characters"
            )));
        }
        let name = match title.clone().filter(|title| names::check(title).is_ok()) {
            Some(name) if !self.node.store.logs.has_name(name.clone()).await? => Some(name),
            _ => None,
        };
        let name = match title.as_ref().filter(|_| update.renames) {
            // The store refuses one that is taken.
            Some(title) => names::check(title).map(|()| Some(title.clone()))?,
            None => name,
        };
        if !update.limits.is_empty() {
            self.courier
                .deliver::<()>(id, SessionCommand::Limit(update.limits))
                .await?;
        }
        if title.is_some() || update.archived.is_some() {
            self.courier
                .deliver::<Session>(
                    id,
                    SessionCommand::Update {
                        title,
                        name,
                        archived: update.archived,
                    },
                )
                .await?;
        }
        self.get(id).await
    }

    async fn pause(&self, id: SessionId) -> Result<()> {
        self.courier.deliver(id, SessionCommand::Pause).await
    }

    async fn resume(&self, id: SessionId) -> Result<()> {
        self.courier.deliver(id, SessionCommand::Start).await
    }

    async fn destroy(&self, id: SessionId) -> Result<()> {
        self.courier.deliver(id, SessionCommand::Destroy).await
    }

    async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot> {
        let snapshot = self.bare_excerpt(id, wanted).await?;
        Ok(Snapshot {
            session: self.for_a_reader(snapshot.session).await?,
            ..snapshot
        })
    }

    async fn discard(&self, id: SessionId) -> Result<()> {
        self.courier.deliver(id, SessionCommand::Discard).await
    }

    async fn import(&self, import: Import) -> Result<Session> {
        self.check_ready()?;
        let lifecycle = self.lifecycle.clone();
        let imported =
            tokio::spawn(
                async move { lifecycle.newly_made(lifecycle.import(import).await?).await },
            );
        imported
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?
    }

    async fn diff(&self, id: SessionId) -> Result<Diff> {
        self.courier.deliver(id, SessionCommand::Diff).await
    }

    async fn merge(&self, id: SessionId, merge: Merge) -> Result<Merged> {
        self.courier.deliver(id, SessionCommand::Merge(merge)).await
    }

    async fn check(&self, id: SessionId, command: String) -> Result<Check> {
        self.courier
            .deliver(id, SessionCommand::Check(command))
            .await
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        Ok(feed::events(
            self.node.feeds.read(&self.node.store, id, &read).await?,
            read,
        ))
    }

    async fn input(&self, id: SessionId, input: Input) -> Result<String> {
        if input
            .key
            .as_ref()
            .is_some_and(|key| key.len() > LONGEST_KEY)
        {
            return Err(Error::Invalid(format!(
                "the input's key is over {LONGEST_KEY} bytes long"
            )));
        }
        self.courier
            .deliver(
                id,
                SessionCommand::Input {
                    key: input.key.clone(),
                    by: input.by.clone(),
                    input,
                },
            )
            .await
    }

    async fn cancel(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.courier.deliver(id, SessionCommand::Cancel(run)).await
    }

    async fn interrupt(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.courier
            .deliver(id, SessionCommand::Interrupt(run))
            .await
    }

    async fn roll_back(&self, id: SessionId, before_run: String) -> Result<()> {
        self.courier
            .deliver(id, SessionCommand::RollBack(before_run))
            .await
    }

    async fn answer(&self, id: SessionId, approval: String, answer: Answer) -> Result<()> {
        self.courier
            .deliver(
                id,
                SessionCommand::Answer {
                    approval,
                    by: answer.by.clone(),
                    answer,
                },
            )
            .await
    }

    async fn relay(&self, id: SessionId, request: Frame) -> Result<Option<Frame>> {
        let Some(Relayable {
            id: request_id,
            method,
            params,
        }) = requests::relayable(&request, id)?
        else {
            return Ok(None);
        };
        let reply: Option<String> = self
            .courier
            .deliver(
                id,
                SessionCommand::Relay {
                    id: request_id,
                    method,
                    params,
                },
            )
            .await?;
        Ok(reply.map(Frame::from))
    }
}
