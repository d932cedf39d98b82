//! What all the sessions of one host share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crossdex_agent::disk::StoreFiles;
use crossdex_session::{Batch, Body, Error, Fold, Result, Session};
use crossdex_session::{HostLimits, Unfinished};
use crossdex_store::{Member, Store};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, broadcast, watch};

use crate::sessions::feed::Feeds;
use crate::sessions::shells::Shells;

const WAITING_ALERTS: usize = 256;

/// This host, as one of those that share a store.
pub(crate) struct Node {
    pub store: Arc<Store>,
    pub member: Member,
    pub feeds: Feeds,
    pub shells: Shells,
    pub store_files: StoreFiles,
    pub limits: watch::Sender<HostLimits>,
    /// True while the leases cannot be renewed.
    pub is_cut_off: watch::Sender<bool>,
    alerts: broadcast::Sender<Alert>,
    since_start: Mutex<Option<broadcast::Receiver<Alert>>>,
    most_agents: usize,
    agents: Arc<Semaphore>,
    events: AtomicU64,
    runs: [AtomicU64; 3],
}

/// Something that a person who is away would want to know.
#[derive(Clone)]
pub struct Alert {
    pub kind: AlertKind,
    pub session: Arc<Session>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    Completed,
    Failed,
    Interrupted,
    NeedsApproval,
}

/// Of this node alone, since it started.
pub struct Figures {
    pub agents: usize,
    pub followers: usize,
    pub events: u64,
    /// Completed, failed and interrupted.
    pub runs: [u64; 3],
}

impl Node {
    pub fn new(store: Arc<Store>, member: Member, most_agents: usize) -> Arc<Self> {
        let (alerts, agents) = (
            broadcast::Sender::new(WAITING_ALERTS),
            Arc::new(Semaphore::new(most_agents)),
        );
        let since_start = Mutex::new(Some(alerts.subscribe()));
        let (feeds, shells, is_cut_off, events, runs) = Default::default();
        let store_files = StoreFiles::beside(store.file());
        Arc::new(Self {
            limits: watch::Sender::default(),
            store,
            member,
            feeds,
            shells,
            store_files,
            is_cut_off,
            alerts,
            since_start,
            most_agents,
            agents,
            events,
            runs,
        })
    }

    pub fn alerts(&self) -> broadcast::Receiver<Alert> {
        self.since_start
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .unwrap_or_else(|| self.alerts.subscribe())
    }

    pub fn room_for_agent(&self) -> Result<OwnedSemaphorePermit> {
        self.agents.clone().try_acquire_owned().map_err(|_| {
            let most = self.most_agents;
            Error::Unavailable(format!(
                "the host is at its limit of {most} running agents; pause a session, or raise --max-agents"
            ))
        })
    }

    /// If another session is at work in the same checkout, and both can write there.
    pub async fn busy_checkout_warning(&self, session: &Session) -> Result<Option<String>> {
        let can_write = |session: &Session| session.settings.sandbox_mode() != Some("read-only");
        if session.start_commit.is_none() || !can_write(session) {
            return Ok(None);
        }
        let overlaps = |other: &Session| {
            other.workspace.starts_with(&session.workspace)
                || session.workspace.starts_with(&other.workspace)
        };
        let (_, open) = self.store.logs.census().await?;
        let other = open.iter().find(|other| {
            other.session_id != session.session_id
                && other.start_commit.is_some()
                && can_write(other)
                && overlaps(other)
        });
        Ok(other.map(|other| format!("The session {} is working in this checkout too, and each may overwrite the other's files. --worktree gives a session a checkout of its own.", other.name)))
    }

    /// For a batch that has been committed. `fold` has taken it in.
    pub fn publish(&self, batch: Arc<Batch>, fold: &Fold) {
        self.events
            .fetch_add(batch.events.len() as u64, Ordering::Relaxed);
        // A session that is being made only repeats what happened elsewhere.
        let is_news = batch.session.unfinished != Some(Unfinished::Fork);
        for (event, _) in batch.events.iter().filter(|_| is_news) {
            let kind = match &event.body {
                Body::RunCompleted {
                    interrupted: false, ..
                } => AlertKind::Completed,
                Body::RunCompleted { .. } => AlertKind::Interrupted,
                Body::RunFailed { .. } => AlertKind::Failed,
                Body::ApprovalRequested { hitl_id, .. }
                    if fold
                        .approvals
                        .iter()
                        .any(|pending| pending.hitl_id == *hitl_id) =>
                {
                    AlertKind::NeedsApproval
                }
                _ => continue,
            };
            self.runs
                .get(kind as usize)
                .map(|count| count.fetch_add(1, Ordering::Relaxed));
            let _ = self.alerts.send(Alert {
                kind,
                session: Arc::new(batch.session.clone()),
            });
        }
        let id = batch.session.session_id;
        match Arc::into_inner(batch) {
            Some(batch) => self
                .feeds
                .publish(id, batch.events.into_iter().map(|(event, _)| event)),
            None => self.feeds.nudge(id),
        }
    }

    pub fn figures(&self) -> Figures {
        Figures {
            agents: self.most_agents - self.agents.available_permits(),
            followers: self.feeds.followers(),
            events: self.events.load(Ordering::Relaxed),
            runs: self
                .runs
                .each_ref()
                .map(|count| count.load(Ordering::Relaxed)),
        }
    }
}
