//! Undo and redo, which change the files first and then the conversation.
//!
//! The record's `undoing` covers the time between the two. The files' checkpoint says whether the
//! first has happened, and so whether the next command must do the second.

use std::sync::Arc;

use crossdex_session::{
    Body, Content, Draft, Error, Judgement, Result, SessionRecord, Tip, Turn, Undo, Undoing, Undone,
};
use crossdex_work::Work;
use serde::{Deserialize, Serialize};

use super::history::start_afresh;
use super::inheriting::events_of;
use super::{AgentLock, Supervisor, busy, stop};

/// The file among the session's records that has its last undos.
const UNDOS: &str = "undos.json";
const MOST_UNDOS_KEPT: usize = 20;
const LONGEST_PREVIEW: usize = 72;

/// What one undo took out of the conversation, kept so that it can be brought back.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TakenBack {
    /// The id of the undo's checkpoint.
    pub step: String,
    /// The last run that stayed.
    pub after: Option<String>,
    pub turns: Vec<Turn>,
    /// For a rollback: the step whose files it restores, and the turns that it brings back in place of those.
    #[serde(default)]
    pub restores: Option<String>,
    #[serde(default)]
    pub brought: Vec<Turn>,
    /// The verdicts on the files that it replaced.
    #[serde(default)]
    pub judgement: Option<Judgement>,
}

impl Supervisor {
    /// Takes back the last turns, or the last undo.
    pub async fn undo(self: &Arc<Self>, asked: Undo) -> Result<Undone> {
        let mut held = self.lock().await;
        let session = self.at_rest("an undo").await?;
        if !session.running_commands.is_empty() {
            return Err(busy(&session, "has a command that runs on", "an undo"));
        }
        let step = uuid::Uuid::new_v4().to_string();
        let history = self.log.turns_before(None).await?;
        let (taken, steps) = if asked.redo {
            let taken = self.last_undo(&session, &asked, &history).await?;
            (taken.clone(), vec![taken.step])
        } else {
            let taken = self.note_undo(&session, &asked, history, &step).await?;
            let runs = taken.turns.iter().map(|turn| &turn.id);
            let runs = runs.chain(&session.forgotten_runs).cloned().collect();
            (taken, runs)
        };
        let undoing = Undoing {
            step: step.clone(),
            redoes: asked.redo.then(|| taken.step.clone()),
        };
        self.log
            .update(|tip| tip.session.undoing = Some(undoing))
            .await?;

        let on_the_files = self.log.node.on_work(&session, move |work| {
            if work.is_in_git() {
                return work.take_back(&steps, &step);
            }
            let folder = work.session.workspace.display();
            Ok(Undone {
                warnings: vec![format!(
                    "{folder} is in no git checkout, so its files stay as they are"
                )],
                ..Undone::default()
            })
        });
        let mut undone = self.unless_refused(on_the_files.await).await?;
        undone.turns = taken.turns.iter().map(preview).collect();
        self.change_conversation(&mut held, taken, asked.redo)
            .await?;
        Ok(undone)
    }

    /// Drops the undo under way if its work on the files was refused. After another failure that may be half done.
    pub(super) async fn unless_refused<T>(&self, on_the_files: Result<T>) -> Result<T> {
        if on_the_files
            .as_ref()
            .is_err_and(|error| !matches!(error, Error::Unavailable(_)))
        {
            self.log.update(|tip| tip.session.undoing = None).await?;
        }
        on_the_files
    }

    pub(super) async fn undos(&self, session: &SessionRecord) -> Result<Vec<TakenBack>> {
        let read = |work: &Work| Ok(work.read_json(UNDOS).unwrap_or_default());
        self.log.node.on_work(session, read).await
    }

    pub(super) async fn keep_undo(&self, session: &SessionRecord, taken: TakenBack) -> Result<()> {
        let mut undos = self.undos(session).await?;
        undos.push(taken);
        undos.drain(..undos.len().saturating_sub(MOST_UNDOS_KEPT));
        self.log
            .node
            .on_work(session, move |work| work.write_json(UNDOS, &undos))
            .await
    }

    /// Picks the turns to take back, and keeps them for a redo.
    async fn note_undo(
        &self,
        session: &SessionRecord,
        asked: &Undo,
        mut history: Vec<Turn>,
        step: &str,
    ) -> Result<TakenBack> {
        // After going back in the TUI, the files are behind the conversation, and only catch up.
        let only_catches_up = asked.turns.is_none() && !session.forgotten_runs.is_empty();
        let count = asked.turns.unwrap_or(1);
        let name = &session.name;
        let kept = match history.len().checked_sub(count) {
            _ if only_catches_up => history.len(),
            _ if history.is_empty() => {
                return Err(Error::Conflict(format!("{name} has no turn to undo")));
            }
            Some(kept) if count > 0 => kept,
            _ => {
                return Err(Error::Invalid(format!(
                    "give a number of turns from 1 to {}, which {name} has had",
                    history.len()
                )));
            }
        };
        let taken = TakenBack {
            step: step.to_owned(),
            turns: history.split_off(kept),
            after: history.pop().map(|turn| turn.id),
            restores: None,
            brought: Vec::new(),
            judgement: Some(session.judgement()),
        };
        self.keep_undo(session, taken.clone()).await?;
        Ok(taken)
    }

