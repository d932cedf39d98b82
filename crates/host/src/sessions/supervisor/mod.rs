//! One session's single writer. It owns the agent, which starts on demand and stops when idle.

mod briefing;
mod cancel;
mod deeds;
mod history;
mod inheriting;
mod input;
mod limits;
mod queueing;
mod rollback;
mod undo;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use crossdex_agent::{Adapter, KnownAgent, Purpose, Ran, Roster, requests};
use crossdex_session::Draft;
use crossdex_session::lenient::read;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{
    Activity, Answer, Body, Confinement, Error, Outcome, Result, SessionRecord, Status, Tip, Turn,
    Unfinished, codex,
};
use serde_json::Value;
use tokio::sync::{Mutex, Notify, OwnedMutexGuard, watch};

pub(crate) use self::history::can_forget_all_after;
pub(crate) use self::limits::{RunLimits, check_cost_can_be_kept};
pub(crate) use self::rollback::Point;
use crate::sessions::log::Log;

/// Holding this lock is the right to start, stop or instruct the agent.
type AgentLock = OwnedMutexGuard<Option<Arc<dyn Adapter>>>;

const RETRY_AFTER: Duration = Duration::from_millis(100);

/// Starts, instructs and stops one session's agent.
pub(crate) struct Supervisor {
    pub log: Arc<Log>,
    agents: Roster,
    idle_timeout: Duration,
    pub last_sender: watch::Sender<Option<String>>,
    /// The providers have changed since the agent started.
    pub has_old_config: AtomicBool,
    /// The time of the user's own settings that the agent started with.
    settings_seen: watch::Sender<Option<SystemTime>>,
    /// Its place in the agent's own history.
    pub last_failed_patch: AtomicUsize,
    /// Held for each deed, and by whoever must go before the next.
    pub deed: Mutex<()>,
    /// The deed under way is one that the user has asked for.
    has_a_deed: AtomicBool,
    deed_called_off: Notify,
    /// Held while the queue of input is read or changed.
    queue: Mutex<()>,
    agent: Arc<Mutex<Option<Arc<dyn Adapter>>>>,
}

