//! Ending a run at one of its limits. Cost is judged in `spending`, before each call to a provider.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use crossdex_agent::{Adapter, ModelChoice};
use crossdex_session::{
    Body, Destination, Error, HostLimits, LimitKind, LimitReached, Limits, Result, SessionRecord,
    Time, Tip, TriggerMark, hint,
};

use super::Supervisor;

/// The clock runs on while the machine sleeps, and a timer does not.
const LOOK_AT_THE_CLOCK: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A session's limits, and how its run stands to them.
pub(crate) struct RunLimits {
    /// The session's name.
    pub session: String,
    pub own: Limits,
    pub by_default: Limits,
    /// The trigger that began the run.
    pub trigger: Option<Box<TriggerMark>>,
    /// `None` between runs.
    pub began: Option<Time>,
    /// The run under way may make no more requests.
    pub reached: Option<LimitReached>,
}

/// Refuses a model whose cost cannot be counted, if the session has a limit that needs that.
pub(crate) fn check_cost_can_be_kept(
    host: &HostLimits,
    session: &SessionRecord,
    choice: &ModelChoice,
) -> Result<()> {
    if choice.has_price || !host.need_prices(session.limits) {
        return Ok(());
    }
    let flags = match &choice.destination {
        Destination::OwnLogin { .. } => {
            format!("use --on {}:MODEL, or --max-cost none", session.agent)
        }
        Destination::Gateway { .. } => "or use --max-cost none".to_owned(),
    };
    let reason = match &choice.destination {
        Destination::OwnLogin { .. } => format!(
            "{} is on its own login, whose cost crossdex cannot see; put it on a model of the gateway",
            session.agent
        ),
        Destination::Gateway { model, .. } => format!(
            "{model} has no known price; give it a `price` under [models.\"{model}\"] in the config file"
        ),
    };
    Err(Error::Invalid(format!(
        "a cost limit cannot be kept, since {reason}{}",
        hint(flags)
    )))
}

impl Supervisor {
    /// `repeats` is how often the agent's own history ends in one call with one result.
    fn limit_reached(&self, tip: &Tip, repeats: usize) -> Option<LimitReached> {
        let run = tip.fold.run.as_ref()?;
        let mut counts = tip.fold.counts.clone();
        // The agent has shown none of them, so it refused them all.
        let unshown = counts
            .replies_without_a_call
            .min(repeats.try_into().unwrap_or(u32::MAX));
        counts.same_failures = counts.same_failures.max(unshown);
        let limits = self
            .log
            .node
            .limits
            .get()
            .in_force(tip.session.default_limits(), tip.session.limits);
        let due = self.log.due_limit.borrow().clone();
        let due = due
            .filter(|(began, _)| *began == run.started_at)
            .map(|(_, limit)| limit);
        let worked = tip
            .fold
            .time_worked()
            .min(self.time_awake_since(run.started_at));
        tip.session
            .limit_reached
            .clone()
            .or(due)
            .or_else(|| limits.reached_by(&counts, worked, &tip.session.name))
    }

    /// How long the run which began then has really lasted. A machine that sleeps, or a clock that is set, adds nothing.
    fn time_awake_since(&self, began: Time) -> Duration {
        let mut seen = self
            .log
            .run_seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        seen.take_if(|(run, _)| *run != began);
        seen.get_or_insert((began, Instant::now())).1.elapsed()
    }

    /// Sets limits. They hold at once, for a run under way too.
    pub async fn set_limits(&self, asked: Limits) -> Result<()> {
        asked.check()?;
        let mut session = self.session().await?;
        session.limits = session.limits.overlaid(asked);
        if let Ok(choice) = self.ask_launcher(&session, None).await {
            check_cost_can_be_kept(&self.log.node.limits.get(), &session, &choice)?;
        }
        self.log
            .update(|tip| tip.session.limits = tip.session.limits.overlaid(asked))
            .await
    }

