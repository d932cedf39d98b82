//! One session's single writer. It owns the agent, which starts on demand and stops when idle.

use std::sync::Arc;
use std::time::Duration;

use crossdex_session::rpc::Reply;
use crossdex_session::{
    Activity, Answer, Body, Cancelled, Content, Error, Input, Item, Outcome, Result, Status, codex, failure_code,
};
use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use crate::adapter::{self, Adapter};
use crate::agents::Known;
use crate::log::Log;
use crate::requests;
use crate::tip::Tip;

/// Holding this lock is the right to start, stop or instruct the agent.
type Seat = OwnedMutexGuard<Option<Arc<dyn Adapter>>>;

/// Just after a run starts and just before it ends, the agent knows no active turn.
const RETRIES: usize = 30;
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// An agent that will not listen is stopped, and comes back on the next input.
const TIME_TO_CANCEL: Duration = Duration::from_secs(8);

pub(crate) struct Supervisor {
    pub log: Arc<Log>,
    agents: Arc<[Arc<Known>]>,
    idle_timeout: Duration,
    pub last_sender: watch::Sender<Option<String>>,
    seat: Arc<Mutex<Option<Arc<dyn Adapter>>>>,
}

impl Supervisor {
    pub fn new(log: Arc<Log>, agents: Arc<[Arc<Known>]>, idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self { log, agents, idle_timeout, last_sender: watch::Sender::default(), seat: Arc::default() })
    }

    async fn seat(&self) -> Seat {
        self.seat.clone().lock_owned().await
    }

    /// For those who would stop the agent anyway, and need not wait for one that is slow to start.
    async fn seat_at_once(&self) -> Seat {
        let seat = self.seat();
        tokio::pin!(seat);
        loop {
            tokio::select! {
                seat = &mut seat => return seat,
                () = tokio::time::sleep(RETRY_AFTER) => self.log.start_called_off.notify_waiters(),
            }
        }
    }

    /// Starts the agent if it is not running.
    async fn agent(self: &Arc<Self>, seat: &mut Seat, forks: bool) -> Result<Arc<dyn Adapter>> {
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
        let node = self.log.node.store.is_shared().then(|| self.log.node.member.name.clone());
        if session.node != node {
            self.log.update(|tip| tip.session.node = node).await?;
        }
        let agent = adapter::start(known, self.log.clone(), forks).await?;
        let idle_timeout = session.idle_timeout_seconds.map_or(self.idle_timeout, Duration::from_secs);
        tokio::spawn(self.clone().stop_when_idle(agent.clone(), idle_timeout));
        Ok(seat.insert(agent).clone())
    }

    async fn stop_when_idle(self: Arc<Self>, agent: Arc<dyn Adapter>, idle_timeout: Duration) {
        loop {
            tokio::select! {
                () = agent.ended() => return,
                () = tokio::time::sleep(idle_timeout.saturating_sub(agent.idle_for()).max(RETRY_AFTER)) => {}
            }
            let mut seat = self.seat().await;
            let is_idle = self.log.look(|tip| tip.fold.activity() == Activity::Idle).await.unwrap_or(false);
            if agent.is_alive() && is_idle && agent.idle_for() >= idle_timeout {
                stop(&mut seat).await;
                return drop(self.log.append(None, Body::Paused { reason: "idle".to_owned() }).await);
            }
        }
    }

    /// The run is in the log before the agent hears of it, so an agent that cannot start fails a run that users can see.
    pub async fn input(self: Arc<Self>, input: Input) -> Result<String> {
        let mut seat = self.seat().await;
        if let Some(key) = input.key.clone()
            && let Some(run) = self.log.node.store.run_of_input(self.log.id, key).await?
        {
            return Ok(run);
        }
        let turn = requests::turn_from(&input)?;
        if !seat.as_ref().is_some_and(|agent| agent.is_alive()) {
            drop(self.log.node.room_for_agent()?);
        }
        self.last_sender.send_replace(input.by.clone());
        if let Some(run) = self.join_open_run(&seat, &input, &turn).await? {
            return Ok(run);
        }
        let run = uuid::Uuid::new_v4().to_string();
        self.log.append(Some(&run), Body::RunStarted { prompt: input.text, input_key: input.key }).await?;
        let started = run.clone();
        tokio::spawn(async move {
            let outcome = async { self.agent(&mut seat, false).await?.start_run(&run, turn).await };
            if let Err(error) = outcome.await {
                let failure = match error {
                    Error::Conflict(_) => Body::run_completed(true),
                    error => Body::RunFailed { code: failure_code::AGENT_LOST, message: error.to_string() },
                };
                while matches!(self.log.append(Some(&run), failure.clone()).await, Err(Error::Unavailable(_))) {
                    tokio::time::sleep(RETRY_AFTER * 5).await;
                }
            }
        });
        Ok(started)
    }

    async fn join_open_run(&self, seat: &Seat, input: &Input, turn: &Value) -> Result<Option<String>> {
        for _ in 0..RETRIES {
            let open = self.log.look(|tip| tip.fold.run_id().map(str::to_owned)).await?;
            let Some((run, agent)) = open.zip(seat.as_ref().filter(|agent| agent.has_run())) else { return Ok(None) };
            // Shows that the store can be written before the agent acts on anything.
            self.log.update(|tip| tip.session.last_event_at.0 += 1).await?;
            // Codex would take the message into a `!command` turn, and never answer it.
            let is_a_users_command =
                |item: &Item| matches!(&item.content, Content::Tool(tool) if tool.input["by_user"] == true);
            if !self.log.look(|tip| tip.fold.items.iter().any(is_a_users_command)).await? && agent.steer(turn).await? {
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
        let open = self.log.look(|tip| tip.fold.run_id().map(str::to_owned)).await?;
        let Some(run_id) = open.filter(|run| wanted.as_ref().is_none_or(|wanted| wanted.is_empty() || wanted == run))
        else {
            return Ok(Cancelled::NoTurn);
        };
        let agent = self.seat_at_once().await.clone().filter(|agent| agent.is_alive());
        let interrupting = async {
            let mut has_heard = false;
            while self.log.look(|tip| tip.fold.run_id() == Some(&run_id)).await? {
                has_heard =
                    has_heard || OptionFuture::from(agent.as_ref().map(|agent| agent.interrupt())).await == Some(true);
                tokio::time::sleep(RETRY_AFTER / 4).await;
            }
            Ok(())
        };
        match tokio::time::timeout(TIME_TO_CANCEL, interrupting).await {
            Ok(outcome) => outcome,
            Err(_) => self.stop().await,
        }
        .map(|()| Cancelled::Acked { run_id })
    }

    pub async fn answer(self: Arc<Self>, hitl_id: String, answer: Answer) -> Result<()> {
        let agent = self.seat().await.clone();
        let gone = || Error::NotFound(format!("no approval {hitl_id} is waiting; it may have been answered already"));
        let resolve = |tip: &mut Tip| {
            let pending = tip.fold.approvals.iter().find(|pending| pending.hitl_id == hitl_id).cloned();
            let (pending, agent) = pending.zip(agent.as_ref()).ok_or_else(gone)?;
            let response = agent.response_to(&pending, &answer)?;
            tip.resolve(&pending, &answer);
            Ok((agent, response))
        };
        let (agent, response) = self.log.write(resolve).await?;
        agent.respond(&hitl_id, response, answer.outcome == Outcome::Approve);
        Ok(())
    }

    pub async fn relay(self: Arc<Self>, method: String, params: Value) -> Result<Reply> {
        let agent = self.agent(&mut self.seat().await, false).await?;
        let steers = method == "turn/steer" && params["threadId"] == self.log.id.to_string();
        let added = steers.then(|| Body::InputAdded { text: codex::typed_text(&params), input_key: None });
        let reply = agent.relay(&method, params).await?;
        if let (Some(added), Ok(result)) = (added, &reply) {
            self.log.append(result["turnId"].as_str(), added).await?;
        }
        Ok(reply)
    }

    pub async fn roll_back(self: Arc<Self>, before_run_id: String) -> Result<()> {
        let mut seat = self.seat().await;
        if self.log.look(|tip| tip.fold.run.is_some()).await? {
            return Err(Error::Conflict("a run is under way; cancel it before going back".to_owned()));
        }
        let (_, turns) = self.log.node.store.history(self.log.id).await?;
        let first = turns.iter().position(|turn| turn.id == before_run_id);
        let first = first.ok_or_else(|| Error::NotFound(format!("there is no run {before_run_id} in the history")))?;
        self.agent(&mut seat, false).await?.forget(&turns[first..]).await?;
        self.log.append(None, Body::RolledBack { before_run_id }).await
    }

    pub async fn start(self: Arc<Self>, forks: bool) -> Result<()> {
        self.agent(&mut self.seat().await, forks).await.map(drop)
    }

    pub async fn pause(self: Arc<Self>) -> Result<()> {
        let mut seat = self.seat_at_once().await;
        if self.log.look(|tip| tip.session.status == Status::Paused).await? {
            return Err(Error::Conflict("the session is paused already".to_owned()));
        }
        stop(&mut seat).await;
        self.log.append(None, Body::Paused { reason: "manual".to_owned() }).await
    }

    pub async fn stop(&self) -> Result<()> {
        let mut seat = self.seat_at_once().await;
        stop(&mut seat).await;
        self.log.update(Tip::interrupt_all).await
    }

    pub async fn destroy(self: Arc<Self>) -> Result<()> {
        let mut seat = self.seat_at_once().await;
        stop(&mut seat).await;
        self.log.delete().await
    }
}

async fn stop(seat: &mut Seat) {
    if let Some(agent) = seat.take() {
        agent.stop().await;
    }
}
