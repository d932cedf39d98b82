//! Fires the schedules that are due, and takes each execution from pending to its end.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{
    CheckpointCommand, CheckpointKind, CheckpointPage, Command, DiffScope, Error, Excerpt,
    Execution, ExecutionStatus, PageWish, Result, SessionRecord, Sessions, StartedSession, Target,
    Time, Trigger, TriggerStatus, Turn, TurnStatus,
};
use crossdex_store::{Book, Spender, TextKind};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::Triggers;
use super::firing::{self, CANCELLED, Ending};
use super::managing::output_of;
use super::starting::Start;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The clock runs on while the machine sleeps, or is set, and a timer does not.
const LOOK_ALONE_EVERY: Duration = Duration::from_secs(5);
const MOST_AT_ONCE: usize = 8;
/// Of older executions, the sessions that hold nothing for their user are deleted.
const EXECUTIONS_WITH_SESSIONS: u64 = 20;

/// The news that an execution has ended.
pub struct TriggerNotice {
    pub trigger: Trigger,
    pub execution: Execution,
    /// The agent's last message.
    pub output: String,
    /// The trigger has paused itself for it.
    pub has_paused: bool,
}

type Tell = Arc<dyn Fn(TriggerNotice) + Send + Sync>;

/// How an execution has gone.
struct Outcome {
    ending: Ending,
    result: Option<String>,
    turn: Option<Turn>,
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        Self {
            ending,
            result: None,
            turn: None,
        }
    }
}

/// One node's work on all triggers.
struct Runner {
    triggers: Triggers,
    tell: Tell,
}

impl Triggers {
    /// Runs them from now on, until the host stops. `tell` gets each result.
    pub fn keep_running(&self, tell: impl Fn(TriggerNotice) + Send + Sync + 'static) {
        let runner = Runner {
            triggers: self.clone(),
            tell: Arc::new(tell),
        };
        self.host.run_until_stopped(Arc::new(runner).keep_going());
    }
}

impl Runner {
    async fn keep_going(self: Arc<Self>) {
        let node = &self.triggers.host.node;
        let mut steps = JoinSet::new();
        let mut busy = HashMap::new();
        loop {
            let pause = match self.look(&mut steps, &mut busy).await {
                Ok(pause) if !node.store.is_shared() => pause,
                Ok(pause) => pause.min(LOOK_EVERY),
                Err(_) => LOOK_EVERY,
            };
            tokio::select! {
                Some(ended) = steps.join_next_with_id() => {
                    busy.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
                }
                _ = tokio::time::timeout(pause, node.triggers_changed.notified()) => {}
            }
        }
    }

    /// Gives the time until the next look. `busy` has the execution of each task in `steps`.
    async fn look(
        self: &Arc<Self>,
        steps: &mut JoinSet<()>,
        busy: &mut HashMap<tokio::task::Id, Uuid>,
    ) -> Result<Duration> {
        let host = &self.triggers.host;
        host.check_ready()?;
        let rows = self.triggers.rows();
        let mut failure = None;
        for (id, due) in rows.due(Time::now()).await? {
            let fire = move |book: &mut Book| firing::fire_schedule(book, due, Time::now());
            // One that cannot fire must not hold up the others.
            failure = rows
                .change(id, vec![due.to_string()], fire)
                .await
                .err()
                .or(failure);
        }
        let member = &host.node.member;
        for id in rows
            .ready(&member.home, &member.id, 2 * MOST_AT_ONCE as u64)
            .await?
        {
            if busy.len() < MOST_AT_ONCE && !busy.values().any(|other| *other == id) {
                let runner = self.clone();
                let step = async move {
                    if let Err(error) = Box::pin(runner.step(id)).await {
                        tracing::warn!(target: "host", execution = %id, "a trigger cannot go on just now: {error}");
                        tokio::time::sleep(LOOK_EVERY).await;
                    }
                };
                busy.insert(steps.spawn(step).id(), id);
            }
        }
        failure.map_or(Ok(()), Err)?;
        let left = |due: Time| Duration::from_millis(due.0.saturating_sub(Time::now().0));
        Ok(rows
            .next_due()
            .await?
            .map_or(LOOK_ALONE_EVERY, left)
            .min(LOOK_ALONE_EVERY))
    }

    /// Does the next thing that an execution needs.
    async fn step(&self, id: Uuid) -> Result<()> {
        let rows = self.triggers.rows();
        let Some(execution) = rows.claim(id, &self.triggers.host.node.member.id).await? else {
            return Ok(());
        };
        match execution.status {
            ExecutionStatus::Pending => self.begin(&execution).await,
            _ if execution.is_cancelled => self.cancel(&execution).await,
            _ if execution.sessions.is_empty() => self.start(&execution).await,
            _ => self.follow(&execution).await,
        }
    }

