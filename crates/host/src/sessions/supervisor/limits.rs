//! Ending a run at one of its limits. Cost is judged in `spending`, before each call to a provider.

use std::sync::Arc;
use std::time::Duration;

use crossdex_agent::{Adapter, ModelChoice};
use crossdex_session::{
    Destination, Error, HostLimits, LimitReached, Limits, Result, SessionRecord, Time, Tip,
};

use super::Supervisor;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A session's limits, and how its run stands to them.
pub(crate) struct RunLimits {
    /// The session's name.
    pub session: String,
    pub own: Limits,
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
    let reason = match &choice.destination {
        Destination::OwnLogin { .. } => format!(
            "{0} is on its own login, whose cost crossdex cannot see; put it on a model of the gateway with --on {0}:MODEL",
            session.agent
        ),
        Destination::Gateway { model, .. } => format!(
            "{model} has no known price; give it a `price` under [models.\"{model}\"] in the config file"
        ),
    };
    Err(Error::Invalid(format!(
        "a cost limit cannot be kept, since {reason}, or use --max-cost none"
    )))
}

impl Supervisor {
    /// `repeats` is how often the agent's own history ends in one call with one result.
    fn limit_reached(&self, tip: &Tip, repeats: usize) -> Option<LimitReached> {
        tip.fold.run.as_ref()?;
        let mut counts = tip.fold.counts.clone();
        // The agent has shown none of them, so it refused them all.
        let unshown = counts
            .replies_without_a_call
            .min(repeats.try_into().unwrap_or(u32::MAX));
        counts.same_failures = counts.same_failures.max(unshown);
        let limits = self.log.node.limits.get().in_force(tip.session.limits);
        tip.session
            .limit_reached
            .clone()
            .or_else(|| limits.reached_by(&counts, tip.fold.time_worked(), &tip.session.name))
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
            began: tip.fold.run.as_ref().map(|run| run.started_at),
            reached: self.limit_reached(tip, repeats),
        };
        self.log.look(read).await
    }

    /// Notes that the run which began then ends at this limit, and gives its id. `None` if it is over.
    pub async fn note_limit(&self, run_began: Time, limit: LimitReached) -> Result<Option<String>> {
        let note = |tip: &mut Tip| match &tip.fold.run {
            Some(run) if run.started_at == run_began => {
                tip.session.limit_reached.get_or_insert(limit);
                Ok(Some(run.id.clone()))
            }
            _ => Ok(None),
        };
        self.log.write(note).await
    }

    /// Ends a run whose agent was stopped while the store could not be written, as soon as it can be.
    async fn close_orphaned_run(&self, limit: Option<LimitReached>) {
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
            let close = |tip: &mut Tip| {
                if limit.is_some() && tip.fold.run.is_some() {
                    tip.session.limit_reached.clone_from(&limit);
                }
                tip.interrupt_all();
            };
            let closed = self.log.update(close).await;
            drop(held);
            if !matches!(closed, Err(Error::Unavailable(_))) {
                return;
            }
            tokio::time::sleep(LOOK_EVERY * 4).await;
        }
    }

    /// Cancels each run that reaches a limit, for as long as this agent lives.
    pub(super) async fn keep_limits(self: Arc<Self>, agent: Arc<dyn Adapter>) {
        let mut commits = self.log.commits();
        loop {
            let run = self.run_limits(0).await;
            let is_idle = run.as_ref().is_ok_and(|run| run.began.is_none());
            if let Ok(run) = run
                && let Some(began) = run.began
                && let Some(limit) = run.reached
            {
                match self.note_limit(began, limit.clone()).await {
                    Ok(Some(id)) => drop(self.clone().cancel(Some(id)).await),
                    Ok(None) => {}
                    // The store may be full through this very run, so the run ends first.
                    Err(_) => {
                        drop(self.hold_stopped().await);
                        return self.close_orphaned_run(Some(limit)).await;
                    }
                }
            }
            tokio::select! {
                () = agent.ended() => return self.close_orphaned_run(None).await,
                _ = commits.changed() => {}
                () = tokio::time::sleep(LOOK_EVERY), if !is_idle => {}
            }
        }
    }
}
