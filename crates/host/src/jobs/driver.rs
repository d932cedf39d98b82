//! Does what a job's stage asks for, and tells the job what happened, until the job has ended.
//! It sends a session's queued input too.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossdex_session::{
    Activity, Error, HOSTS_KEY, Happening, Input, Job, Lender, Limit, Predecessor, Result,
    SessionRecord, ShellVariables, Stage, State, Time, Tip, hint,
};

use super::order::Order;
use super::review;
use crate::lifecycle::Lifecycle;
use crate::sessions::supervisor::Supervisor;

const LOOK_FOR_ROOM: Duration = Duration::from_millis(200);
/// The clock runs on while the machine sleeps, and a timer does not.
const LOOK_AT_THE_CLOCK: Duration = Duration::from_secs(10);

/// The one task that moves a job on.
pub(super) struct Driver {
    pub lifecycle: Arc<Lifecycle>,
    pub supervisor: Arc<Supervisor>,
    /// False while the job waits for its user, so that others can go ahead.
    pub takes_a_place: Arc<AtomicBool>,
}

impl Driver {
    /// Returns when the job has ended, must wait in the queue, or is no longer this node's.
    pub async fn drive(self) -> Result<()> {
        let supervisor = &self.supervisor;
        let node = &self.lifecycle.node;
        self.recall_variables().await?;
        loop {
            self.wait_for_the_turn().await?;
            // Whoever calls the deed off gets this lock next, and has changed the stage when it comes back.
            let _deed = supervisor.deed.lock().await;
            let session = supervisor.session().await?;
            if supervisor.log.lost.is_cancelled() || !node.takes_work() {
                return Ok(());
            }
            let job = session.job.as_ref().filter(|job| !job.stage.has_ended());
            // A goal may take many turns, so a queued message goes before its next.
            let gives_way =
                |job: &Job| job.stage == Stage::Starting && session.active_goal().is_some();
            if session.next_queued().is_some() && job.is_none_or(gives_way) {
                Box::pin(supervisor.send_next_queued()).await?;
                continue;
            }
            let Some(job) = job else {
                return Ok(());
            };
            let happening = match Box::pin(self.act(&session, job)).await {
                Ok(None) if job.stage == Stage::Queued => return Ok(()),
                Ok(None) | Err(Error::CalledOff) => continue,
                Ok(Some(happening)) => happening,
                Err(error)
                    if supervisor.log.is_stuck.load(Ordering::Relaxed) || !node.takes_work() =>
                {
                    return Err(error);
                }
                Err(error) => Happening::Broke(error.to_string()),
            };
            if supervisor.step(happening).await?.has_ended()
                && node.has_a_backlog.load(Ordering::Relaxed)
            {
                supervisor.make_way().await;
            }
        }
    }

    async fn recall_variables(&self) -> Result<()> {
        let node = &self.lifecycle.node;
        let id = self.supervisor.log.id;
        if node.shells.of(id).is_some() {
            return Ok(());
        }
        let session = self.supervisor.session().await?;
        if let Some(variables) = Order::read(node, &session)
            .await
            .and_then(|order| order.variables(&session))
        {
            let lender = Lender::Command;
            node.shells.lend(id, ShellVariables { variables, lender });
        }
        Ok(())
    }

    async fn wait_for_the_turn(&self) -> Result<()> {
        let log = &self.supervisor.log;
        let mut commits = log.commits();
        let read = |tip: &Tip| {
            (
                tip.fold.run.is_some(),
                tip.fold.activity(),
                needs_a_place(&tip.session),
            )
        };
        loop {
            let (is_running, activity, needs_a_place) = log.look(read).await?;
            let takes_a_place = activity != Activity::WaitingForApproval && needs_a_place;
            if self.takes_a_place.swap(takes_a_place, Ordering::Relaxed) && !takes_a_place {
                log.node.jobs_changed.notify_one();
            }
            if !is_running {
                return Ok(());
            }
            tokio::select! {
                _ = commits.changed() => {}
                () = log.lost.cancelled() => return Ok(()),
            }
        }
    }

    /// `None` if the stage has changed by itself, or cannot yet.
    async fn act(&self, session: &SessionRecord, job: &Job) -> Result<Option<Happening>> {
        let lifecycle = &self.lifecycle;
        let supervisor = &self.supervisor;
        Ok(Some(match &job.stage {
            Stage::Queued => return self.take_over(session, job).await,
            Stage::Starting => return self.send(session, job).await,
            Stage::Waiting { until, reason } => self.wait(session, job, *until, reason).await?,
            Stage::Checking
                if !lifecycle
                    .may_have_reached_its_goal(supervisor, session)
                    .await? =>
            {
                return Ok(None);
            }
            Stage::Checking => lifecycle.check_job(supervisor).await?.0,
            Stage::Reviewing => review::review(lifecycle, supervisor).await?,
            Stage::Merging => lifecycle.merge_job(supervisor).await?,
            _ => return Ok(None),
        }))
    }

