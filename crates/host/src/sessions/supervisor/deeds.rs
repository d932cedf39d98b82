//! Deeds: what the host does for a session between its turns, such as a check, a review or a merge.
//!
//! One runs at a time. A message, a cancel or a removal calls it off, and goes next.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossdex_session::{
    Activity, Body, Error, Happening, Input, Result, SessionRecord, Stage, Tip, hint,
};
use tokio::sync::MutexGuard;

use super::{Supervisor, busy, stop};

const CALL_AGAIN_AFTER: Duration = Duration::from_millis(25);

/// A deed that the user has asked for, for as long as it lasts.
pub(crate) struct Deed<'s> {
    supervisor: &'s Supervisor,
    _lock: MutexGuard<'s, ()>,
}

impl Drop for Deed<'_> {
    fn drop(&mut self) {
        self.supervisor.has_a_deed.store(false, Ordering::Relaxed);
    }
}

/// Whether a job with no check is only having its changes summed up, which takes a moment.
fn is_summing_up(tip: &Tip) -> bool {
    let job = tip.session.job.as_ref();
    job.is_some_and(|job| job.stage == Stage::Checking && job.plan.check.is_none())
}

impl Supervisor {
    /// The session's record, or a refusal of the deed unless the session is at rest.
    pub async fn at_rest(&self, deed: &str) -> Result<SessionRecord> {
        let summed_up = self.log.wait_until(|tip| !is_summing_up(tip));
        let _ = tokio::time::timeout(Duration::from_secs(30), summed_up).await;
        let session = self.idle(deed).await?;
        if session.is_under_way() {
            return Err(busy(
                &session,
                &format!("is {}", session.state().word()),
                deed,
            ));
        }
        if self.has_a_deed.load(Ordering::Relaxed) {
            return Err(busy(&session, "is being checked", deed));
        }
        Ok(session)
    }

    /// Refuses while a deed has the session's files.
    pub(super) async fn at_rest_or_working(&self) -> Result<()> {
        match self.session().await?.activity {
            Activity::Idle => self.at_rest("that").await.map(drop),
            Activity::Running | Activity::WaitingForApproval => Ok(()),
        }
    }

    /// Whether a deed is under way, or about to be.
    pub fn is_busy_between_turns(&self, session: &SessionRecord) -> bool {
        self.has_a_deed.load(Ordering::Relaxed)
            || (session.is_under_way() && session.activity == Activity::Idle)
    }

    /// Begins a deed at the user's word, if the session is at rest.
    pub async fn begin_deed(&self, deed: &str) -> Result<Deed<'_>> {
        self.at_rest(deed).await?;
        let lock = self.deed.lock().await;
        self.at_rest(deed).await?;
        self.has_a_deed.store(true, Ordering::Relaxed);
        Ok(Deed {
            supervisor: self,
            _lock: lock,
        })
    }

    /// Ends the deed under way. No other begins for as long as the result lives.
    pub async fn call_off_deeds(&self) -> MutexGuard<'_, ()> {
        let next = self.deed.lock();
        tokio::pin!(next);
        loop {
            tokio::select! {
                biased;
                lock = &mut next => return lock,
                () = tokio::time::sleep(CALL_AGAIN_AFTER) => self.deed_called_off.notify_waiters(),
            }
        }
    }

    /// Waits for a part of a deed that may be dropped. It is called off too if the session may be another node's soon.
    pub async fn unless_called_off<T>(&self, part: impl Future<Output = T>) -> Result<T> {
        let mut is_cut_off = self.log.node.is_cut_off.subscribe();
        tokio::select! {
            value = part => return Ok(value),
            () = self.deed_called_off.notified() => {}
            () = self.log.lost.cancelled() => {}
            _ = is_cut_off.wait_for(|is| *is) => {}
        }
        Err(Error::CalledOff)
    }

    /// Takes a message from the user. It goes before whatever the host would have done next.
    pub async fn take_input(self: Arc<Self>, input: Input) -> Result<String> {
        let session = self.session().await?;
        if session.has_not_begun() {
            let name = &session.name;
            let advice = match session.is_under_way() {
                true => "; send more once it has".to_owned(),
                false => hint(format!("`crossdex sessions resume {name}` queues it again")),
            };
            return Err(Error::Conflict(format!(
                "{name} has not begun its task{advice}"
            )));
        }
        let _next = self.call_off_deeds().await;
        self.clone().input(input).await
    }

    /// Tells the session's job what has happened, and gives its stage then.
    pub async fn step(&self, happening: Happening) -> Result<Stage> {
        let step = |tip: &mut Tip| {
            tip.session.step(happening);
            Ok(tip
                .session
                .job
                .as_ref()
                .map(|job| job.stage.clone())
                .unwrap_or_default())
        };
        self.log.write(step).await
    }

    /// Says why no turn could begin now, if that is known beforehand.
    pub async fn check_can_run(&self) -> Result<()> {
        self.choose_model(None).await.map(drop)
    }

    /// Sets a place aside for the agent's next start. False if the host has none.
    pub async fn reserve_room(&self) -> bool {
        if self
            .lock()
            .await
            .as_ref()
            .is_some_and(|agent| agent.is_alive())
        {
            return true;
        }
        let mut room = self.log.room.lock().await;
        *room = room.take().or_else(|| self.log.node.room_for_agent().ok());
        room.is_some()
    }

    /// How long its agent has had nothing to do, if it runs and could be stopped with nothing lost.
    pub async fn idle_for(&self) -> Option<Duration> {
        let agent = self
            .agent
            .try_lock()
            .ok()?
            .clone()
            .filter(|agent| agent.is_alive())?;
        self.can_make_way().await.then(|| agent.idle_for())
    }

    async fn can_make_way(&self) -> bool {
        let is_idle = |tip: &Tip| {
            let may_run_a_check = !tip.session.is_sealed()
                && (tip.session.state() == crossdex_session::State::Checking
                    || self.has_a_deed.load(Ordering::Relaxed));
            tip.fold.activity() == Activity::Idle
                && tip.fold.running_on.is_empty()
                && !may_run_a_check
        };
        self.log.look(is_idle).await.unwrap_or(false)
    }

    /// Stops its agent if that is idle, so that another can start. It comes back on the next input.
    pub async fn make_way(&self) {
        let Ok(mut held) = self.agent.clone().try_lock_owned() else {
            return;
        };
        if held.as_ref().is_some_and(|agent| agent.is_alive()) && self.can_make_way().await {
            stop(&mut held).await;
            let reason = "idle".to_owned();
            let _ = self.log.append(None, Body::Paused { reason }).await;
        }
    }
}
