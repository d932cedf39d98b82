//! One session's log. Everything that clients can see goes through here, and is committed first.

use std::sync::Arc;

use crossdex_session::{
    Activity, Answer, Body, Change, Event, EventStream, Fold, Outcome, Pending, Read, Result, Session, SessionId,
    Settings, Snapshot, Source, Start, Time,
};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::{Mutex, Notify, watch};

use crate::cursor;
use crate::store::{Batch, Store, Stored};

/// An event that has no place in the log yet.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub run_id: Option<String>,
    pub body: Body,
    pub source: Source,
}

impl Draft {
    pub fn new(run_id: Option<&str>, body: Body) -> Self {
        Self { run_id: run_id.map(str::to_owned), body, source: Source::default() }
    }
}

/// The log's end, and what is about to be added to it.
pub(crate) struct Tip {
    pub session: Session,
    pub fold: Fold,
    agent_state: Value,
    agent_state_changed: bool,
    head: u64,
    open_from: Option<u64>,
    added: Vec<(Event, Vec<Change>)>,
}

impl Tip {
    pub fn agent_state(&self) -> &Value {
        &self.agent_state
    }

    pub fn set_agent_state(&mut self, state: Value) {
        (self.agent_state, self.agent_state_changed) = (state, true);
    }

    pub fn push(&mut self, mut draft: Draft) {
        match &mut draft.body {
            // Several parties may close an approval or a run. The first one counts.
            Body::ApprovalResolved { hitl_id, .. }
                if !self.fold.approvals.iter().any(|pending| pending.hitl_id == *hitl_id) =>
            {
                return;
            }
            body if body.ends_run() && draft.run_id.as_deref() != self.fold.run_id() => return,
            Body::RunCompleted { total_tokens_in, total_tokens_out, .. } => {
                (*total_tokens_in, *total_tokens_out) =
                    (self.fold.run_tokens.input_tokens, self.fold.run_tokens.output_tokens);
            }
            Body::UsageRecorded { model_id, .. } => *model_id = self.session.settings.model.clone().unwrap_or_default(),
            Body::RunStarted { .. } => self.interrupt_run(),
            _ => {}
        }
        if draft.body.ends_run() {
            self.withdraw_approvals(|run| run == draft.run_id.as_deref());
        }
        self.head += 1;
        // Event ids must rise even if the clock does not.
        let (session_id, timestamp) = (self.session.session_id, Time::now().max(self.session.last_event_at));
        let Draft { run_id, body, source } = draft;
        let event = Event {
            event_id: cursor::event_id(session_id, timestamp, self.head),
            session_id,
            run_id,
            seq: self.head,
            timestamp,
            body,
            source,
        };
        let changes = self.fold.apply(&event);
        self.session.apply(&event, &self.fold);
        self.open_from = self.open_from.or(Some(self.head)).filter(|_| self.fold.activity() != Activity::Idle);
        self.added.push((event, changes));
    }

    pub fn resolve(&mut self, pending: &Pending, answer: &Answer) {
        let (hitl_id, outcome, reason) = (pending.hitl_id.clone(), answer.outcome, answer.reason.clone());
        self.push(Draft::new(pending.run_id.as_deref(), Body::ApprovalResolved { hitl_id, outcome, reason }));
    }

    pub fn change_settings(&mut self, settings: Settings) {
        if self.session.settings != settings {
            self.push(Draft::new(None, Body::Updated { title: None, settings: Some(settings) }));
        }
    }

    pub fn withdraw_approvals(&mut self, of_run: impl Fn(Option<&str>) -> bool) {
        let answer =
            Answer { outcome: Outcome::Defer, reason: Some("interrupted".to_owned()), frame: None, content: None };
        for pending in self.fold.approvals.clone().into_iter().filter(|pending| of_run(pending.run_id.as_deref())) {
            self.resolve(&pending, &answer);
        }
    }

    /// For a session whose agent is gone.
    pub fn interrupt_all(&mut self) {
        self.withdraw_approvals(|_| true);
        self.interrupt_run();
    }

    fn interrupt_run(&mut self) {
        if let Some(run) = self.fold.run_id() {
            self.push(Draft::new(Some(run), Body::run_completed(true)));
        }
    }
}

pub(crate) struct Log {
    pub id: SessionId,
    pub store: Arc<Store>,
    /// `None` until it is needed, and after a failed commit: it is then folded again from the store.
    tip: Mutex<Option<Tip>>,
    /// Changes with every commit. True once no more events will come.
    closed: watch::Sender<bool>,
    pub start_called_off: Notify,
}

