//! The end of a session's log, and the rules for what may be added to it.

use serde_json::Value;

use crate::{
    Activity, Answer, Approval, Body, Change, Event, Fold, Goal, Item, Outcome, Pending,
    SessionRecord, Settings, Snapshot, Source, State, Time, Tool, Turn, Unfinished, cursor,
    visible,
};

/// An event that has no place in the log yet.
#[derive(Clone, Debug)]
pub struct Draft {
    pub run_id: Option<String>,
    pub body: Body,
    pub source: Source,
}

impl Draft {
    /// An event that came from no frame.
    pub fn new(run_id: Option<&str>, body: Body) -> Self {
        Self {
            run_id: run_id.map(str::to_owned),
            body,
            source: Source::default(),
        }
    }
}

/// All that one commit changes in a session.
pub struct Batch {
    pub session: SessionRecord,
    /// `None` if the adapter's notes have not changed.
    pub agent_state: Option<Value>,
    /// The number of the last event.
    pub head: u64,
    /// The number of the first event that something still open depends on.
    pub open_from: Option<u64>,
    pub events: Vec<(Event, Vec<Change>)>,
    /// Its events only repeat what has happened before, or elsewhere.
    pub is_a_replay: bool,
}

/// The start or the end of a turn.
pub enum TurnMark {
    /// With its run.
    Began(String),
    Ended(Turn),
}

/// The log's end, and what is about to be added to it.
pub struct Tip {
    pub session: SessionRecord,
    pub fold: Fold,
    agent_state: Value,
    agent_state_changed: bool,
    pub head: u64,
    open_from: Option<u64>,
    added: Vec<(Event, Vec<Change>)>,
    is_a_replay: bool,
}

impl Tip {
    /// `fold` has taken in the events from `open_from` to `head`.
    pub fn new(
        session: SessionRecord,
        fold: Fold,
        agent_state: Value,
        head: u64,
        open_from: Option<u64>,
    ) -> Self {
        Self {
            session,
            fold,
            agent_state,
            agent_state_changed: false,
            head,
            open_from,
            added: Vec::new(),
            is_a_replay: false,
        }
    }

    /// All that has changed since the last batch.
    pub fn take_batch(&mut self) -> Batch {
        Batch {
            session: self.session.clone(),
            agent_state: std::mem::take(&mut self.agent_state_changed)
                .then(|| self.agent_state.clone()),
            head: self.head,
            // Past the end: there is nothing to fold again, but whoever comes after a kill has
            // something to close.
            open_from: self
                .open_from
                .or(self.has_loose_ends().then_some(self.head + 1)),
            events: std::mem::take(&mut self.added),
            is_a_replay: std::mem::take(&mut self.is_a_replay),
        }
    }

    /// Adds events that only repeat what has happened before, or elsewhere.
    pub fn replay(&mut self, drafts: impl IntoIterator<Item = Draft>) {
        self.is_a_replay = true;
        for draft in drafts {
            self.push(draft);
        }
    }

    /// The turns that the next commit begins and ends, in order.
    pub fn turn_marks(&self) -> Vec<TurnMark> {
        let mut marks = Vec::new();
        if self.is_a_replay {
            return marks;
        }
        for (event, changes) in &self.added {
            for change in changes {
                if let Change::RunEnded(turn) = change {
                    marks.push(TurnMark::Ended(turn.clone()));
                }
            }
            if let (Body::RunStarted { .. }, Some(run)) = (&event.body, &event.run_id) {
                marks.push(TurnMark::Began(run.clone()));
            }
        }
        marks
    }

    /// Whether the death of its host would leave something to close.
    pub fn has_loose_ends(&self) -> bool {
        self.fold.activity() != Activity::Idle
            || !self.session.running_commands.is_empty()
            || matches!(self.session.unfinished, Some(Unfinished::GoingBack(_)))
    }