    /// Takes over the work of the jobs before it, one by one. `None` if one of them is still at work.
    async fn take_over(&self, session: &SessionRecord, job: &Job) -> Result<Option<Happening>> {
        let node = &self.lifecycle.node;
        for predecessor in &job.plan.after {
            let Predecessor { session_id, name } = predecessor.clone();
            let other = match node.store.logs.load(session_id).await {
                Err(Error::NotFound(_)) => None,
                stored => Some(stored?.session),
            };
            match &other {
                Some(other) if other.is_under_way() => return Ok(None),
                Some(other) if !is_done(other) => {
                    let state = other.state().word();
                    return Ok(Some(Happening::Broke(format!(
                        "it never started, since {name} ended as `{state}`{}",
                        hint(format!(
                            "once that is done, `crossdex sessions resume {}` queues it again",
                            session.name
                        ))
                    ))));
                }
                _ => {}
            }
            if session.worktree.is_some() {
                let other = other.map(|other| node.work_of(&other));
                let predecessor = predecessor.clone();
                node.on_work(session, move |work| {
                    work.take_over(&predecessor, other.as_ref())
                })
                .await?;
            }
            if job.plan.after.last() == Some(predecessor) && session.worktree.is_some() {
                self.lifecycle
                    .start_from_here(&self.supervisor, session)
                    .await?;
            }
            let forget = |tip: &mut Tip| {
                if let Some(job) = &mut tip.session.job {
                    job.plan.after.retain(|other| other != predecessor);
                }
            };
            self.supervisor.log.update(forget).await?;
        }
        Ok(Some(Happening::Placed))
    }

    /// Begins the turn that is due.
    async fn send(&self, session: &SessionRecord, job: &Job) -> Result<Option<Happening>> {
        let supervisor = &self.supervisor;
        let order = Order::read(&self.lifecycle.node, session).await;
        let mut input = Input {
            key: Some(format!("{HOSTS_KEY}{}", uuid::Uuid::new_v4())),
            by: match session.active_goal() {
                Some(goal) => goal.by.clone(),
                None => order.as_ref().and_then(|order| order.by.clone()),
            },
            trigger: session.trigger.clone(),
            ..Input::default()
        };
        match (&job.attempt.message, order) {
            (Some(message), _) => input.text.clone_from(message),
            (None, Some(order)) => {
                input.text = order.prompt;
                input.images = order.images;
            }
            (None, None) => {
                return Ok(Some(Happening::Broke(
                    "its task is gone from the state folder".to_owned(),
                )));
            }
        }
        if let Some(cause) = job
            .attempt
            .cut_by
            .as_ref()
            .filter(|_| session.last_run_at.is_some())
        {
            input.text += &format!(
                "\n\n(Your last turn on this was cut off by {cause}. Go on from where the work stands.)"
            );
        }
        while !supervisor.reserve_room().await {
            self.lifecycle.supervisors.make_room().await;
            supervisor
                .unless_called_off(tokio::time::sleep(LOOK_FOR_ROOM))
                .await?;
        }
        let sent = supervisor.clone().input(input).await;
        match sent {
            Ok(_) => Ok(None),
            Err(Error::Unavailable(reason)) => Ok(Some(Happening::NoModel(reason))),
            Err(error) => Err(error),
        }
    }

    async fn wait(
        &self,
        session: &SessionRecord,
        job: &Job,
        until: Time,
        reason: &str,
    ) -> Result<Happening> {
        let limits = self
            .lifecycle
            .node
            .limits
            .get()
            .in_force(session.default_limits(), session.limits);
        let seconds = limits.turn_seconds.and_then(Limit::amount);
        let deadline = seconds
            .zip(job.attempt.began)
            .map(|(seconds, began)| Time(began.0.saturating_add((seconds * 1000.0) as u64)));
        if deadline.is_some_and(|deadline| until > deadline) {
            return Ok(Happening::AtALimit(format!(
                "Stopped, since its provider cannot be asked again until {until}, which is after its time limit. Send a message to go on. The cause: {reason}"
            )));
        }
        while let Some(left @ 1..) = until.0.checked_sub(Time::now().0) {
            let pause = Duration::from_millis(left).min(LOOK_AT_THE_CLOCK);
            self.supervisor
                .unless_called_off(tokio::time::sleep(pause))
                .await?;
        }
        Ok(Happening::WaitIsOver)
    }
}

/// A reviewer works in the place of the job that it reviews, and a session that a user is watching needs none.
pub(super) fn needs_a_place(session: &SessionRecord) -> bool {
    !session.ephemeral && session.job.as_ref().is_some_and(|job| !job.is_for_a_goal)
}

/// A job that is idle has had its turn taken back.
fn is_done(session: &SessionRecord) -> bool {
    match session.job {
        Some(_) => matches!(session.state(), State::Done | State::Merged),
        None => session.state().is_a_success(),
    }
}
