//! What all the sessions of one host share.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossdex_agent::abilities_of;
use crossdex_agent::disk::StoreFiles;
use crossdex_session::{
    ApprovalKind, Batch, Body, Environment, Error, Excerpt, Fold, HostLimits, Result, Session,
    SessionId, SessionRecord, State, Turn, Variables,
};
use crossdex_store::{Member, Store};
use crossdex_work::{Occupant, Work};
use serde::Serialize;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, broadcast, watch};

use crate::sessions::feed::Feeds;
use crate::sessions::shells::Shells;

const WAITING_ALERTS: usize = 256;
const USUAL_JOBS: usize = 4;

/// This host, as one of those that share a store.
pub(crate) struct Node {
    pub store: Arc<Store>,
    pub member: Member,
    pub feeds: Feeds,
    pub shells: Shells,
    pub store_files: StoreFiles,
    pub limits: SharedLimits,
    /// The host's own variables, for a session that has been lent none.
    pub variables: Variables,
    /// The folder of its notes on checkouts.
    pub records: PathBuf,
    secrets: Secrets,
    /// New work is refused, while turns under way may finish.
    pub is_stopping: AtomicBool,
    /// Wakes the queue of jobs.
    pub jobs_changed: Notify,
    /// Wakes the runner of triggers.
    pub triggers_changed: Notify,
    /// All places for jobs were taken at the queue's last look.
    pub has_a_backlog: AtomicBool,
    /// True while the leases cannot be renewed.
    pub is_cut_off: watch::Sender<bool>,
    alerts: broadcast::Sender<Alert>,
    since_start: Mutex<Option<broadcast::Receiver<Alert>>>,
    most_agents: usize,
    agents: Arc<Semaphore>,
    events: AtomicU64,
    runs: Mutex<RunTotals>,
}

/// Gives the host's own secrets, which must not stand in this session's log.
pub type Secrets = Arc<dyn Fn(SessionId) -> Vec<String> + Send + Sync>;

/// The limits of the config file. A process has one copy, which all clones share.
#[derive(Clone, Default)]
pub struct SharedLimits(watch::Sender<HostLimits>);

impl SharedLimits {
    /// Starts with these limits.
    pub fn new(limits: HostLimits) -> Self {
        Self(watch::Sender::new(limits))
    }

    /// The limits that hold now.
    pub fn get(&self) -> HostLimits {
        *self.0.borrow()
    }

    /// Replaces them, for runs under way too.
    pub fn set(&self, limits: HostLimits) {
        self.0.send_replace(limits);
    }
}

/// Runs the work in a task of its own, so that a client that leaves cannot stop it halfway.
pub(crate) fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    // Boxed at once, so that a large future is not a part of each caller's too.
    let work = Box::pin(work);
    async move {
        tokio::spawn(work)
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?
    }
}

/// Runs work that blocks, such as git's, off the serving thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))?
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

fn can_write(session: &SessionRecord) -> bool {
    session.settings.sandbox_mode() != Some("read-only")
}

/// Something that a person who is away would want to know.
#[derive(Clone)]
pub struct Alert {
    pub kind: AlertKind,
    pub session: Arc<SessionRecord>,
}

/// What an alert is about.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    Completed,
    Failed,
    Interrupted,
    NeedsApproval,
}

/// What one node has done since it started.
pub struct Figures {
    pub agents: usize,
    pub followers: usize,
    pub events: u64,
    pub runs: RunTotals,
}

/// How many runs have ended in each way.
#[derive(Clone, Copy, Default)]
pub struct RunTotals {
    pub completed: u64,
    pub failed: u64,
    pub interrupted: u64,
}

impl Node {
    /// A node that runs at most this many agents.
    pub fn new(
        store: Arc<Store>,
        member: Member,
        most_agents: usize,
        limits: SharedLimits,
        variables: Variables,
        records: PathBuf,
        secrets: Secrets,
    ) -> Arc<Self> {
        let alerts = broadcast::Sender::new(WAITING_ALERTS);
        Arc::new(Self {
            store_files: StoreFiles::beside(store.file()),
            store,
            member,
            limits,
            variables,
            records,
            secrets,
            is_stopping: false.into(),
            jobs_changed: Notify::new(),
            triggers_changed: Notify::new(),
            has_a_backlog: false.into(),
            feeds: Feeds::default(),
            shells: Shells::default(),
            is_cut_off: watch::Sender::default(),
            since_start: Mutex::new(Some(alerts.subscribe())),
            alerts,
            most_agents,
            agents: Arc::new(Semaphore::new(most_agents)),
            events: AtomicU64::default(),
            runs: Mutex::default(),
        })
    }