    /// The session as it stands here, with these turns.
    pub fn snapshot(&self, turns: Vec<Turn>, turn_count: u64) -> Snapshot {
        let cursor = cursor::event_id(
            self.session.session_id,
            self.session.last_event_at,
            self.head,
        );
        Snapshot {
            session: self.session.clone().into(),
            turns,
            turn_count,
            open: self.fold.clone(),
            cursor,
        }
    }

    /// The adapter's own notes.
    pub fn agent_state(&self) -> &Value {
        &self.agent_state
    }

    /// Replaces those notes at the next commit.
    pub fn set_agent_state(&mut self, state: Value) {
        self.agent_state = state;
        self.agent_state_changed = true;
    }

    /// Adds an event to the next commit, and folds it.
    pub fn push(&mut self, mut draft: Draft) {
        match &mut draft.body {
            // Several parties may close an approval or a run. The first one counts.
            Body::ApprovalResolved { hitl_id, .. }
                if !self
                    .fold
                    .approvals
                    .iter()
                    .any(|pending| pending.hitl_id == *hitl_id) =>
            {
                return;
            }
            body if body.ends_run() && draft.run_id.as_deref() != self.fold.run_id() => return,
            Body::RunCompleted {
                total_tokens_in,
                total_tokens_out,
                ..
            } => {
                *total_tokens_in = self.fold.run_tokens.input_tokens;
                *total_tokens_out = self.fold.run_tokens.output_tokens;
            }
            Body::UsageRecorded { model_id, .. } => {
                *model_id = self.session.settings.model.clone().unwrap_or_default()
            }
            Body::RunStarted { .. } => self.interrupt_run(),
            Body::ApprovalRequested { payload, .. } => spell_out_hidden(payload),
            // An agent's title does not replace one that the session has.
            Body::Updated { title, .. }
                if draft.source.frame.is_some() && self.session.title.is_some() =>
            {
                *title = None
            }
            _ => {}
        }
        // However the agent reports the end of such a run, it ended at the limit.
        if draft.body.ends_run()
            && let Some(limit) = self.session.limit_reached.as_ref()
        {
            let message = limit.message.clone();
            draft = Draft::new(
                draft.run_id.as_deref(),
                Body::RunFailed {
                    code: crate::failure_code::LIMIT,
                    message,
                },
            );
        }
        if draft.body.ends_run() {
            self.withdraw_approvals(|run| run == draft.run_id.as_deref());
            let commands = self
                .fold
                .items
                .iter()
                .filter(|item| item.command().is_some());
            for tool_call_id in commands.map(|item| item.id.clone()).collect::<Vec<_>>() {
                self.push(Draft::new(
                    draft.run_id.as_deref(),
                    Body::ToolOutlives { tool_call_id },
                ));
            }
        }
        self.append(draft);
    }

    fn append(&mut self, draft: Draft) {
        self.head += 1;
        // Event ids must rise even if the clock does not.
        let session_id = self.session.session_id;
        let timestamp = Time::now().max(self.session.last_event_at);
        let Draft {
            run_id,
            body,
            source,
        } = draft;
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
        if !self.is_a_replay {
            self.session.move_job_by(&event);
        }
        self.session.apply(&event, &self.fold);
        // A clock that was once ahead must not keep the session recent for ever.
        self.session.last_run_at = self.session.last_run_at.map(|last| last.min(Time::now()));
        self.open_from = match self.fold.activity() {
            Activity::Idle => None,
            _ => self.open_from.or(Some(self.head)),
        };
        self.added.push((event, changes));
    }

    /// Logs a part of what a check or a reviewer has said.
    pub fn note_output(&mut self, text: String) {
        self.push(Draft::new(None, Body::output(text)));
    }

