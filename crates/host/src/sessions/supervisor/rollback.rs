//! Checkpoints as clients use them: listing, making and deleting them, and going back to one.
//!
//! A rollback is an undo that may bring turns back too, so `undo` finishes one that was cut short.

use std::collections::HashSet;
use std::sync::Arc;

use crossdex_session::{
    Checkpoint, CheckpointDeleted, CheckpointKind, CheckpointPage, CheckpointStatus, Error,
    Excerpt, NewCheckpoint, PageWish, Result, SessionRecord, Time, Tip, Turn, Undoing, cursor,
};
use crossdex_work::Work;

use super::undo::TakenBack;
use super::{Supervisor, stop};
use crate::sessions::marks::{Mark, Marks, checkpoint_id};

const LONGEST_LABEL: usize = 200;
const EVENTS_AT_ONCE: u64 = 256;
const BEFORE_A_ROLLBACK: &str = "before a rollback";

/// A checkpoint, before its files were looked for.
struct Listed {
    mark: Mark,
    /// For that of a turn: the place in the log before which it ended.
    ended_before: Option<u64>,
}

/// How the conversation at a checkpoint differs from the history.
pub(crate) struct Point {
    pub step: String,
    /// The turns that both have.
    pub kept: Vec<Turn>,
    /// Those that only the history has.
    pub taken: Vec<Turn>,
    /// Those that an undo or a rollback has taken out since.
    pub brought: Vec<Turn>,
}

impl Supervisor {
    /// All checkpoints, the oldest first.
    async fn listed(&self, session: &SessionRecord) -> Result<Vec<Listed>> {
        let marks = Marks::read(&self.log.node, session).await?;
        let history = self
            .log
            .node
            .store
            .logs
            .excerpt(self.log.id, Excerpt::turns_alone())
            .await?;
        let undone = self
            .undos(session)
            .await?
            .into_iter()
            .rev()
            .flat_map(|undo| undo.turns);
        let mut turns: Vec<_> = history.turns.into_iter().chain(undone).collect();
        let mut seen: HashSet<_> = marks.deleted.into_iter().collect();
        let mut starts: Vec<_> = turns.iter().map(|turn| turn.position).collect();
        starts.push(history.stored.head + 1);
        starts.sort_unstable();
        turns.retain(|turn| turn.ended_at.is_some() && seen.insert(turn.id.clone()));
        let of_a_turn = |turn: Turn| Listed {
            ended_before: starts
                .get(starts.partition_point(|start| *start <= turn.position))
                .copied(),
            mark: Mark {
                step: turn.id.clone(),
                kind: CheckpointKind::Implicit,
                label: String::new(),
                after: Some(turn.id),
                event_id: String::new(),
                created_at: turn.ended_at.unwrap_or_default(),
            },
        };
        let of_marks = marks.made.into_iter().map(|mark| Listed {
            mark,
            ended_before: None,
        });
        let mut listed: Vec<_> = turns.into_iter().map(of_a_turn).chain(of_marks).collect();
        listed.sort_by_key(|listed| listed.mark.created_at);
        Ok(listed)
    }

    async fn find(&self, session: &SessionRecord, id: &str) -> Result<Listed> {
        let mut all = self.listed(session).await?.into_iter();
        let missing = || Error::NotFound(format!("{} has no checkpoint {id:.80}", session.name));
        all.find(|listed| checkpoint_id(&listed.mark.step) == id)
            .ok_or_else(missing)
    }

    /// The id of the event that ended a run, before this place in the log.
    async fn end_of(&self, run: &str, mut before: u64) -> Result<String> {
        while before > 1 {
            let events = self
                .log
                .node
                .store
                .logs
                .events_before(self.log.id, before, EVENTS_AT_ONCE)
                .await?;
            let ending = events
                .into_iter()
                .rfind(|event| event.body.ends_run() && event.run_id.as_deref() == Some(run));
            if let Some(ending) = ending {
                return Ok(ending.event_id);
            }
            before = before.saturating_sub(EVENTS_AT_ONCE);
        }
        Ok(String::new())
    }

