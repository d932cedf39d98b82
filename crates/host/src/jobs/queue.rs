//! The queue: it starts jobs in their order as places come free, and takes up those that a dead host left.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossdex_session::{Result, SessionId};

use super::driver::{Driver, needs_a_place};
use crate::cluster::routing::CommandRouter;
use crate::lifecycle::Lifecycle;

/// Another node may have left a job, and a failed look is tried again.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A node on its own is woken for all that matters, so this is only a safeguard.
const LOOK_ALONE_EVERY: Duration = Duration::from_secs(30);
/// So many of the first jobs may be for another node, without holding up the rest.
const LOOK_AHEAD: u64 = 64;

/// One node's share of the jobs.
pub(crate) struct Queue {
    lifecycle: Arc<Lifecycle>,
    router: Arc<CommandRouter>,
    /// The jobs that have a driver here, and whether each takes a place just now.
    driven: Mutex<HashMap<SessionId, Arc<AtomicBool>>>,
    looking: tokio::sync::Mutex<()>,
}

impl Queue {
    pub fn new(lifecycle: Arc<Lifecycle>, router: Arc<CommandRouter>) -> Arc<Self> {
        Arc::new(Self {
            lifecycle,
            router,
            driven: Mutex::default(),
            looking: Default::default(),
        })
    }

    fn driven(&self) -> MutexGuard<'_, HashMap<SessionId, Arc<AtomicBool>>> {
        self.driven.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the job has a driver on this node.
    pub fn drives(&self, id: SessionId) -> bool {
        self.driven().contains_key(&id)
    }

    /// Looks whenever a job may be able to go on. Never ends.
    pub async fn keep_going(self: Arc<Self>) {
        let node = &self.lifecycle.node;
        loop {
            let is_settled = self.look().await.is_ok() && !node.store.is_shared();
            let pause = if is_settled {
                LOOK_ALONE_EVERY
            } else {
                LOOK_EVERY
            };
            let _ = tokio::time::timeout(pause, node.jobs_changed.notified()).await;
        }
    }

    /// Gives a driver to each job that is under way, and to the next ones for which there is a place.
    pub async fn look(self: &Arc<Self>) -> Result<()> {
        let _alone = self.looking.lock().await;
        self.router.check_ready()?;
        let node = &self.lifecycle.node;
        let logs = &node.store.logs;
        let member = &node.member;
        for id in logs.jobs_under_way(&member.home, &member.id).await? {
            self.take_up(id).await?;
        }
        if self.has_a_place() {
            let most = self.driven().len() as u64 + node.most_jobs() as u64 + LOOK_AHEAD;
            for id in logs.next_jobs(&member.home, &member.id, most).await? {
                if !self.has_a_place() {
                    break;
                }
                self.take_up(id).await?;
            }
        }
        node.has_a_backlog
            .store(!self.has_a_place(), Ordering::Relaxed);
        Ok(())
    }

    fn has_a_place(&self) -> bool {
        let driven = self.driven();
        let taken = driven
            .values()
            .filter(|takes_a_place| takes_a_place.load(Ordering::Relaxed));
        taken.count() < self.lifecycle.node.most_jobs()
    }

    async fn take_up(self: &Arc<Self>, id: SessionId) -> Result<()> {
        if self.drives(id) {
            return Ok(());
        }
        let stored = self.lifecycle.node.store.logs.load(id).await?;
        if stored.session.damage.is_some() || self.router.check_home(&stored).is_err() {
            return Ok(());
        }
        let Some(supervisor) = self.lifecycle.supervisors.hold(id).await? else {
            return Ok(());
        };
        let takes_a_place = Arc::new(AtomicBool::new(needs_a_place(&stored.session)));
        self.driven().insert(id, takes_a_place.clone());
        let driver = Driver {
            lifecycle: self.lifecycle.clone(),
            supervisor,
            takes_a_place,
        };
        let queue = self.clone();
        tokio::spawn(async move {
            if let Err(error) = driver.drive().await {
                tracing::warn!(target: "host", session = %id, "a job cannot go on just now: {error}");
                tokio::time::sleep(LOOK_EVERY).await;
            }
            queue.driven().remove(&id);
            queue.lifecycle.node.jobs_changed.notify_one();
        });
        Ok(())
    }
}