    /// Its name, if other nodes may share the store.
    pub fn shared_name(&self) -> Option<String> {
        self.store.is_shared().then(|| self.member.name.clone())
    }

    /// Whether it may begin something new.
    pub fn takes_work(&self) -> bool {
        !self.is_stopping.load(Ordering::Relaxed) && !*self.is_cut_off.borrow()
    }

    /// How many jobs may be at work at once.
    pub fn most_jobs(&self) -> usize {
        let set = self
            .limits
            .get()
            .jobs
            .map(|limit| limit.amount().map_or(usize::MAX, |most| most as usize));
        set.unwrap_or(USUAL_JOBS).min(self.most_agents)
    }

    /// The folders of all sessions, but for those in the state folder, which no seal shows anyway.
    pub async fn users_workspaces(&self) -> Result<Vec<PathBuf>> {
        let state = self.records.parent().unwrap_or(&self.records);
        let state = state.canonicalize().unwrap_or_else(|_| state.to_owned());
        self.store
            .logs
            .workspaces_outside(state.to_string_lossy().into_owned())
            .await
    }

    /// An environment with no variables, which only masks the host's own secrets.
    pub fn mask_for(&self, id: SessionId) -> Environment {
        let secrets = self.secrets.clone();
        Environment {
            of_the_host: Some(Arc::new(move || secrets(id))),
            ..Environment::default()
        }
    }

    /// The same with the variables and secrets of the session's manifest.
    pub async fn environment_of(&self, id: SessionId) -> Result<Environment> {
        let stored = match self.store.logs.environment(id).await {
            // A set-up command runs before its session is stored.
            Err(Error::NotFound(_)) => Environment::default(),
            stored => stored?,
        };
        Ok(Environment {
            of_the_host: self.mask_for(id).of_the_host,
            ..stored
        })
    }

    /// Adds to each session what no record holds.
    pub async fn views(&self, mut sessions: Vec<Session>) -> Result<Vec<Session>> {
        let limits = self.limits.get();
        for session in &mut sessions {
            session.abilities = abilities_of(session);
            session.state_name = session.state().name().to_owned();
            session.limits_in_force =
                Some(limits.in_force(session.default_limits(), session.limits));
        }
        let mut sessions = self.store.usage.with_costs(sessions).await?;
        for session in &mut sessions {
            let of_reviews = session.job.as_ref().map_or(0.0, |job| job.review_cost);
            session.cost_usd = session.cost_usd.map(|cost| cost + of_reviews);
        }
        Ok(sessions)
    }

    /// A session's last turn, with its items.
    pub async fn last_turn(&self, id: SessionId) -> Result<Option<Turn>> {
        let last = Excerpt {
            turns: Some(1),
            ..Excerpt::default()
        };
        Ok(self.store.logs.excerpt(id, last).await?.turns.pop())
    }

    /// A record as clients are shown it.
    pub async fn view(&self, record: SessionRecord) -> Result<Session> {
        Ok(self
            .views(vec![record.into()])
            .await?
            .pop()
            .unwrap_or_default())
    }

    fn runs(&self) -> MutexGuard<'_, RunTotals> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Subscribes to its alerts. The first caller gets those since the start.
    pub fn alerts(&self) -> broadcast::Receiver<Alert> {
        self.since_start
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .unwrap_or_else(|| self.alerts.subscribe())
    }

    /// Takes a place for one more agent, or says that there is none.
    pub fn room_for_agent(&self) -> Result<OwnedSemaphorePermit> {
        self.agents.clone().try_acquire_owned().map_err(|_| {
            let most = self.most_agents;
            Error::Unavailable(format!(
                "the host is at its limit of {most} running agents; pause a session, or raise --max-agents"
            ))
        })
    }

    /// A session's work on its files. Git gets the variables of the shell that last drove the session.
    pub fn work_of(&self, session: &SessionRecord) -> Work {
        let lent = self.shells.of(session.session_id);
        Work {
            session: session.clone(),
            variables: lent.as_deref().unwrap_or(&self.variables).clone(),
            records: self.records.clone(),
            store_files: self.store_files.paths().to_vec(),
        }
    }