    async fn shown(&self, session: &SessionRecord, listed: Vec<Listed>) -> Result<Vec<Checkpoint>> {
        let steps: Vec<_> = listed
            .iter()
            .map(|listed| listed.mark.step.clone())
            .collect();
        let sizes = self
            .log
            .node
            .on_work(session, move |work| work.sizes_of(&steps))
            .await?;
        let mut shown = Vec::new();
        for (Listed { mark, ended_before }, size) in listed.into_iter().zip(sizes) {
            shown.push(Checkpoint {
                checkpoint_id: checkpoint_id(&mark.step),
                session_id: session.session_id,
                kind: mark.kind,
                status: size.map_or(CheckpointStatus::Failed, |_| CheckpointStatus::Ready),
                label: mark.label,
                event_id: match ended_before {
                    Some(before) => self.end_of(&mark.step, before).await?,
                    None => mark.event_id,
                },
                run_id: mark.after,
                size_bytes: size.unwrap_or(0),
                error_message: size
                    .is_none()
                    .then(|| "its files were not kept, or have made way for later ones".to_owned()),
                created_at: mark.created_at,
            });
        }
        Ok(shown)
    }

    /// A page of its checkpoints, the newest first.
    pub async fn checkpoints(&self, page: PageWish) -> Result<CheckpointPage> {
        let session = self.session().await?;
        let before = page.before()?;
        let numbered = (1..before).zip(self.listed(&session).await?);
        let mut listed: Vec<_> = numbered.collect();
        listed.reverse();
        let next_page_token = page.cut(&mut listed, |(number, _)| *number);
        let listed = listed.into_iter().map(|(_, listed)| listed).collect();
        Ok(CheckpointPage {
            checkpoints: self.shown(&session, listed).await?,
            next_page_token,
        })
    }

    /// One of them.
    pub async fn checkpoint(&self, id: &str) -> Result<Checkpoint> {
        let session = self.session().await?;
        let listed = self.find(&session, id).await?;
        let shown = self.shown(&session, vec![listed]).await?.pop();
        shown.ok_or_else(|| Error::NotFound(id.to_owned()))
    }

