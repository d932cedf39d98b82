//! Forking and going back, which change both the log and the agent's memory. Each stores its intent
//! first, so that a kill between the two cannot leave them at odds.

use std::sync::Arc;

use crossdex_agent::Adapter;
use crossdex_session::{Body, Error, Result, SessionId, Tip, Turn, Unfinished};

use super::{AgentLock, Supervisor};

const NOT_FORGOTTEN: &str =
    "The history went back, but the agent may still remember the later messages";

impl Supervisor {
    /// The session takes no input for as long as the result lives.
    pub async fn hold_still(&self) -> impl Send + use<> {
        self.lock().await
    }

    /// Has the agent copy its memory of the parent, up to this run if one is named.
    pub async fn finish_fork(
        self: &Arc<Self>,
        parent: SessionId,
        before_run: Option<String>,
    ) -> Result<()> {
        let mut held = self.lock().await;
        self.log
            .append(
                None,
                Body::Forked {
                    parent_session_id: parent,
                },
            )
            .await?;
        self.agent(&mut held).await?;
        let mut kept = None;
        if let Some(run) = &before_run {
            let (agent, turns) = self.before(&mut held, run).await?;
            agent.forget_all_after(&turns).await?;
            kept = Some(turns);
        }
        let finish = |tip: &mut Tip| {
            if let Some((run, kept)) = before_run.zip(kept) {
                went_back(tip, run, &kept);
            }
            tip.session.unfinished = None;
        };
        self.log.update(finish).await
    }

    /// Takes this run and all later ones out of the history and the agent's memory.
    pub async fn roll_back(self: Arc<Self>, before_run: String) -> Result<()> {
        let mut held = self.lock().await;
        if self.log.look(|tip| tip.fold.run.is_some()).await? {
            return Err(Error::Conflict(
                "a run is under way; cancel it before going back".to_owned(),
            ));
        }
        let (agent, kept) = self.before(&mut held, &before_run).await?;
        let intent = Some(Unfinished::GoingBack(before_run.clone()));
        self.log
            .update(|tip| tip.session.unfinished = intent)
            .await?;
        let unfinished = match agent.forget_all_after(&kept).await {
            Ok(()) => None,
            Err(refusal @ Error::Invalid(_)) => {
                return self
                    .log
                    .update(|tip| tip.session.unfinished = None)
                    .await
                    .and(Err(refusal));
            }
            // It died or hangs, and may have done it. Its next start makes sure.
            Err(_) => {
                super::stop(&mut held).await;
                Some(Unfinished::Forgetting)
            }
        };
        let finish = |tip: &mut Tip| {
            went_back(tip, before_run, &kept);
            tip.session.unfinished = unfinished;
        };
        self.log.update(finish).await
    }

    /// An agent that can go back, and the turns before this run.
    async fn before(
        self: &Arc<Self>,
        held: &mut AgentLock,
        run: &str,
    ) -> Result<(Arc<dyn Adapter>, Vec<Turn>)> {
        let (stored, mut turns) = self.log.node.store.logs.history(self.log.id).await?;
        let place = turns.iter().position(|turn| turn.id == run);
        if place.is_some_and(|place| Some(turns[place].position) <= stored.session.inherited_until)
        {
            return Err(Error::Invalid(
                "that message went to an earlier agent; fork that agent's session from it"
                    .to_owned(),
            ));
        }
        turns.truncate(
            place
                .ok_or_else(|| Error::NotFound(format!("there is no run {run} in the history")))?,
        );
        let agent = self.agent(held).await?;
        if !agent.can_forget() {
            return Err(Error::Invalid(
                "this agent cannot go back to an earlier message".to_owned(),
            ));
        }
        Ok((agent, turns))
    }

    pub(super) async fn finish_forgetting(&self, agent: &dyn Adapter) -> Result<()> {
        let (_, turns) = self.log.node.store.logs.history(self.log.id).await?;
        match agent.forget_all_after(&turns).await {
            Ok(()) => {}
            Err(Error::Invalid(refusal)) => {
                let run = self
                    .log
                    .look(|tip| tip.fold.run_id().map(str::to_owned))
                    .await?;
                self.log
                    .append(
                        run.as_deref(),
                        Body::Notice {
                            text: format!("{NOT_FORGOTTEN}: {refusal}"),
                        },
                    )
                    .await?;
            }
            Err(error) => {
                agent.stop().await;
                return Err(error);
            }
        }
        self.log.update(|tip| tip.session.unfinished = None).await
    }
}

fn went_back(tip: &mut Tip, before_run: String, kept: &[Turn]) {
    tip.go_back(before_run);
    tip.session.note_last_turn(kept.last());
}
