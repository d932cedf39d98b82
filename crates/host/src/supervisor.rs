//! One session's single writer. It owns the agent, which starts on demand and stops when idle.

use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{Activity, Answer, Body, Cancelled, Error, Frame, Input, Result, Status, failure_code};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::agents::Known;
use crate::codex::Codex;
use crate::log::{Draft, Log};

/// Holding this lock is the right to start, stop or instruct the agent.
type Seat = OwnedMutexGuard<Option<Arc<Codex>>>;

/// Just after a run starts and just before it ends, the agent knows no active turn.
const RETRIES: usize = 30;
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(crate) struct Supervisor {
    pub log: Arc<Log>,
    agents: Arc<[Arc<Known>]>,
    idle_timeout: Duration,
    seat: Arc<Mutex<Option<Arc<Codex>>>>,
}

impl Supervisor {
    pub fn new(log: Arc<Log>, agents: Arc<[Arc<Known>]>, idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self { log, agents, idle_timeout, seat: Arc::default() })
    }

    async fn seat(&self) -> Seat {
        self.seat.clone().lock_owned().await
    }

    /// Starts the agent if it is not running.
    async fn agent(self: &Arc<Self>, seat: &mut Seat, forks: bool) -> Result<Arc<Codex>> {
        if let Some(agent) = seat.clone().filter(|agent| agent.is_alive()) {
            return Ok(agent);
        }
        stop(seat).await;
        let session = self.log.look(|tip| tip.session.clone()).await?;
        let known = self.agents.iter().find(|known| known.spec.name == session.agent);
        let known = known
            .ok_or_else(|| Error::Unavailable(format!("this host has no agent named {} any more", session.agent)))?;
        if session.status == Status::Paused {
            self.log.append(None, Body::Resumed {}).await?;
        }
        let agent = Codex::start(&known.spec, self.log.clone(), forks).await?;
        tokio::spawn(self.clone().stop_when_idle(agent.clone()));
        Ok(seat.insert(agent).clone())
    }

    async fn stop_when_idle(self: Arc<Self>, agent: Arc<Codex>) {
        loop {
            tokio::select! {
                () = agent.ended() => return,
                () = tokio::time::sleep(self.idle_timeout.saturating_sub(agent.idle_for()).max(RETRY_AFTER)) => {}
            }
            let mut seat = self.seat().await;
            let is_idle = self.log.look(|tip| tip.fold.activity() == Activity::Idle).await.unwrap_or(false);
            if agent.is_alive() && is_idle && agent.idle_for() >= self.idle_timeout {
                stop(&mut seat).await;
                return drop(self.log.append(None, Body::Paused { reason: "idle".to_owned() }).await);
            }
        }
    }

    /// The run is in the log before the agent hears of it, so an agent that cannot start fails a run that users can see.
    pub async fn input(self: Arc<Self>, input: Input) -> Result<String> {
        let mut seat = self.seat().await;
        if let Some(key) = input.key.clone()
            && let Some(run) = self.log.store.run_of_input(self.log.id, key).await?
        {
            return Ok(run);
        }
        let turn = Codex::turn_from(&input)?;
        if let Some(run) = self.join_open_run(&seat, &input, &turn).await? {
            return Ok(run);
        }
        let run = uuid::Uuid::new_v4().to_string();
        self.log.append(Some(&run), Body::RunStarted { prompt: input.text, input_key: input.key }).await?;
        let started = run.clone();
        tokio::spawn(async move {
            let outcome = async { self.agent(&mut seat, false).await?.start_run(&run, turn).await };
            if let Err(error) = outcome.await {
                let failure = Body::RunFailed { code: failure_code::AGENT_LOST, message: error.to_string() };
                let _ = self.log.append(Some(&run), failure).await;
            }
        });
        Ok(started)
    }

    async fn join_open_run(&self, seat: &Seat, input: &Input, turn: &serde_json::Value) -> Result<Option<String>> {
        for _ in 0..RETRIES {
            let open = self.log.look(|tip| tip.fold.run_id().map(str::to_owned)).await?;
            let Some((run, agent)) = open.zip(seat.as_ref().filter(|agent| agent.has_run())) else { return Ok(None) };
            // Shows that the store can be written before the agent acts on anything.
            self.log.update(|tip| tip.session.last_event_at.0 += 1).await?;
            if agent.steer(turn).await? {
                self.log
                    .append(Some(&run), Body::InputAdded { text: input.text.clone(), input_key: input.key.clone() })
                    .await?;
                return Ok(Some(run));
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
        Err(Error::Conflict("the run under way takes no more input; wait for it or cancel it".to_owned()))
    }

    pub async fn cancel(self: Arc<Self>, wanted: Option<String>) -> Result<Cancelled> {
        let seat = self.seat().await;
        let open = self.log.look(|tip| tip.fold.run_id().map(str::to_owned)).await?;
        let Some(run_id) = open.filter(|run| wanted.as_ref().is_none_or(|wanted| wanted.is_empty() || wanted == run))
        else {
            return Ok(Cancelled::NoTurn);
        };
        let agent = seat.clone().filter(|agent| agent.is_alive());
        drop(seat);
        for _ in 0..RETRIES {
            match &agent {
                _ if self.log.look(|tip| tip.fold.run_id() != Some(&run_id)).await? => {
                    return Ok(Cancelled::Acked { run_id });
                }
                Some(agent) if agent.interrupt().await => return Ok(Cancelled::Acked { run_id }),
                _ => tokio::time::sleep(RETRY_AFTER).await,
            }
        }
        // An agent that will not listen is stopped, and comes back on the next input.
        self.stop().await.map(|()| Cancelled::Acked { run_id })
    }

    pub async fn answer(self: Arc<Self>, hitl_id: String, answer: Answer) -> Result<()> {
        let agent = self.seat().await.clone();
        let gone = || Error::NotFound(format!("no approval {hitl_id} is waiting; it may have been answered already"));
        let response = self
            .log
            .write(|tip| {
                let pending = tip.fold.approvals.iter().find(|pending| pending.hitl_id == hitl_id).ok_or_else(gone)?;
                let response = Codex::response_to(pending, &answer)?;
                let body = Body::ApprovalResolved {
                    hitl_id: hitl_id.clone(),
                    outcome: answer.outcome,
                    reason: answer.reason.clone(),
                };
                tip.push(Draft::new(pending.run_id.clone().as_deref(), body));
                Ok(response)
            })
            .await?;
        agent.ok_or_else(gone).map(|agent| agent.respond(&hitl_id, response))
    }

    pub async fn relay(self: Arc<Self>, request: Frame) -> Result<Option<Frame>> {
        let Some(request) = Codex::relayable(&request, self.log.id)? else { return Ok(None) };
        let agent = self.agent(&mut self.seat().await, false).await?;
        agent.relay(request).await.map(Some)
    }

    pub async fn roll_back(self: Arc<Self>, before_run_id: String) -> Result<()> {
        let mut seat = self.seat().await;
        let snapshot = self.log.snapshot().await?;
        if snapshot.open.run.is_some() {
            return Err(Error::Conflict("a run is under way; cancel it before going back".to_owned()));
        }
        let first = snapshot.turns.iter().position(|turn| turn.id == before_run_id);
        let first = first.ok_or_else(|| Error::NotFound(format!("there is no run {before_run_id} in the history")))?;
        self.agent(&mut seat, false).await?.forget(&snapshot.turns[first..]).await?;
        self.log.append(None, Body::RolledBack { before_run_id }).await
    }

    /// `forks`: the log is a fresh copy of its parent's, and the agent must copy the parent's thread.
    pub async fn start(self: Arc<Self>, forks: bool) -> Result<()> {
        self.agent(&mut self.seat().await, forks).await.map(drop)
    }

    pub async fn pause(self: Arc<Self>) -> Result<()> {
        let mut seat = self.seat().await;
        if self.log.look(|tip| tip.session.status == Status::Paused).await? {
            return Err(Error::Conflict("the session is paused already".to_owned()));
        }
        stop(&mut seat).await;
        self.log.append(None, Body::Paused { reason: "manual".to_owned() }).await
    }

    pub async fn stop(&self) -> Result<()> {
        let mut seat = self.seat().await;
        stop(&mut seat).await;
        self.log.update(crate::log::Tip::interrupt_all).await
    }

    pub async fn destroy(self: Arc<Self>) -> Result<()> {
        let mut seat = self.seat().await;
        stop(&mut seat).await;
        self.log.store.delete(self.log.id).await?;
        self.log.close();
        Ok(())
    }
}

async fn stop(seat: &mut Seat) {
    if let Some(agent) = seat.take() {
        agent.stop().await;
    }
}