impl Log {
    pub fn new(id: SessionId, store: Arc<Store>) -> Arc<Self> {
        Arc::new(Self {
            id,
            store,
            tip: Mutex::default(),
            closed: watch::Sender::new(false),
            start_called_off: Notify::new(),
        })
    }

    pub async fn look<T>(&self, look: impl FnOnce(&Tip) -> T) -> Result<T> {
        Ok(look(self.loaded(&mut *self.tip.lock().await).await?))
    }

    /// Commits all that `change` does, or nothing. The future must be run to its end.
    pub async fn write<T>(&self, change: impl FnOnce(&mut Tip) -> Result<T>) -> Result<T> {
        let mut slot = self.tip.lock().await;
        let tip = self.loaded(&mut slot).await?;
        let outcome = match change(tip) {
            Ok(value) => {
                let agent_state = std::mem::take(&mut tip.agent_state_changed).then(|| tip.agent_state.clone());
                let batch = Batch {
                    session: tip.session.clone(),
                    agent_state,
                    head: tip.head,
                    open_from: tip.open_from,
                    events: std::mem::take(&mut tip.added),
                };
                self.store.commit(batch).await.map(|()| value)
            }
            Err(refusal) => Err(refusal),
        };
        match outcome {
            Ok(_) => self.closed.send_modify(|_| {}),
            Err(_) => *slot = None,
        }
        outcome
    }

    pub async fn append(&self, run_id: Option<&str>, body: Body) -> Result<()> {
        self.update(|tip| tip.push(Draft::new(run_id, body))).await
    }

    pub async fn update(&self, change: impl FnOnce(&mut Tip)) -> Result<()> {
        self.write(|tip| {
            change(tip);
            Ok(())
        })
        .await
    }

    async fn loaded<'t>(&self, slot: &'t mut Option<Tip>) -> Result<&'t mut Tip> {
        let tip = match slot.take() {
            Some(tip) => tip,
            None => {
                let Stored { session, agent_state, head, open_from } = self.store.load(self.id).await?;
                let (mut fold, mut seq) = (Fold::default(), open_from.map_or(head, |first| first - 1));
                while seq < head {
                    let events = self.store.events_after(self.id, seq, true).await?;
                    events.iter().for_each(|event| drop(fold.apply(event)));
                    seq = events.last().map_or(head, |last| last.seq);
                }
                Tip { session, fold, agent_state, agent_state_changed: false, head, open_from, added: Vec::new() }
            }
        };
        Ok(slot.insert(tip))
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut slot = self.tip.lock().await;
        let tip = self.loaded(&mut slot).await?;
        let cursor = cursor::event_id(self.id, tip.session.last_event_at, tip.head);
        Ok(Snapshot {
            session: tip.session.clone(),
            turns: self.store.turns(self.id).await?,
            open: tip.fold.clone(),
            cursor,
        })
    }

    pub async fn head(&self) -> Result<u64> {
        self.look(|tip| tip.head).await
    }

    /// Replay and live are one read of the store, so nothing falls between them and a slow reader slows nobody.
    /// A followed stream has one empty batch, where it first reaches the end of the log.
    pub async fn events(self: Arc<Self>, read: Read) -> Result<EventStream> {
        let seq = self
            .look(|tip| match &read.start {
                Start::Beginning => 0,
                Start::After(cursor) => cursor::seq_of(self.id, cursor).filter(|seq| *seq <= tip.head).unwrap_or(0),
                Start::OpenRun => tip.open_from.map_or(tip.head, |first| first - 1),
            })
            .await?;
        let state = (self.closed.subscribe(), self, seq, false);
        let batches = stream::try_unfold(state, move |(mut commits, log, seq, is_live)| async move {
            loop {
                let is_closed = *commits.borrow_and_update();
                let events = log.store.events_after(log.id, seq, read.with_frames).await?;
                match events.last().map(|last| last.seq) {
                    Some(last) => return Ok(Some((events, (commits, log, last, is_live)))),
                    None if is_closed || !read.follow => return Ok(None),
                    None if !is_live => return Ok(Some((events, (commits, log, seq, true)))),
                    None => drop(commits.changed().await),
                }
            }
        });
        Ok(batches.boxed())
    }

    /// Ends every stream once it has caught up.
    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    pub async fn wait_until_idle(&self) {
        let mut commits = self.closed.subscribe();
        while self.look(|tip| tip.fold.activity() == Activity::Running).await.unwrap_or(false) {
            drop(commits.changed().await);
        }
    }
}