    /// Does something with that work, off the serving thread.
    pub async fn on_work<T: Send + 'static>(
        &self,
        session: &SessionRecord,
        deed: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = self.work_of(session);
        blocking(move || deed(&work)).await
    }

    /// The sessions but this one that are at work, and can write.
    pub async fn occupants(&self, session: &SessionRecord) -> Result<Vec<Occupant>> {
        let mut open = self.store.logs.at_work().await?;
        open.retain(|other| other.session_id != session.session_id && can_write(other));
        let occupant = |other: SessionRecord| Occupant {
            name: other.name,
            workspace: other.workspace,
        };
        Ok(open.into_iter().map(occupant).collect())
    }

    /// One of those whose folder is this session's, or holds it, or is in it.
    pub async fn neighbour_of(&self, session: &SessionRecord) -> Result<Option<Occupant>> {
        let mut others = self.occupants(session).await?.into_iter();
        Ok(others.find(|other| overlap(&other.workspace, &session.workspace)))
    }

    /// A warning, if another session is at work in the same checkout, and both can write there.
    pub async fn busy_checkout_warning(&self, session: &SessionRecord) -> Result<Option<String>> {
        if session.start_commit.is_none() || !can_write(session) {
            return Ok(None);
        }
        let open = self.store.logs.at_work().await?;
        let other = open.iter().find(|other| {
            other.session_id != session.session_id
                && other.start_commit.is_some()
                && can_write(other)
                && overlap(&other.workspace, &session.workspace)
        });
        Ok(other.map(|other| format!("The session {} is working in this checkout too, and each may overwrite the other's files. --worktree gives a session a checkout of its own.", other.name)))
    }

    /// Hands a committed batch to its readers, and raises its alerts. `fold` has taken it in.
    pub fn publish(&self, batch: Arc<Batch>, fold: &Fold) {
        self.events
            .fetch_add(batch.events.len() as u64, Ordering::Relaxed);
        let news = if batch.is_a_replay {
            &[]
        } else {
            &batch.events[..]
        };
        for (event, _) in news {
            let kind = match &event.body {
                Body::RunCompleted {
                    interrupted: false, ..
                } => AlertKind::Completed,
                Body::RunCompleted { .. } => AlertKind::Interrupted,
                Body::RunFailed { .. } => AlertKind::Failed,
                Body::ApprovalRequested { hitl_id, payload }
                    if payload.kind != ApprovalKind::ToolCall
                        && fold
                            .approvals
                            .iter()
                            .any(|pending| pending.hitl_id == *hitl_id) =>
                {
                    AlertKind::NeedsApproval
                }
                body if body.state_in_words().is_some() => {
                    self.alert_of_job(&batch.session);
                    continue;
                }
                _ => continue,
            };
            match kind {
                AlertKind::Completed => self.runs().completed += 1,
                AlertKind::Failed => self.runs().failed += 1,
                AlertKind::Interrupted => self.runs().interrupted += 1,
                AlertKind::NeedsApproval => {}
            }
            // The end of a job's turn is not the end of the job.
            if batch.session.job.is_none() || kind == AlertKind::NeedsApproval {
                self.alert(kind, &batch.session);
            }
        }
        let id = batch.session.session_id;
        match Arc::into_inner(batch) {
            Some(batch) => self
                .feeds
                .publish(id, batch.events.into_iter().map(|(event, _)| event)),
            None => self.feeds.nudge(id),
        }
    }

    fn alert_of_job(&self, session: &SessionRecord) {
        let kind = match session.state() {
            _ if session.ephemeral => return,
            State::Done | State::Merged => AlertKind::Completed,
            State::Failed | State::AtLimit(_) => AlertKind::Failed,
            State::Interrupted => AlertKind::Interrupted,
            _ => return,
        };
        self.alert(kind, session);
    }

    fn alert(&self, kind: AlertKind, session: &SessionRecord) {
        // A trigger tells how its own work has ended.
        if session.trigger.is_some() && kind != AlertKind::NeedsApproval {
            return;
        }
        let session = Arc::new(session.clone());
        let _ = self.alerts.send(Alert { kind, session });
    }

    /// What it has done since it started.
    pub fn figures(&self) -> Figures {
        Figures {
            agents: self.most_agents - self.agents.available_permits(),
            followers: self.feeds.followers(),
            events: self.events.load(Ordering::Relaxed),
            runs: *self.runs(),
        }
    }
}