    async fn begin(&self, execution: &Execution) -> Result<()> {
        let usage = &self.triggers.host.store().usage;
        let spent = usage
            .spent(Spender::TriggerToday(execution.trigger_id))
            .await?;
        let begin = move |book: &mut Book, place| {
            let reason = firing::begin(book, place, spent, Time::now()).err()?;
            firing::end(book, place, Ending::CalledOff(reason), Time::now());
            let was_held_back = std::mem::replace(&mut book.trigger.counts.was_held_back, true);
            (!was_held_back).then(|| notice(book, place, String::new(), false))
        };
        if let Some(Some(notice)) = self.triggers.change_execution(execution, begin).await? {
            (self.tell)(notice);
        }
        Ok(())
    }

    async fn start(&self, execution: &Execution) -> Result<()> {
        let stored = self.triggers.rows().load(execution.trigger_id).await?;
        if stored.trigger.status == TriggerStatus::Deleted {
            let reason = "the trigger was deleted before it started".to_owned();
            return self.end(execution, Ending::CalledOff(reason).into()).await;
        }
        let started = self
            .triggers
            .start(&stored.trigger, stored.target, execution)
            .await;
        // What was refused for that reason is started by the next host.
        self.triggers.host.check_ready()?;
        let not_started =
            |reason: String| Ending::Failed(format!("it could not start: {reason}")).into();
        let (sessions, run_id, refusal) = match started {
            Ok(Start::WaitsFor(session)) => return self.wait_for(execution, session).await,
            Ok(Start::Begun {
                sessions,
                run_id,
                refusal,
            }) => (sessions, run_id, refusal),
            Err(error) => return self.end(execution, not_started(error.to_string())).await,
        };
        if sessions.is_empty() {
            return self
                .end(execution, not_started(refusal.unwrap_or_default()))
                .await;
        }
        let note = move |book: &mut Book, place: usize| {
            let open = &mut book.open[place];
            open.sessions = sessions;
            open.run_id = run_id;
            open.failure_reason =
                refusal.map(|reason| format!("one of its jobs could not start: {reason}"));
            open.waits_for = None;
        };
        self.triggers
            .change_execution(execution, note)
            .await
            .map(drop)
    }

    async fn wait_for(&self, execution: &Execution, session: Uuid) -> Result<()> {
        let wait = move |book: &mut Book, place: usize| {
            let open = &mut book.open[place];
            open.waits_for = Some(session).filter(|_| !open.is_cancelled);
        };
        self.triggers
            .change_execution(execution, wait)
            .await
            .map(drop)
    }