    /// Adds a mark for this moment, and has `keep` keep the files as its step. A mark that got none is taken off again.
    async fn with_a_mark<T: Send + 'static>(
        &self,
        session: &SessionRecord,
        asked: NewCheckpoint,
        keep: impl FnOnce(&Work, &str) -> Result<T> + Send + 'static,
    ) -> Result<(String, T)> {
        let node = &self.log.node;
        let last_turn = node
            .store
            .logs
            .excerpt(self.log.id, Excerpt::tip())
            .await?
            .turns
            .pop();
        let cursor = |tip: &Tip| {
            cursor::event_id(tip.session.session_id, tip.session.last_event_at, tip.head)
        };
        let step = uuid::Uuid::new_v4().to_string();
        let mut marks = Marks::read(node, session).await?;
        marks.made.push(Mark {
            step: step.clone(),
            kind: asked.kind,
            label: asked.label,
            after: last_turn.map(|turn| turn.id),
            event_id: self.log.look(cursor).await?,
            created_at: Time::now().max(session.last_event_at),
        });
        // The mark comes first, so that a kill leaves no kept files that nothing names.
        marks.write(node, session).await?;
        let own = step.clone();
        let kept = node.on_work(session, move |work| keep(work, &own)).await;
        let own = [step.clone()];
        let has_files = kept.is_ok()
            || node
                .on_work(session, move |work| work.sizes_of(&own))
                .await?
                != [None];
        let mut marks = Marks::read(node, session).await?;
        marks.made.retain(|mark| has_files || mark.step != step);
        let old = marks.drop_old();
        marks.write(node, session).await?;
        node.on_work(session, move |work| work.forget_steps(&old))
            .await?;
        kept.map(|value| (checkpoint_id(&step), value))
    }

    /// Makes a checkpoint between turns.
    pub async fn make_checkpoint(&self, asked: NewCheckpoint) -> Result<Checkpoint> {
        if asked.label.chars().count() > LONGEST_LABEL {
            return Err(Error::Invalid(format!(
                "a label has at most {LONGEST_LABEL} characters"
            )));
        }
        self.at_rest("a checkpoint").await?;
        let _held = self.lock().await;
        let session = self.at_rest("a checkpoint").await?;
        let (id, ()) = self.with_a_mark(&session, asked, Work::keep_step).await?;
        self.checkpoint(&id).await
    }

    /// Deletes one, if it is there.
    pub async fn delete_checkpoint(&self, id: String) -> Result<CheckpointDeleted> {
        let _held = self.lock().await;
        let session = self.session().await?;
        let node = &self.log.node;
        match self.find(&session, &id).await {
            Err(Error::NotFound(_)) => {}
            found => {
                let Listed { mark, ended_before } = found?;
                let mut marks = Marks::read(node, &session).await?;
                marks.made.retain(|other| other.step != mark.step);
                marks
                    .deleted
                    .extend(ended_before.map(|_| mark.step.clone()));
                marks.write(node, &session).await?;
                node.on_work(&session, |work| work.forget_steps(&[mark.step]))
                    .await?;
            }
        }
        Ok(CheckpointDeleted {
            checkpoint_id: id,
            deleted: true,
        })
    }

    /// Finds a checkpoint's conversation, among the history and what undos have taken out of it.
    pub async fn point_of(&self, session: &SessionRecord, id: &str) -> Result<Point> {
        let Mark {
            step,
            after: mut last,
            ..
        } = self.find(session, id).await?.mark;
        let mut kept = self.log.turns_before(None).await?;
        let mut undos = self.undos(session).await?;
        let mut brought = Vec::new();
        let place_of = |turns: &[Turn], run: &String| turns.iter().position(|turn| turn.id == *run);
        let shared = loop {
            let Some(run) = last else { break 0 };
            if let Some(place) = place_of(&kept, &run) {
                break place + 1;
            }
            let found = undos
                .iter()
                .enumerate()
                .rev()
                .find_map(|(which, undo)| Some((which, place_of(&undo.turns, &run)?)));
            let Some((which, place)) = found else {
                return Err(Error::Conflict(
                    "the conversation of that checkpoint has been forgotten since".to_owned(),
                ));
            };
            let mut undo = undos.remove(which);
            brought.splice(..0, undo.turns.drain(..=place));
            last = undo.after;
        };
        let taken = kept.split_off(shared);
        Ok(Point {
            step,
            kept,
            taken,
            brought,
        })
    }

    /// Gives the session a checkpoint's files and conversation, and gives what its user must be told.
    pub async fn roll_back_to(self: &Arc<Self>, id: &str) -> Result<Vec<String>> {
        self.at_rest("a rollback").await?;
        let mut held = self.lock().await;
        let session = self.at_rest("a rollback").await?;
        if let Some(other) = self.log.node.neighbour_of(&session).await? {
            return Err(Error::Conflict(format!(
                "nothing was rolled back: the session {} is working in the same folder",
                other.name
            )));
        }
        let mut point = self.point_of(&session, id).await?;
        let taken = TakenBack {
            step: uuid::Uuid::new_v4().to_string(),
            after: point.kept.pop().map(|turn| turn.id),
            turns: point.taken,
            brought: point.brought,
            restores: Some(point.step),
            judgement: Some(session.judgement()),
        };
        self.keep_undo(&session, taken.clone()).await?;
        // Its commands end with it, and so write no more.
        stop(&mut held).await;
        let undoing = Undoing {
            step: taken.step.clone(),
            redoes: None,
        };
        self.log
            .update(|tip| tip.session.undoing = Some(undoing))
            .await?;
        let warnings = self.restore_files(&session, &taken).await;
        let warnings = self.unless_refused(warnings).await?;
        self.change_conversation(&mut held, taken, false).await?;
        Ok(warnings)
    }

    /// Does a rollback's work on the files. Those that it replaces are kept as a checkpoint first.
    pub(super) async fn restore_files(
        &self,
        session: &SessionRecord,
        taken: &TakenBack,
    ) -> Result<Vec<String>> {
        let wanted = taken.restores.clone().unwrap_or_default();
        let id = taken.step.clone();
        let before = NewCheckpoint {
            label: BEFORE_A_ROLLBACK.to_owned(),
            kind: CheckpointKind::Implicit,
        };
        let restore = move |work: &Work, before: &str| work.roll_back(&wanted, before, &id);
        Ok(self.with_a_mark(session, before, restore).await?.1)
    }
}
