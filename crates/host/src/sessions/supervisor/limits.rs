//! Ending a run at one of its limits. Cost is judged by the gateway, which asks here first.

use std::sync::Arc;
use std::time::Duration;

use crossdex_agent::{Adapter, Aim};
use crossdex_session::{
    Destination, Error, HostLimits, LimitReached, Limits, Result, Session, Time, Tip,
};

use super::Supervisor;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// What the gateway must know of a session before it calls a provider for it.
pub struct Standing {
    pub own_limits: Limits,
    pub run_began: Option<Time>,
    /// The run under way may make no more requests.
    pub reached: Option<LimitReached>,
}

pub(crate) fn check_cost_can_be_kept(
    host: &HostLimits,
    session: &Session,
    aim: &Aim,
) -> Result<()> {
    if aim.has_price || !host.need_prices(session.limits) {
        return Ok(());
    }
    let reason = match &aim.destination {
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
        let limits = self.log.node.limits.borrow().in_force(tip.session.limits);
        tip.session
            .limit_reached
            .clone()
            .or_else(|| limits.reached_by(&counts, tip.fold.time_worked()))
    }

    /// They hold at once, for a run under way too.
    pub async fn set_limits(&self, asked: Limits) -> Result<()> {
        asked.check()?;
        let mut session = self.session().await?;
        session.limits = session.limits.overlaid(asked);
        let lent = self.log.node.shells.of(self.log.id);
        if let Ok(Some(aim)) = self
            .known(&session)?
            .spec
            .launcher
            .aim(&session, lent.as_deref(), None)
            .await
        {
            check_cost_can_be_kept(&self.log.node.limits.borrow(), &session, &aim)?;
        }
        self.log
            .update(|tip| tip.session.limits = tip.session.limits.overlaid(asked))
            .await
    }

    pub async fn standing(&self, repeats: usize) -> Result<Standing> {
        let standing = |tip: &Tip| Standing {
            own_limits: tip.session.limits,
            run_began: tip.fold.run.as_ref().map(|run| run.started_at),
            reached: self.limit_reached(tip, repeats),
        };
        self.log.look(standing).await
    }

    /// The run that began then ends at this limit, if it is still under way. Returns its id.
    pub async fn note_limit(
        &self,
        run_began: Time,
        mut limit: LimitReached,
    ) -> Result<Option<String>> {
        self.log
            .write(|tip| {
                let Some(run) = tip
                    .fold
                    .run
                    .as_ref()
                    .filter(|run| run.started_at == run_began)
                else {
                    return Ok(None);
                };
                if tip.session.limit_reached.is_none() {
                    limit.message = limit.message.replace("NAME", &tip.session.name);
                    tip.session.limit_reached = Some(limit);
                }
                Ok(Some(run.id.clone()))
            })
            .await
    }

    /// For as long as this agent lives.
    pub(super) async fn keep_limits(self: Arc<Self>, agent: Arc<dyn Adapter>) {
        let mut commits = self.log.commits();
        loop {
            let standing = self.standing(0).await;
            let is_idle = matches!(
                standing,
                Ok(Standing {
                    run_began: None,
                    ..
                })
            );
            if let Ok(Standing {
                run_began: Some(began),
                reached: Some(limit),
                ..
            }) = standing
                && let Ok(Some(run)) = self.note_limit(began, limit).await
            {
                let _ = self.clone().cancel(Some(run)).await;
            }
            tokio::select! {
                () = agent.ended() => return,
                _ = commits.changed() => {}
                () = tokio::time::sleep(LOOK_EVERY), if !is_idle => {}
            }
        }
    }
}