impl Supervisor {
    /// A supervisor whose agent is not running.
    pub fn new(log: Arc<Log>, agents: Roster, idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            log,
            agents,
            idle_timeout,
            last_sender: watch::Sender::default(),
            has_old_config: AtomicBool::new(false),
            settings_seen: watch::Sender::default(),
            last_failed_patch: AtomicUsize::new(0),
            deed: Mutex::default(),
            has_a_deed: AtomicBool::new(false),
            deed_called_off: Notify::new(),
            queue: Mutex::default(),
            agent: Arc::default(),
        })
    }

    async fn lock(&self) -> AgentLock {
        let held = self.agent.clone().lock_owned().await;
        if let Some(agent) = &*held {
            agent.caught_up().await;
        }
        held
    }

    /// Takes the lock in order to stop the agent. One that is slow to start is not waited for.
    async fn lock_at_once(&self) -> AgentLock {
        let held = self.lock();
        tokio::pin!(held);
        loop {
            tokio::select! {
                held = &mut held => return held,
                () = tokio::time::sleep(RETRY_AFTER) => self.log.start_called_off.notify_waiters(),
            }
        }
    }

    /// The session's record as it is now.
    pub async fn session(&self) -> Result<SessionRecord> {
        self.log.look(|tip| tip.session.clone()).await
    }

    /// The same, or a refusal of the deed if it is working.
    pub async fn idle(&self, deed: &str) -> Result<SessionRecord> {
        let session = self.session().await?;
        match session.activity {
            Activity::Idle => Ok(session),
            _ => Err(busy(&session, "is working", deed)),
        }
    }

    /// Adds what has changed since a turn's end to its checkpoint, unless another has begun.
    pub async fn renew_checkpoint(&self, turn: &Turn) -> Result<()> {
        let _held = self.lock().await;
        let session = self.session().await?;
        if session.activity == Activity::Idle {
            self.log.checkpoints.end(&session, turn, None).await;
        }
        Ok(())
    }

    fn known(&self, session: &SessionRecord) -> Result<Arc<KnownAgent>> {
        let mut all = self.agents.all().into_iter();
        all.find(|known| known.spec.name == session.agent)
            .ok_or_else(|| {
                Error::Unavailable(format!(
                    "this host has no agent named {} any more",
                    session.agent
                ))
            })
    }

    /// What the config now has for the session, if that is not what its agent last started in.
    async fn other_confinement(&self) -> Result<Option<Confinement>> {
        let session = self.session().await?;
        let lent = self.log.node.shells.of(self.log.id);
        let purpose = Purpose::of(&session, lent.as_deref());
        let confinement = self.known(&session)?.spec.launcher.confinement(purpose);
        Ok((confinement != session.confinement).then_some(confinement))
    }

    /// Starts the agent if it is not running.
    async fn agent(self: &Arc<Self>, held: &mut AgentLock) -> Result<Arc<dyn Adapter>> {
        if let Some(agent) = held.clone().filter(|agent| agent.is_alive()) {
            return Ok(agent);
        }
        stop(held).await;
        let session = self.session().await?;
        session.check_lifetime()?;
        let known = self.known(&session)?;
        // A session whose model is gone must still start, so that its user can choose another.
        if let Err(error) = self.choose_model(None).await
            && session.destination.is_none()
            && !session.has_started
        {
            return Err(error);
        }
        if let Some(confinement) = self.other_confinement().await? {
            self.log
                .update(|tip| tip.session.confinement = confinement)
                .await?;
        }
        if session.status == Status::Paused {
            self.log.append(None, Body::Resumed {}).await?;
        }
        let node = self.log.node.shared_name();
        if session.node != node {
            self.log.update(|tip| tip.session.node = node).await?;
        }
        self.has_old_config.store(false, Ordering::Relaxed);
        self.settings_seen
            .send_replace(known.spec.launcher.settings_changed_at());
        let forks = matches!(
            session.unfinished,
            Some(Unfinished::Making | Unfinished::SharesThread)
        );
        let agent = known.start(self.log.assignment(forks).await?).await?;
        let idle_timeout = session
            .idle_timeout_seconds
            .map_or(self.idle_timeout, Duration::from_secs);
        tokio::spawn(self.clone().stop_when_idle(agent.clone(), idle_timeout));
        tokio::spawn(self.clone().keep_limits(agent.clone()));
        if let Some(end) = session.expires_at {
            tokio::spawn(self.clone().keep_lifetime(agent.clone(), end));
        }
        **held = Some(agent.clone());
        if !session.has_started || session.unfinished == Some(Unfinished::SharesThread) {
            self.log.update(note_start).await?;
        }
        if session.unfinished == Some(Unfinished::Forgetting) {
            self.finish_forgetting(&*agent).await?;
        }
        Ok(agent)
    }

    async fn stop_when_idle(self: Arc<Self>, agent: Arc<dyn Adapter>, idle_timeout: Duration) {
        loop {
            tokio::select! {
                () = agent.ended() => return,
                () = tokio::time::sleep(idle_timeout.saturating_sub(agent.idle_for()).max(RETRY_AFTER)) => {}
            }
            let has_no_commands = |tip: &Tip| tip.fold.running_on.is_empty();
            tokio::select! {
                () = agent.ended() => return,
                () = self.log.wait_until(has_no_commands) => {}
            }
            drop(self.deed.lock().await);
            let mut held = self.lock().await;
            let is_idle = self
                .log
                .look(|tip| tip.fold.activity() == Activity::Idle && has_no_commands(tip))
                .await
                .unwrap_or(false);
            if agent.is_alive() && is_idle && agent.idle_for() >= idle_timeout {
                stop(&mut held).await;
                return drop(
                    self.log
                        .append(
                            None,
                            Body::Paused {
                                reason: "idle".to_owned(),
                            },
                        )
                        .await,
                );
            }
        }
    }

    /// Does nothing between runs. What is only for the user's eyes must not fail a request.
    pub async fn note_in_run(&self, body: Body) {
        let note = |tip: &mut Tip| {
            if let Some(run) = tip.fold.run_id() {
                tip.push(Draft::new(Some(run), body));
            }
        };
        let _ = self.log.update(note).await;
    }

    /// Logs the answer to an approval, and then gives it to the agent.
    pub async fn answer(self: Arc<Self>, hitl_id: String, answer: Answer) -> Result<()> {
        let agent = self.lock().await.clone();
        let gone = || {
            Error::NotFound(
                "no approval with that id is waiting; it may have been answered already".to_owned(),
            )
        };
        let resolve = |tip: &mut Tip| {
            let pending = tip
                .fold
                .approvals
                .iter()
                .find(|pending| pending.hitl_id == hitl_id)
                .cloned();
            let (pending, agent) = pending.zip(agent.as_ref()).ok_or_else(gone)?;
            let response = agent.response_to(&pending, &answer)?;
            tip.resolve(&pending, &answer);
            if let Some(text) = requests::answer_in_words(&pending, &answer) {
                tip.push(Draft::new(pending.run_id.as_deref(), Body::Notice { text }));
            }
            Ok((agent, response))
        };
        let (agent, response) = self.log.write(resolve).await?;
        agent.respond(&hitl_id, response, answer.outcome == Outcome::Approve);
        Ok(())
    }

    /// Passes a request of the TUI's to the agent, which is started if need be.
    pub async fn relay(self: Arc<Self>, method: String, mut params: Value) -> Result<Reply> {
        if requests::STARTS_A_RUN.contains(&&*method) {
            self.at_rest_or_working().await?;
        }
        let mut held = self.lock().await;
        let is_on_own_thread = params["threadId"] == self.log.id.to_string();
        let prepared = match method.as_str() {
            "thread/settings/update" if is_on_own_thread => {
                self.prepare_settings(&mut held, &mut params).await
            }
            method if is_on_own_thread && requests::STARTS_A_RUN.contains(&method) => {
                self.log.node.shells.return_to_the_tui(self.log.id);
                self.prepare(&mut held, None).await.map(drop)
            }
            "mcpServerStatus/list" => self.prepare(&mut held, None).await.map(drop).or(Ok(())),
            _ => Ok(()),
        };
        if let Err(error) = prepared {
            return Ok(Err(rpc::Error::new(
                rpc::INVALID_REQUEST,
                error.to_string(),
            )));
        }
        let agent = self.agent(&mut held).await?;
        let session = self.session().await?;
        if is_on_own_thread
            && requests::STARTS_A_RUN.contains(&&*method)
            && session.activity == Activity::Idle
        {
            self.log.checkpoints.begin_ahead(&session).await;
        }
        drop(held);
        let steers = method == "turn/steer" && is_on_own_thread;
        let added = steers.then(|| Body::InputAdded {
            text: self
                .log
                .node
                .mask_for(self.log.id)
                .without_secrets(read::<codex::TurnParams>(&params).text()),
            input_key: None,
        });
        let reply = agent.relay(&method, params).await?;
        if reply.is_err() {
            self.log.checkpoints.call_off();
        }
        if let (Some(added), Ok(result)) = (added, &reply) {
            self.log.append(result["turnId"].as_str(), added).await?;
        }
        Ok(reply)
    }

    /// Has the agent run a command under the session's sandbox policy.
    pub async fn run_in_its_sandbox(
        self: &Arc<Self>,
        command: Vec<String>,
        seconds: u64,
    ) -> Result<Ran> {
        // It says what the sandbox is as it starts.
        let agent = self.agent(&mut self.lock().await).await?;
        agent
            .run_command(
                command,
                &self.session().await?,
                Duration::from_secs(seconds),
            )
            .await
    }

    /// The way into its agent's seal, if that is running.
    pub async fn entrance(&self) -> Option<crossdex_seal::Entrance> {
        self.lock().await.as_ref()?.entrance()
    }

    /// Starts the agent if it is not running.
    pub async fn start(self: Arc<Self>) -> Result<()> {
        self.agent(&mut self.lock().await).await.map(drop)
    }

    /// Stops the agent, and marks the session as paused.
    pub async fn pause(self: Arc<Self>) -> Result<()> {
        self.at_rest_or_working().await?;
        let mut held = self.lock_at_once().await;
        if self
            .log
            .look(|tip| tip.session.status == Status::Paused)
            .await?
        {
            return Err(Error::Conflict("the session is paused already".to_owned()));
        }
        stop(&mut held).await;
        self.log
            .append(
                None,
                Body::Paused {
                    reason: "manual".to_owned(),
                },
            )
            .await
    }

    /// Stops the agent, and closes what it left open.
    pub async fn stop(&self) -> Result<()> {
        let mut held = self.lock_at_once().await;
        stop(&mut held).await;
        self.log.update(Tip::interrupt_all).await
    }

    /// Stops the agent, which cannot start again for as long as the result lives. It needs no room in the store.
    pub async fn hold_stopped(&self) -> impl Send + use<> {
        let mut held = self.lock_at_once().await;
        stop(&mut held).await;
        held
    }
}

fn busy(session: &SessionRecord, state: &str, deed: &str) -> Error {
    let name = &session.name;
    Error::Conflict(format!(
        "{name} {state}; wait for it or cancel it before {deed}"
    ))
}

fn note_start(tip: &mut Tip) {
    tip.session.has_started = true;
    tip.session
        .unfinished
        .take_if(|step| *step == Unfinished::SharesThread);
}

async fn stop(held: &mut AgentLock) {
    if let Some(agent) = held.take() {
        agent.stop().await;
    }
}
