//! Writing one session's log, under its lease. Everything that clients can see goes through here,
//! and is committed first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use crossdex_agent::{Assignment, Controls, Journal, Reading, SessionLog, Writing};
use crossdex_session::Excerpt;
use crossdex_session::{
    Activity, Body, Draft, Error, LimitReached, Result, SessionId, Snapshot, Time, Tip, Trouble,
    Turn, Unfinished,
};
use crossdex_store::Lease;
use tokio::sync::{Mutex, Notify, OnceCell, OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;

use crate::sessions::checkpoints::Checkpoints;
use crate::sessions::node::Node;

/// The right to write one session's log, and the end of that log.
pub(crate) struct Log {
    pub id: SessionId,
    pub node: Arc<Node>,
    lease: OnceCell<Lease>,
    /// Cancelled when the lease has ended. Nothing more can then be written through this value.
    pub lost: CancellationToken,
    /// `None` until it is needed, and after a failed commit: it is then folded again from the
    /// store.
    tip: Mutex<Option<Tip>>,
    commits: watch::Sender<()>,
    /// The last commit failed, as on a full disk. The agent is then held back, and answers nothing.
    pub is_stuck: AtomicBool,
    pub start_called_off: Arc<Notify>,
    /// A limit for which the agent has been stopped, with the start of its run. The next commit records it.
    pub due_limit: watch::Sender<Option<(Time, LimitReached)>>,
    /// The start of the open run, and when this process first saw it.
    pub run_seen: std::sync::Mutex<Option<(Time, std::time::Instant)>>,
    /// What the gateway has last seen go wrong in the turn under way.
    pub trouble: watch::Sender<Option<Trouble>>,
    /// A place among the host's agents that was set aside for this session's.
    pub room: Mutex<Option<OwnedSemaphorePermit>>,
    pub checkpoints: Checkpoints,
}

/// Why a lease was not taken.
enum ClaimError {
    HeldElsewhere,
    Store(Error),
}

impl Log {
    /// A log whose lease is not taken yet.
    pub fn new(id: SessionId, node: Arc<Node>) -> Arc<Self> {
        Arc::new(Self {
            id,
            checkpoints: Checkpoints::new(node.clone()),
            node,
            lease: OnceCell::new(),
            lost: CancellationToken::new(),
            tip: Mutex::default(),
            commits: watch::Sender::default(),
            is_stuck: AtomicBool::new(false),
            start_called_off: Arc::default(),
            run_seen: Default::default(),
            due_limit: watch::Sender::default(),
            trouble: watch::Sender::default(),
            room: Mutex::default(),
        })
    }

    /// Takes the lease. False if the session is another node's, or gone.
    pub async fn claim(&self) -> Result<bool> {
        match self.lease.get_or_try_init(|| self.take_lease()).await {
            Ok(_) => Ok(true),
            Err(ClaimError::HeldElsewhere) => Ok(false),
            Err(ClaimError::Store(error)) => Err(error),
        }
    }

    async fn take_lease(&self) -> std::result::Result<Lease, ClaimError> {
        let claimed = self
            .node
            .store
            .leases
            .claim(self.id, &self.node.member.id)
            .await;
        let lease = claimed
            .map_err(ClaimError::Store)?
            .ok_or(ClaimError::HeldElsewhere)?;
        self.close_loose_ends(&lease)
            .await
            .map_err(ClaimError::Store)?;
        Ok(lease)
    }

    /// What an earlier holder left open is closed as interrupted. A damaged record is left as it is, for its user to mend or delete.
    async fn close_loose_ends(&self, lease: &Lease) -> Result<()> {
        if !self
            .look(|tip| tip.has_loose_ends() && tip.session.damage.is_none())
            .await?
        {
            return Ok(());
        }
        let mut kept = None;
        if let Some(Unfinished::GoingBack(run)) =
            self.look(|tip| tip.session.unfinished.clone()).await?
        {
            let (_, turns) = self.node.store.logs.history(self.id).await?;
            kept = turns.into_iter().take_while(|turn| turn.id != run).last();
        }
        let interrupt = |tip: &mut Tip| {
            if let Some(job) = &mut tip.session.job {
                job.trouble = Some(Trouble::HostStops);
            }
            tip.interrupt_all();
            if let Some(last) = &kept {
                tip.session.note_last_turn(Some(last));
            }
            Ok(())
        };
        self.write_under(lease.clone(), interrupt).await
    }

    /// Gives up the lease.
    pub async fn release(&self) -> Result<()> {
        self.node.store.leases.release(self.id, self.lease()?).await
    }

    fn lease(&self) -> Result<Lease> {
        match self.lease.get() {
            Some(lease) if !self.lost.is_cancelled() => Ok(lease.clone()),
            _ => Err(taken_over()),
        }
    }

    fn unless_lost(&self, was_held: bool) -> Result<()> {
        if !was_held {
            self.lost.cancel();
        }
        was_held.then_some(()).ok_or_else(taken_over)
    }

    /// Reads the end of the log.
    pub async fn look<T>(&self, look: impl FnOnce(&Tip) -> T) -> Result<T> {
        Ok(look(
            Box::pin(self.loaded(&mut *self.tip.lock().await)).await?,
        ))
    }

    /// Commits all that `change` does, or nothing. The future must be run to its end.
    pub async fn write<T>(&self, change: impl FnOnce(&mut Tip) -> Result<T>) -> Result<T> {
        // Boxed, as in `look`, or it would be a large part of every future that commits.
        Box::pin(self.write_under(self.lease()?, change)).await
    }

    async fn write_under<T>(
        &self,
        lease: Lease,
        change: impl FnOnce(&mut Tip) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.tip.lock().await;
        let tip = self.loaded(&mut slot).await?;
        let outcome = async {
            // The lease is not noted until what its last holder left open is closed.
            let last_heard = self
                .lease
                .get()
                .is_none()
                .then_some(tip.session.last_event_at);
            self.add_what_is_known(tip);
            let state = tip.session.state();
            let was_under_way = tip.session.is_under_way();
            let goal = tip.session.goal.clone();
            let value = change(tip)?;
            tip.note_goal(goal.as_ref());
            tip.note_state(state);
            if tip.fold.run.is_none() {
                self.trouble.send_replace(None);
            }
            self.checkpoints.keep_up(tip, last_heard).await;
            let batch = Arc::new(tip.take_batch());
            let committed = self.node.store.logs.commit(&batch, &lease).await;
            let is_stuck = matches!(committed, Err(Error::Unavailable(_)));
            self.is_stuck.store(is_stuck, Ordering::Relaxed);
            self.unless_lost(committed?)?;
            self.node.publish(batch, &tip.fold);
            self.commits.send_replace(());
            if tip.session.is_under_way() != was_under_way {
                self.node.jobs_changed.notify_one();
                self.node.triggers_changed.notify_one();
            }
            Ok(value)
        };
        outcome.await.inspect_err(|_| *slot = None)
    }

    /// Tells the record what only this process knows of the open run, since the run may end in this commit.
    fn add_what_is_known(&self, tip: &mut Tip) {
        if let Some((began, limit)) = &*self.due_limit.borrow()
            && tip
                .fold
                .run
                .as_ref()
                .is_some_and(|run| run.started_at == *began)
        {
            tip.session.limit_reached.get_or_insert(limit.clone());
        }
        if let Some(job) = &mut tip.session.job {
            job.trouble.clone_from(&self.trouble.borrow());
        }
    }

    /// Commits one event.
    pub async fn append(&self, run_id: Option<&str>, body: Body) -> Result<()> {
        self.update(|tip| tip.push(Draft::new(run_id, body))).await
    }

    /// Commits a change that cannot fail.
    pub async fn update(&self, change: impl FnOnce(&mut Tip)) -> Result<()> {
        self.write(|tip| {
            change(tip);
            Ok(())
        })
        .await
    }

    /// Deletes the session from the store.
    pub async fn delete(&self) -> Result<()> {
        self.unless_lost(self.node.store.logs.delete(self.id, self.lease()?).await?)?;
        self.lost.cancel();
        self.node.feeds.nudge(self.id);
        Ok(())
    }

    async fn loaded<'t>(&self, slot: &'t mut Option<Tip>) -> Result<&'t mut Tip> {
        let tip = match slot.take() {
            Some(tip) => tip,
            None => {
                self.node
                    .store
                    .logs
                    .tip(self.node.store.logs.load(self.id).await?)
                    .await?
            }
        };
        Ok(slot.insert(tip))
    }

    /// All that an agent needs in order to work for this session.
    pub async fn assignment(self: &Arc<Self>, forks: bool) -> Result<Assignment> {
        let node = &self.node;
        Ok(Assignment {
            log: Journal::new(self.id, self.clone()),
            forks,
            lent: node.shells.of(self.id),
            environment: node.environment_of(self.id).await?,
            room: self
                .room
                .lock()
                .await
                .take()
                .map_or_else(|| node.room_for_agent(), Ok)?,
            workspaces: node.users_workspaces().await?,
            store_files: node.store_files.clone(),
            controls: Controls {
                is_cut_off: node.is_cut_off.subscribe(),
                lease_lost: self.lost.clone(),
                start_called_off: self.start_called_off.clone(),
            },
        })
    }

    /// Reads a part of the history, without folding the open run again. `None` unless this is the
    /// log's writer.
    pub async fn excerpt(&self, wanted: Excerpt) -> Result<Option<Snapshot>> {
        // The writer must not wait for a long read.
        let read = async || self.node.store.logs.excerpt(self.id, wanted.clone()).await;
        let early = if wanted == Excerpt::default() {
            Some(read().await?)
        } else {
            None
        };
        let slot = self.tip.lock().await;
        let Some(tip) = slot.as_ref() else {
            return Ok(None);
        };
        if self.lease().is_err() {
            return Ok(None);
        }
        let history = match early.filter(|early| early.stored.head == tip.head) {
            Some(history) => history,
            None => read().await?,
        };
        Ok((history.stored.head == tip.head)
            .then(|| tip.snapshot(history.turns, history.turn_count)))
    }

    /// The turns before this run, or all.
    pub async fn turns_before(&self, run: Option<&str>) -> Result<Vec<Turn>> {
        let (_, mut turns) = self.node.store.logs.history(self.id).await?;
        if let Some(run) = run {
            let place = turns.iter().position(|turn| turn.id == run);
            let missing = || Error::NotFound(format!("there is no run {run:.80} in the history"));
            turns.truncate(place.ok_or_else(missing)?);
        }
        Ok(turns)
    }

    /// A signal that changes at each commit.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.commits.subscribe()
    }

    /// Waits until the agent is at work on nothing. One that waits for an approval is not at work.
    pub async fn wait_until_idle(&self) {
        self.wait_until(|tip| tip.fold.activity() != Activity::Running)
            .await;
    }

    /// Waits until the condition holds, or the log cannot be read.
    pub async fn wait_until(&self, holds: impl Fn(&Tip) -> bool) {
        let mut commits = self.commits.subscribe();
        while !self.look(&holds).await.unwrap_or(true) {
            drop(commits.changed().await);
        }
    }
}

#[async_trait]
impl SessionLog for Log {
    async fn read(&self, reading: Reading<'_>) -> Result<()> {
        self.look(reading).await
    }

    async fn commit(&self, writing: Writing<'_>) -> Result<()> {
        self.update(writing).await
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let (Ok(lease), Ok(runtime)) = (self.lease(), tokio::runtime::Handle::try_current()) {
            let id = self.id;
            let store = self.node.store.clone();

            runtime.spawn(async move {
                while store.leases.release(id, lease.clone()).await.is_err() && store.is_shared() {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
            });
        }
    }
}

fn taken_over() -> Error {
    Error::Conflict("this node no longer holds the session; try again".to_owned())
}
