//! A session's work on its files: showing it, summing it up, taking it back and pushing it.

use std::sync::Arc;

use crossdex_session::{
    Activity, Changes, Diff, DiffScope, Excerpt, Push, Pushed, Result, SessionRecord, Tip, Turn,
    Undo, Undone,
};
use crossdex_work::Work;

use super::Lifecycle;
use crate::sessions::supervisor::Supervisor;

impl Lifecycle {
    /// Shows what the session has changed, or what one of its turns has.
    pub(crate) async fn diff(&self, supervisor: &Supervisor, scope: DiffScope) -> Result<Diff> {
        let session = supervisor.session().await?;
        let run = match &scope.turn {
            Some(turn) => Some(
                Turn::named(&self.turns_of(&session).await?, turn)?
                    .id
                    .clone(),
            ),
            None => None,
        };
        let is_in_a_turn = session.activity != Activity::Idle;
        self.node
            .on_work(&session, move |work| {
                work.diff_in(&scope, run.as_deref(), is_in_a_turn)
            })
            .await
    }

    /// All of a session's turns, without their items.
    async fn turns_of(&self, session: &SessionRecord) -> Result<Vec<Turn>> {
        let logs = &self.node.store.logs;
        Ok(logs
            .excerpt(session.session_id, Excerpt::turns_alone())
            .await?
            .turns)
    }

    /// What a job has done so far, and that in figures.
    pub(crate) async fn work_so_far(&self, session: &SessionRecord) -> Result<(Diff, Changes)> {
        let first = match session.worktree {
            Some(_) => None,
            None => self.turns_of(session).await?.into_iter().next(),
        };
        let sum_up =
            move |work: &Work| work.work_so_far(first.as_ref().map(|turn| turn.id.as_str()));
        self.node.on_work(session, sum_up).await
    }

    /// Brings what the record says of a worktree's files up to date, unless something is under way there.
    pub(crate) async fn look_if_at_rest(&self, supervisor: &Supervisor) -> Result<SessionRecord> {
        match supervisor.deed.try_lock() {
            Ok(_deed) => self.look_again(supervisor).await,
            Err(_) => supervisor.session().await,
        }
    }

    /// The same, for the holder of the deed's lock.
    pub(super) async fn look_again(&self, supervisor: &Supervisor) -> Result<SessionRecord> {
        let session = supervisor.session().await?;
        if !session.is_worth_a_look() {
            return Ok(session);
        }
        let Ok((_, changes)) = self.work_so_far(&session).await else {
            return Ok(session);
        };
        let mut now = session.clone();
        now.note_changes(changes.clone());
        if now.job == session.job
            && now.check == session.check
            && now.is_merged == session.is_merged
        {
            return Ok(session);
        }
        let note = |tip: &mut Tip| {
            if tip.session.is_worth_a_look() && tip.session.last_run_at == session.last_run_at {
                tip.session.note_changes(changes);
            }
            Ok(tip.session.clone())
        };
        // On a full disk its user is still told the truth.
        Ok(supervisor.log.write(note).await.unwrap_or(now))
    }

    /// Takes back turns, or an undo. A verdict that comes back with its files holds only if they are the same.
    pub(crate) async fn undo(&self, supervisor: &Arc<Supervisor>, asked: Undo) -> Result<Undone> {
        let is_a_redo = asked.redo;
        let undone = supervisor.undo(asked).await?;
        if is_a_redo {
            self.look_if_at_rest(supervisor).await?;
        }
        Ok(undone)
    }

    /// Pushes the session's worktree, and opens a pull request if that was asked for.
    pub(crate) async fn push(&self, supervisor: &Supervisor, asked: Push) -> Result<Pushed> {
        let _still = supervisor.hold_still().await;
        supervisor.at_rest("pushing").await?;
        let session = self.look_if_at_rest(supervisor).await?;
        let task = match self.turns_of(&session).await?.first() {
            Some(first) => {
                supervisor
                    .log
                    .checkpoints
                    .prompt_of(&session, first)
                    .await?
            }
            None => String::new(),
        };
        let is_trusted = (self.is_trusted)(session.project());
        self.node
            .on_work(&session, move |work| work.push(&asked, &task, is_trusted))
            .await
    }
}
