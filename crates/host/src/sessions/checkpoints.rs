//! Takes a checkpoint as each turn begins and ends, before any client hears of either.
//!
//! One that fails does not fail the turn. The user is told, in the turn or in the session's record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use crossdex_session::{Body, Draft, Result, SessionRecord, Time, Tip, Turn, TurnMark};
use crossdex_work::TurnEnd;

use super::node::Node;

/// For how long after its last event a turn may have written, when its host died.
const TIME_TO_DIE: Duration = Duration::from_secs(2);

/// One session's checkpoints.
pub(crate) struct Checkpoints {
    node: Arc<Node>,
    /// The files have been noted for a run that the agent is about to begin.
    has_begun_ahead: AtomicBool,
}

impl Checkpoints {
    /// Those of a session on this node.
    pub fn new(node: Arc<Node>) -> Self {
        Self {
            node,
            has_begun_ahead: AtomicBool::new(false),
        }
    }

    /// Does what the turns in the next commit need. `last_heard` is given if the log's last holder has died.
    pub async fn keep_up(&self, tip: &mut Tip, last_heard: Option<Time>) {
        let marks = tip.turn_marks();
        if marks.is_empty() || !self.sees_files(&tip.session, last_heard.is_some()).await {
            return;
        }
        let is_in_git = self.node.work_of(&tip.session).is_in_git();
        for mark in marks {
            match mark {
                TurnMark::Began(_) if !is_in_git => {}
                TurnMark::Began(_) if self.has_begun_ahead.swap(false, Ordering::Relaxed) => {}
                TurnMark::Began(run) => {
                    for text in self.begin(&tip.session, Some(run.clone())).await {
                        if tip.fold.run_id() == Some(&run) {
                            let text = format!("crossdex: {text}.");
                            tip.push(Draft::new(Some(&run), Body::Notice { text }));
                        }
                    }
                }
                TurnMark::Ended(turn) => {
                    tip.session.checkpoint_warnings =
                        self.end(&tip.session, &turn, last_heard).await;
                }
            }
        }
    }

    /// A node that takes over from a dead one may have another folder at the same path.
    async fn sees_files(&self, session: &SessionRecord, has_taken_over: bool) -> bool {
        let store = &self.node.store;
        if has_taken_over && store.is_shared() {
            let stored = store.logs.load(session.session_id).await;
            if !stored.is_ok_and(|stored| stored.home == self.node.member.home) {
                return false;
            }
        }
        true
    }

    /// Notes the files for a run that the agent will begin by itself, and that may write at once.
    pub async fn begin_ahead(&self, session: &SessionRecord) {
        if self.node.work_of(session).is_in_git() {
            let has_nothing_to_say = self.begin(session, None).await.is_empty();
            self.has_begun_ahead
                .store(has_nothing_to_say, Ordering::Relaxed);
        }
    }

    /// Takes note that no such run will come.
    pub fn call_off(&self) {
        self.has_begun_ahead.store(false, Ordering::Relaxed);
    }

    async fn begin(&self, session: &SessionRecord, run: Option<String>) -> Vec<String> {
        let begun = self
            .node
            .on_work(session, move |work| work.begin_turn(run.as_deref()));
        begun.await.unwrap_or_else(|error| {
            vec![format!(
                "this turn will have no checkpoint to undo it by: {error}"
            )]
        })
    }

    /// Makes a turn's checkpoint, or makes it anew, and gives its warnings.
    pub async fn end(
        &self,
        session: &SessionRecord,
        turn: &Turn,
        last_heard: Option<Time>,
    ) -> Vec<String> {
        if !self.node.work_of(session).is_in_git() {
            let run = turn.id.clone();
            // Many a folder is too large to copy. The list of checkpoints says so, and nothing else depends on it.
            let _ = self
                .node
                .on_work(session, move |work| work.copy_turn(&run))
                .await;
            return Vec::new();
        }
        let end = TurnEnd {
            run: turn.id.clone(),
            asked: self.prompt_of(session, turn).await.unwrap_or_default(),
            last_heard: last_heard
                .map(|time| SystemTime::UNIX_EPOCH + Duration::from_millis(time.0) + TIME_TO_DIE),
        };
        let ended = self.node.on_work(session, move |work| work.end_turn(&end));
        ended
            .await
            .unwrap_or_else(|error| vec![format!("the last turn has no checkpoint: {error}")])
    }

    /// The message that began a turn.
    pub async fn prompt_of(&self, session: &SessionRecord, turn: &Turn) -> Result<String> {
        let logs = &self.node.store.logs;
        let mut events = logs
            .events_before(session.session_id, turn.position + 1, 1)
            .await?;
        Ok(match events.pop().map(|event| event.body) {
            Some(Body::RunStarted { prompt, .. }) => prompt,
            _ => String::new(),
        })
    }
}