    /// The last undo that left the conversation as it is now.
    async fn last_undo(
        &self,
        session: &SessionRecord,
        asked: &Undo,
        history: &[Turn],
    ) -> Result<TakenBack> {
        if asked.turns.is_some() {
            return Err(Error::Invalid(
                "a redo brings back all of the last undo, so it takes no number of turns"
                    .to_owned(),
            ));
        }
        let last = history.last().map(|turn| &turn.id);
        for taken in self.undos(session).await?.into_iter().rev() {
            if taken.after.as_ref() == last
                && taken.brought.is_empty()
                && self.has_happened(session, &taken.step).await?
            {
                return Ok(taken);
            }
        }
        Err(Error::Conflict(format!(
            "{} has had no undo since its last turn",
            session.name
        )))
    }

    async fn has_happened(&self, session: &SessionRecord, step: &str) -> Result<bool> {
        let step = step.to_owned();
        let ask = move |work: &Work| Ok(!work.is_in_git() || work.has_step(&step)?);
        self.log.node.on_work(session, ask).await
    }

    /// Brings the conversation to where the files are. It does no harm to do that twice.
    pub(super) async fn change_conversation(
        self: &Arc<Self>,
        held: &mut AgentLock,
        taken: TakenBack,
        is_a_redo: bool,
    ) -> Result<()> {
        let history = self.log.turns_before(None).await?;
        let first = taken
            .turns
            .first()
            .map(|turn| turn.id.clone())
            .unwrap_or_default();
        let has_them = history.iter().any(|turn| turn.id == first);
        // The files have changed, so an agent that cannot start or forget must not stop this.
        if !is_a_redo && has_them && self.go_back(held, first.clone()).await.is_err() {
            self.go_back_afresh(held, first).await?;
        }
        let has_only_files = taken.restores.is_some() && taken.turns.is_empty();
        let mut brought = if is_a_redo {
            taken.turns
        } else {
            taken.brought
        };
        brought.retain(|turn| history.iter().all(|known| known.id != turn.id));
        if !brought.is_empty() {
            stop(held).await;
        }
        let finish = |tip: &mut Tip| {
            let undos = match is_a_redo {
                true => tip.session.undos.saturating_sub(1),
                false if brought.is_empty() => tip.session.undos + 1,
                false => 0,
            };
            if has_only_files {
                tip.push(Draft::new(None, Body::files_rolled_back()));
            }
            if !brought.is_empty() {
                tip.replay(brought.into_iter().flat_map(events_of));
                start_afresh(tip);
            }
            tip.session.note_other_files();
            if let Some(judgement) = taken.judgement.filter(|_| is_a_redo) {
                tip.session.restore(judgement);
            }
            tip.session.undos = undos;
            tip.session.undoing = None;
        };
        self.log.update(finish).await
    }

    /// Finishes an undo that was cut short after it had changed the files, and says so. Any other is dropped.
    pub async fn finish_undoing(self: &Arc<Self>) -> Result<Option<String>> {
        if self.log.look(|tip| tip.session.undoing.is_none()).await? {
            return Ok(None);
        }
        let mut held = self.lock().await;
        let session = self.session().await?;
        let Some(Undoing { step, redoes }) = &session.undoing else {
            return Ok(None);
        };
        let mut undos = self.undos(&session).await?.into_iter();
        let taken = undos.find(|taken| taken.step == *redoes.as_ref().unwrap_or(step));
        if let Some(taken) = taken.as_ref().filter(|_| redoes.is_none())
            && taken
                .restores
                .as_ref()
                .is_some_and(|step| self.log.node.work_of(&session).is_a_copy(step))
        {
            // A copy is put back file by file, so the rest of them are now.
            let restored = self.restore_files(&session, taken).await;
            self.unless_refused(restored).await?;
            self.change_conversation(&mut held, taken.clone(), false)
                .await?;
            return Ok(Some(
                "a rollback was cut short, and is finished now".to_owned(),
            ));
        }
        match taken {
            Some(taken) if self.has_happened(&session, step).await? => {
                self.change_conversation(&mut held, taken, redoes.is_some())
                    .await?;
                let deed = if redoes.is_some() {
                    "a redo"
                } else {
                    "an undo"
                };
                Ok(Some(format!("{deed} was cut short, and is finished now")))
            }
            _ => self
                .log
                .update(|tip| tip.session.undoing = None)
                .await
                .map(|()| None),
        }
    }
}

fn preview(turn: &Turn) -> String {
    let asked = turn
        .items
        .iter()
        .find(|item| matches!(item.content, Content::User { .. }));
    let line = asked.and_then(|item| item.content.text().trim().lines().next());
    let line = line.unwrap_or_default();
    if line.chars().count() > LONGEST_PREVIEW {
        format!("{line:.LONGEST_PREVIEW$}…")
    } else {
        line.to_owned()
    }
}
