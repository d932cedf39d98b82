//! The supervisors that are in memory: only those of sessions with an agent or a change under way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use crossdex_agent::Roster;
use crossdex_session::{Error, Result, SessionId};

use super::log::Log;
use super::node::Node;
use super::supervisor::Supervisor;

pub(crate) struct Supervisors {
    node: Arc<Node>,
    agents: Roster,
    idle_timeout: Duration,
    live: Mutex<HashMap<SessionId, Weak<Supervisor>>>,
}

impl Supervisors {
    /// An empty set.
    pub fn new(node: Arc<Node>, agents: Roster, idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            node,
            agents,
            idle_timeout,
            live: Mutex::default(),
        })
    }

    fn live(&self) -> MutexGuard<'_, HashMap<SessionId, Weak<Supervisor>>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The session's supervisor, if it is in memory and still has its lease.
    pub fn of(&self, id: SessionId) -> Option<Arc<Supervisor>> {
        self.live()
            .get(&id)?
            .upgrade()
            .filter(|supervisor| !supervisor.log.lost.is_cancelled())
    }

    /// All that are in memory.
    pub fn all(&self) -> Vec<Arc<Supervisor>> {
        self.live().values().filter_map(Weak::upgrade).collect()
    }

    /// Takes the session's lease, unless another node has it.
    pub async fn hold(&self, id: SessionId) -> Result<Option<Arc<Supervisor>>> {
        let supervisor = {
            let mut live = self.live();
            live.retain(|_, supervisor| {
                supervisor
                    .upgrade()
                    .is_some_and(|supervisor| !supervisor.log.lost.is_cancelled())
            });
            live.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
                let supervisor = Supervisor::new(
                    Log::new(id, self.node.clone()),
                    self.agents.clone(),
                    self.idle_timeout,
                );
                live.insert(id, Arc::downgrade(&supervisor));
                supervisor
            })
        };
        Ok(supervisor.log.claim().await?.then_some(supervisor))
    }

    /// Stops the agent that has been idle for longest, if there is one.
    pub async fn make_room(&self) {
        let mut idle = Vec::new();
        for supervisor in self.all() {
            idle.extend(supervisor.idle_for().await.map(|time| (time, supervisor)));
        }
        if let Some((_, supervisor)) = idle.into_iter().max_by_key(|(time, _)| *time) {
            supervisor.make_way().await;
        }
    }

    /// One session that cannot be closed must not keep the others open.
    pub async fn close_orphans(&self) -> Result<()> {
        for id in self.node.store.leases.orphans(&self.node.member.id).await? {
            match self.hold(id).await {
                Err(error @ Error::Unavailable(_)) => return Err(error),
                Err(error) => {
                    tracing::warn!(target: "host", session = %id, "cannot close what was left open: {error}")
                }
                Ok(_) => {}
            }
        }
        Ok(())
    }
}