    /// Reads the limits, and sees whether the run has reached one.
    pub async fn run_limits(&self, repeats: usize) -> Result<RunLimits> {
        let read = |tip: &Tip| RunLimits {
            session: tip.session.name.clone(),
            own: tip.session.limits,
            by_default: tip.session.default_limits(),
            trigger: tip.session.trigger.clone(),
            began: tip.fold.run.as_ref().map(|run| run.started_at),
            reached: self.limit_reached(tip, repeats),
        };
        self.log.look(read).await
    }

    /// Has the run which began then end at this limit.
    pub fn note_limit(&self, run_began: Time, limit: LimitReached) {
        self.log.due_limit.send_replace(Some((run_began, limit)));
    }

    /// Records the limit that is due, and cancels the run which began then, if it is not over.
    async fn cancel_at_limit(self: &Arc<Self>, run_began: Time) -> Result<()> {
        let open = |tip: &mut Tip| {
            let run = tip
                .fold
                .run
                .as_ref()
                .filter(|run| run.started_at == run_began);
            Ok(run.map(|run| run.id.clone()))
        };
        if let Some(run) = self.log.write(open).await? {
            let _ = self.clone().cancel(Some(run)).await;
        }
        Ok(())
    }

    /// Ends a run whose agent was stopped while the store could not be written, as soon as it can be.
    async fn close_orphaned_run(&self) {
        while self
            .log
            .look(|tip| tip.fold.run.is_some())
            .await
            .unwrap_or(false)
        {
            let held = self.lock().await;
            if held.as_ref().is_some_and(|agent| agent.is_alive()) {
                return;
            }
            let closed = self.log.update(Tip::interrupt_all).await;
            drop(held);
            if !matches!(closed, Err(Error::Unavailable(_))) {
                return;
            }
            tokio::time::sleep(LOOK_EVERY * 4).await;
        }
    }

    /// Stops this agent with all its commands when the session's lifetime ends.
    pub(super) async fn keep_lifetime(self: Arc<Self>, agent: Arc<dyn Adapter>, end: Time) {
        while let Some(left @ 1..) = end.0.checked_sub(Time::now().0) {
            tokio::select! {
                () = agent.ended() => return,
                () = tokio::time::sleep(Duration::from_millis(left).min(LOOK_AT_THE_CLOCK)) => {}
            }
        }
        if let Ok(RunLimits {
            began: Some(began),
            session,
            ..
        }) = self.run_limits(0).await
        {
            self.note_limit(began, LimitReached::new(LimitKind::Lifetime, 0.0, &session));
        }
        let _ = self.stop().await;
        let reason = "max_lifetime".to_owned();
        let _ = self.log.append(None, Body::Paused { reason }).await;
    }

    /// Cancels each run that reaches a limit, for as long as this agent lives.
    pub(super) async fn keep_limits(self: Arc<Self>, agent: Arc<dyn Adapter>) {
        let mut commits = self.log.commits();
        let is_sealed = self
            .log
            .look(|tip| tip.session.is_sealed())
            .await
            .unwrap_or(false);
        let mut due = self.log.due_limit.subscribe();
        loop {
            let run = self.run_limits(0).await;
            let is_idle = run.as_ref().is_ok_and(|run| run.began.is_none());
            let reached = run.ok().and_then(|run| run.began.zip(run.reached));
            // The gateway may have barred a call, and the agent have ended its run since.
            let barred = due
                .has_changed()
                .unwrap_or(false)
                .then(|| due.borrow_and_update().clone());
            if let Some((began, limit)) = reached.or(barred.flatten()) {
                self.log.due_limit.send_replace(Some((began, limit)));
                due.mark_unchanged();
                // Nothing is written before a seal's processes have ended, as the disk may be full through them.
                if is_sealed || self.cancel_at_limit(began).await.is_err() {
                    drop(self.hold_stopped().await);
                    return self.close_orphaned_run().await;
                }
            }
            tokio::select! {
                () = agent.ended() => return self.close_orphaned_run().await,
                _ = commits.changed() => {}
                () = tokio::time::sleep(LOOK_EVERY), if !is_idle => {}
            }
        }
    }
}