    /// Logs a job's state if it is not what it was. Turns and approvals have events of their own.
    pub fn note_state(&mut self, earlier: State) {
        let state = self.session.state();
        if self.session.job.is_some()
            && state != earlier
            && self.session.activity == Activity::Idle
            && state != State::Working
        {
            let needs_its_user =
                state == State::Waiting || !(state.goes_on() || state.is_a_success());
            let body = Body::new_state(state.name(), self.session.state_in_words(), needs_its_user);
            self.push(Draft::new(None, body));
        }
    }

    /// Logs the goal if it is not what it was.
    pub fn note_goal(&mut self, earlier: Option<&Goal>) {
        self.session.settle_goal();
        if self.session.goal.as_ref() != earlier {
            self.push(Draft::new(None, Body::new_goal(self.session.goal.as_ref())));
        }
    }

    /// Logs the answer to an approval.
    pub fn resolve(&mut self, pending: &Pending, answer: &Answer) {
        let hitl_id = pending.hitl_id.clone();
        let Answer {
            outcome,
            reason,
            by,
            ..
        } = answer.clone();
        self.push(Draft::new(
            pending.run_id.as_deref(),
            Body::ApprovalResolved {
                hitl_id,
                outcome,
                reason,
                by,
            },
        ));
    }

    /// Logs new settings, unless they are the same.
    pub fn change_settings(&mut self, settings: Settings) {
        if self.session.settings != settings {
            self.push(Draft::new(
                None,
                Body::Updated {
                    title: None,
                    settings: Some(settings),
                },
            ));
        }
    }

    /// Closes the open approvals of the runs that `of_run` picks.
    pub fn withdraw_approvals(&mut self, of_run: impl Fn(Option<&str>) -> bool) {
        let answer = Answer {
            reason: Some("interrupted".to_owned()),
            ..Outcome::Defer.into()
        };
        for pending in self
            .fold
            .approvals
            .clone()
            .into_iter()
            .filter(|pending| of_run(pending.run_id.as_deref()))
        {
            self.resolve(&pending, &answer);
        }
    }

    /// Closes all that is open in a session whose agent is gone.
    pub fn interrupt_all(&mut self) {
        self.withdraw_approvals(|_| true);
        self.close_commands(|_| true);
        self.interrupt_run();
        if let Some(Unfinished::GoingBack(before_run_id)) = self.session.unfinished.clone() {
            self.go_back(before_run_id);
            self.session.unfinished = Some(Unfinished::Forgetting);
        }
    }

    /// Logs that this run and all later ones are forgotten.
    pub fn go_back(&mut self, before_run_id: String) {
        self.push(Draft::new(None, Body::RolledBack { before_run_id }));
    }

    /// Closes the commands that are known to be over, and whose end the agent will never report.
    pub fn close_commands(&mut self, is_over: impl Fn(&Item) -> bool) {
        let ending = |(item, tool): (&Item, &Tool)| {
            let tool_call_id = item.id.clone();
            let name = tool.name.clone();
            let input = tool.input.clone();
            let body = Body::ToolCompleted {
                tool_call_id,
                name,
                input,
                ok: false,
                declined: false,
                duration_ms: 0,
                exit_code: None,
                summary: None,
            };
            Draft::new(Some(&item.run_id), body)
        };
        let endings: Vec<_> = self
            .fold
            .running_commands()
            .filter(|(item, _)| is_over(item))
            .map(ending)
            .collect();
        for draft in endings {
            self.push(draft);
        }
        self.session.running_commands.retain(|command| {
            self.fold
                .running_on
                .iter()
                .any(|item| item.position == command.position)
        });
    }

    fn interrupt_run(&mut self) {
        if let Some(run) = self.fold.run_id() {
            self.push(Draft::new(Some(run), Body::run_completed(true)));
        }
    }
}

/// In the log itself, so that it holds for every client. The native frame keeps the exact text.
fn spell_out_hidden(approval: &mut Approval) {
    for name in ["command", "cwd", "reason", "message"] {
        if let Some(Value::String(text)) = approval.details.get_mut(name) {
            *text = visible::all(text).into_owned();
        }
    }
}