    async fn cancel(&self, execution: &Execution) -> Result<()> {
        let stored = self.triggers.rows().load(execution.trigger_id).await?;
        for (session, run) in self.triggers.work_of(stored.target, execution).await? {
            match self.triggers.host.cancel(session, run).await {
                Ok(_) | Err(Error::NotFound(_) | Error::Conflict(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.end(execution, Ending::CalledOff(CANCELLED.to_owned()).into())
            .await
    }

    /// Ends an execution if all its sessions have come to rest.
    async fn follow(&self, execution: &Execution) -> Result<()> {
        let logs = &self.triggers.host.store().logs;
        let mut sessions = Vec::new();
        for started in &execution.sessions {
            match logs.load(started.session_id).await {
                Ok(stored) if stored.session.is_under_way() && stored.session.damage.is_none() => {
                    return self.wait_for(execution, started.session_id).await;
                }
                Ok(stored) => sessions.push(stored.session),
                Err(Error::NotFound(_)) => {
                    let reason = format!("its session {} was deleted", started.name);
                    return self.end(execution, Ending::CalledOff(reason).into()).await;
                }
                Err(error) => return Err(error),
            }
        }
        let Some(telling) = most_telling(&sessions) else {
            return Ok(());
        };
        let its_turn = Excerpt {
            turns: Some(1),
            run_id: execution.run_id.clone().filter(|_| telling.job.is_none()),
            ..Excerpt::default()
        };
        let turn = match logs.excerpt(telling.session_id, its_turn).await {
            Err(error @ Error::Unavailable(_)) => return Err(error),
            history => history.ok().and_then(|mut history| history.turns.pop()),
        };
        let outcome = judge(execution, telling, turn);
        if execution.run_id.is_some() && telling.running_commands.is_empty() {
            // DigitalOcean's clients expect that of a session that is reused.
            let _ = self.triggers.host.pause(telling.session_id).await;
        }
        self.end(execution, outcome).await
    }

    async fn end(&self, execution: &Execution, outcome: Outcome) -> Result<()> {
        let Outcome {
            ending,
            result,
            turn,
        } = outcome;
        let output = output_of(turn.as_ref().and_then(Turn::answer).unwrap_or_default());
        let end = move |book: &mut Book, place: usize| {
            let open = &mut book.open[place];
            open.result = result;
            open.run_id = open.run_id.take().or(turn.map(|turn| turn.id));
            if !output.is_empty() {
                book.texts
                    .push((open.execution_id, TextKind::Output, output.clone()));
            }
            let has_paused = firing::end(book, place, ending, Time::now());
            notice(book, place, output, has_paused)
        };
        if let Some(notice) = self.triggers.change_execution(execution, end).await? {
            (self.tell)(notice);
        }
        self.clear_up_before(execution).await
    }

    /// Deletes the sessions of an older execution, unless one has work that is not merged, or was used since.
    async fn clear_up_before(&self, execution: &Execution) -> Result<()> {
        let Some(number @ 1..) = execution.number.checked_sub(EXECUTIONS_WITH_SESSIONS) else {
            return Ok(());
        };
        let host = &self.triggers.host;
        let rows = self.triggers.rows();
        if matches!(
            rows.load(execution.trigger_id).await?.target,
            Target::Session { .. }
        ) {
            return Ok(());
        }
        let page = PageWish {
            page_size: Some(1),
            page_token: Some((number + 1).to_string()),
        };
        for old in rows.executions(execution.trigger_id, &page, None).await? {
            for started in &old.sessions {
                if self.is_disposable(started).await.unwrap_or(false) {
                    let _ = host.destroy(started.session_id).await;
                }
            }
        }
        Ok(())
    }

    /// Whether nobody has sent it a message, named or marked it, or left a file in it that git ignores.
    async fn is_disposable(&self, started: &StartedSession) -> Result<bool> {
        let host = &self.triggers.host;
        let session = host.get(started.session_id).await?;
        if session.trigger.is_none()
            || session.is_under_way()
            || session.name != started.name
            || session
                .title
                .as_ref()
                .is_some_and(|title| *title != session.name)
            || session.archived
        {
            return Ok(false);
        }
        let list = Command::Checkpoint(CheckpointCommand::List(PageWish::default()));
        let page = CheckpointPage::try_from(host.command(session.session_id, list).await?)?;
        if page
            .checkpoints
            .iter()
            .any(|checkpoint| checkpoint.kind == CheckpointKind::Explicit)
        {
            return Ok(false);
        }
        let outline = DiffScope::outline();
        Ok(session.worktree.is_none()
            || host
                .diff(session.session_id, outline)
                .await?
                .warnings
                .is_empty())
    }
}

fn notice(book: &Book, place: usize, output: String, has_paused: bool) -> TriggerNotice {
    TriggerNotice {
        trigger: book.trigger.clone(),
        execution: book.open[place].clone(),
        output,
        has_paused,
    }
}

/// The session that says how they all went. Each task needs one success, so in a race one is enough.
fn most_telling(sessions: &[SessionRecord]) -> Option<&SessionRecord> {
    let is_a_success = |session: &SessionRecord| session.state().is_a_success();
    let mut best = BTreeMap::new();
    for session in sessions {
        let task = session.job.as_ref().and_then(|job| job.task.as_ref());
        let so_far = best.entry(task).or_insert(session);
        if !is_a_success(so_far) && is_a_success(session) {
            *so_far = session;
        }
    }
    best.into_values()
        .min_by_key(|session| is_a_success(session))
}

fn judge(execution: &Execution, session: &SessionRecord, turn: Option<Turn>) -> Outcome {
    let (is_a_success, result, words) = match (&session.job, &turn) {
        (Some(_), _) => (
            session.state().is_a_success(),
            session.state_with_marks(),
            session.reason(),
        ),
        (None, Some(turn)) if turn.status == TurnStatus::Completed => {
            (true, "done".to_owned(), None)
        }
        (None, turn) => {
            let error = turn.as_ref().and_then(|turn| turn.error.clone());
            (
                false,
                "failed".to_owned(),
                error.or(Some("its turn was interrupted".to_owned())),
            )
        }
    };
    let ending = match &execution.failure_reason {
        Some(refusal) => Ending::Failed(refusal.clone()),
        None if is_a_success => Ending::Succeeded,
        None => Ending::Failed(format!(
            "{}: {}",
            session.name,
            words.unwrap_or(result.clone())
        )),
    };
    Outcome {
        ending,
        result: Some(result),
        turn,
    }
}
