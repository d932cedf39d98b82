//! Forking and going back, which change both the log and the agent's memory. Each stores its intent
//! first, so that a kill between the two cannot leave them at odds.

use std::sync::Arc;

use crossdex_agent::{Adapter, abilities_of, wipe_memory};
use crossdex_session::{
    Body, Error, Excerpt, Result, SessionId, SessionRecord, Tip, Turn, TurnStatus, Unfinished,
};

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
            let turns = self.log.turns_before(Some(run)).await?;
            self.agent(&mut held)
                .await?
                .forget_all_after(&turns)
                .await?;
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

    /// Takes this run and all later ones out of the history and the agent's memory. The files stay, for an undo to take back.
    pub async fn roll_back(self: Arc<Self>, before_run: String) -> Result<()> {
        let mut held = self.lock().await;
        if self.log.look(|tip| tip.fold.run.is_some()).await? {
            return Err(Error::Conflict(
                "a run is under way; cancel it before going back".to_owned(),
            ));
        }
        let logs = &self.log.node.store.logs;
        let turns = logs
            .excerpt(self.log.id, Excerpt::turns_alone())
            .await?
            .turns;
        let runs = turns.into_iter().map(|turn| turn.id);
        let forgotten: Vec<_> = runs.skip_while(|run| *run != before_run).collect();
        self.go_back(&mut held, before_run).await?;
        if !self.log.node.work_of(&self.session().await?).is_in_git() {
            return Ok(());
        }
        self.log
            .update(|tip| drop(tip.session.forgotten_runs.splice(..0, forgotten)))
            .await
    }

    pub(super) async fn go_back(
        self: &Arc<Self>,
        held: &mut AgentLock,
        before_run: String,
    ) -> Result<()> {
        let kept = self.log.turns_before(Some(&before_run)).await?;
        if !can_forget_all_after(&self.session().await?, &kept) {
            return self.go_back_afresh(held, before_run).await;
        }
        let agent = self.agent(held).await?;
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
                super::stop(held).await;
                Some(Unfinished::Forgetting)
            }
        };
        let finish = |tip: &mut Tip| {
            went_back(tip, before_run, &kept);
            tip.session.unfinished = unfinished;
        };
        self.log.update(finish).await
    }

    /// Goes back with a new conversation of the agent's, which is told of the turns that stay.
    pub(super) async fn go_back_afresh(
        &self,
        held: &mut AgentLock,
        before_run: String,
    ) -> Result<()> {
        let kept = self.log.turns_before(Some(&before_run)).await?;
        super::stop(held).await;
        let change = |tip: &mut Tip| {
            went_back(tip, before_run, &kept);
            start_afresh(tip);
        };
        self.log.update(change).await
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

/// Whether the agent itself can forget all but these turns. It cannot unlearn a part of what it was only told.
pub(crate) fn can_forget_all_after(session: &SessionRecord, kept: &[Turn]) -> bool {
    let has_heard = |turn: &Turn| {
        Some(turn.position) > session.inherited_until && turn.status == TurnStatus::Completed
    };
    abilities_of(session).can_forget
        && (session.inherited_until.is_none() || kept.iter().any(has_heard))
}

/// Has the agent begin a new conversation, and be told of the history with its next message.
pub(super) fn start_afresh(tip: &mut Tip) {
    wipe_memory(tip);
    tip.session.inherited_until = Some(tip.head);
    tip.session.unfinished = None;
}

fn went_back(tip: &mut Tip, before_run: String, kept: &[Turn]) {
    tip.go_back(before_run);
    tip.session.note_last_turn(kept.last());
}
