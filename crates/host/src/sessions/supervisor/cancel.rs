//! Interrupting a run, and ending the commands that it started.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossdex_session::{Cancelled, Happening, Item, Result, Time, Tip, Turn};
use tokio::time::{sleep, timeout};

use super::{Supervisor, stop};

/// An agent that will not listen is stopped, and comes back on the next input.
const TIME_TO_CANCEL: Duration = Duration::from_secs(8);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(25);
/// A command that has only just begun may be unknown to its agent at first.
const TRIES_TO_END: usize = 10;

impl Supervisor {
    /// Interrupts the run, and leaves its commands running.
    pub async fn interrupt(self: Arc<Self>, wanted: Option<String>) -> Result<Cancelled> {
        let Some(Turn { id: run_id, .. }) = self.open_run(wanted.as_deref()).await? else {
            return Ok(Cancelled::NoTurn);
        };
        self.interrupt_run(&run_id)
            .await
            .map(|()| Cancelled::Acked { run_id })
    }

    /// Interrupts the run, and ends the commands that it started.
    pub async fn cancel(self: Arc<Self>, wanted: Option<String>) -> Result<Cancelled> {
        let wanted = wanted.filter(|run| !run.is_empty());
        let mut next = None;
        if wanted.is_none() {
            next = Some(self.call_off_deeds().await);
            if self
                .log
                .look(|tip| tip.session.is_under_way() && tip.fold.run.is_none())
                .await?
            {
                self.step(Happening::Cancelled).await?;
            }
        }
        let Some(run) = self.open_run(wanted.as_deref()).await? else {
            if wanted.is_none() {
                self.end_seal().await?;
            }
            return self
                .end_commands(wanted.as_deref())
                .await
                .map(|()| Cancelled::NoTurn);
        };
        self.interrupt_run(&run.id).await?;
        if next.is_some() && self.log.look(|tip| tip.session.is_under_way()).await? {
            // The turn may have ended by itself just then.
            self.step(Happening::Cancelled).await?;
        }
        self.end_seal().await?;
        // Held, so that nothing of a later run is ended too.
        let held = self.lock().await;
        let is_last = self.log.look(|tip| tip.fold.run.is_none()).await?;
        if let Some(agent) = held.as_ref().filter(|agent| agent.is_alive() && is_last) {
            agent
                .end_processes(Duration::from_millis(
                    Time::now().0.saturating_sub(run.started_at.0),
                ))
                .await;
        }
        drop(held);
        self.end_commands(Some(&run.id)).await?;
        // Its commands may have written between its end and theirs.
        self.renew_checkpoint(&run).await?;
        Ok(Cancelled::Acked { run_id: run.id })
    }

    /// Ends every process of a sealed session, unless another run has begun. Its agent comes back on the next input.
    async fn end_seal(&self) -> Result<()> {
        let mut held = self.lock().await;
        let is_over = |tip: &Tip| tip.session.is_sealed() && tip.fold.run.is_none();
        if self.log.look(is_over).await? {
            stop(&mut held).await;
        }
        Ok(())
    }

    async fn open_run(&self, wanted: Option<&str>) -> Result<Option<Turn>> {
        let open = self.log.look(|tip| tip.fold.run.clone()).await?;
        Ok(open.filter(|run| wanted.is_none_or(|wanted| wanted.is_empty() || wanted == run.id)))
    }

    async fn interrupt_run(&self, run_id: &str) -> Result<()> {
        let agent = self
            .lock_at_once()
            .await
            .clone()
            .filter(|agent| agent.is_alive());
        let interrupting = async {
            let mut has_heard = false;
            while self
                .log
                .look(|tip| tip.fold.run_id() == Some(run_id))
                .await?
            {
                if let Some(agent) = &agent
                    && !has_heard
                {
                    agent.caught_up().await;
                    has_heard = agent.interrupt().await;
                }
                sleep(LOOK_AGAIN_AFTER).await;
            }
            Ok(())
        };
        let stuck = async {
            while !self.log.is_stuck.load(Ordering::Relaxed) {
                sleep(LOOK_AGAIN_AFTER).await;
            }
        };
        tokio::select! {
            outcome = interrupting => outcome,
            _ = timeout(TIME_TO_CANCEL, stuck) => self.stop().await,
        }
    }

    /// Ends the commands that run on after this run, or after any. One that cannot be ended stays
    /// listed.
    pub async fn end_commands(&self, of_run: Option<&str>) -> Result<()> {
        let is_meant = |item: &Item| of_run.is_none_or(|run| item.run_id == run);
        let left = |tip: &Tip| -> Vec<String> {
            tip.fold
                .running_on
                .iter()
                .filter(|item| is_meant(item))
                .map(|item| item.id.clone())
                .collect()
        };
        let mut are_over = false;
        for _ in 0..TRIES_TO_END {
            let item_ids = self.log.look(left).await?;
            if item_ids.is_empty() {
                return Ok(());
            }
            let Some(agent) = self.lock().await.clone().filter(|agent| agent.is_alive()) else {
                return Ok(());
            };
            match timeout(TIME_TO_CANCEL, agent.end_commands(&item_ids)).await {
                Ok(outcome) => are_over = outcome,
                Err(_) => return self.stop().await,
            }
            sleep(LOOK_AGAIN_AFTER * 4).await;
        }
        if !are_over {
            return Ok(());
        }
        self.log
            .update(|tip| {
                let item_ids = left(tip);
                let open = tip.fold.run_id().map(str::to_owned);
                tip.close_commands(|item| {
                    item_ids.contains(&item.id) && Some(&item.run_id) != open.as_ref()
                });
            })
            .await
    }
}
