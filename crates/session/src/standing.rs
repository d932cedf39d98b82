//! Where a session stands: its state, its verdicts, and how its events move its job on.

use serde::{Deserialize, Serialize};

use crate::event::{CUT_SHORT, OUTAGE};
use crate::hint::hint;
use crate::{
    Activity, Body, Changes, Check, Event, Happening, Job, LimitKind, LimitReached, Review,
    SessionRecord, Stage, State, Status, Time, Trouble, TurnEnding, TurnStatus, Verdict,
    failure_code, lenient,
};

/// The key of each input that the host sends for a job starts so.
pub const HOSTS_KEY: &str = "crossdex-job-";

/// All that was known of a session's files, kept for a redo.
#[derive(Clone, Serialize, Deserialize)]
pub struct Judgement {
    check: Option<Check>,
    job: Option<Job>,
    is_merged: bool,
    #[serde(default)]
    limit_reached: Option<LimitReached>,
}

impl SessionRecord {
    /// What matters most about it just now.
    pub fn state(&self) -> State {
        let limit = self
            .limit_reached
            .as_ref()
            .map(|limit| State::AtLimit(limit.kind));
        match (
            self.activity,
            self.state_of_its_job(),
            self.last_turn_status,
        ) {
            _ if self.damage.is_some() => State::Damaged,
            (Activity::WaitingForApproval, ..) => State::NeedsApproval,
            (Activity::Running, ..) => State::Working,
            (Activity::Idle, Some(state), _) if state.goes_on() => state,
            (Activity::Idle, ..) if self.next_queued().is_some() => State::Queued,
            (Activity::Idle, Some(state), _) => state,
            (Activity::Idle, _, Some(TurnStatus::Failed)) => limit.unwrap_or(State::Failed),
            (Activity::Idle, _, Some(TurnStatus::Interrupted)) => State::Interrupted,
            (Activity::Idle, ..) if self.status == Status::Paused => State::Paused,
            (Activity::Idle, ..) => State::Idle,
        }
    }

    fn state_of_its_job(&self) -> Option<State> {
        let job = self.job.as_ref()?;
        let is_judged = job.plan.check.is_some() || job.plan.review.is_some();
        Some(match job.stage {
            Stage::Queued => State::Queued,
            Stage::Starting | Stage::Running => State::Working,
            Stage::Waiting { .. } => State::Waiting,
            Stage::Checking if job.plan.check.is_none() => State::Working,
            Stage::Checking => State::Checking,
            Stage::Reviewing => State::Reviewing,
            Stage::Merging => State::Merging,
            Stage::Unchecked if is_judged => State::Unchecked,
            Stage::Unchecked if self.last_turn_status == Some(TurnStatus::Completed) => State::Done,
            Stage::Unchecked => return None,
            Stage::Done => State::Done,
            Stage::Merged => State::Merged,
            Stage::Failed { .. } => State::Failed,
            Stage::Interrupted { .. } => State::Interrupted,
            Stage::Limit { .. } => State::AtLimit(
                self.limit_reached
                    .as_ref()
                    .map_or(LimitKind::TurnTime, |limit| limit.kind),
            ),
        })
    }

    /// Why it has its state, if there is more to say than the word.
    pub fn reason(&self) -> Option<String> {
        let job = self.job.as_ref();
        match (self.state(), job.map(|job| &job.stage)) {
            (State::Damaged, _) => self.damage.clone(),
            (State::Waiting, Some(Stage::Waiting { until, reason })) => Some(format!(
                "it goes on at {until}, since its provider is away: {reason}"
            )),
            (State::Queued, _) => job?
                .plan
                .after
                .first()
                .map(|first| format!("it comes after {}", first.name)),
            (State::Unchecked, _) => Some(format!(
                "{}{}",
                match self.verdict() {
                    Some(_) => "its target or its turns have changed since the verdict",
                    None => "the files that it has now have not been judged",
                },
                hint(format!(
                    "`crossdex sessions check {}` judges them",
                    self.name
                ))
            )),
            (State::Done, _) => job?
                .has_changed_nothing()
                .then(|| "it changed nothing".to_owned()),
            (State::Failed | State::AtLimit(_) | State::Interrupted, stage) => stage
                .and_then(Stage::reason)
                .map(str::to_owned)
                .or(self.last_turn_error.clone()),
            _ => None,
        }
    }

    /// Its state and the reason.
    pub fn state_in_words(&self) -> String {
        let word = self.state().word();
        self.reason()
            .map_or(word.to_owned(), |reason| format!("{word}: {reason}"))
    }

    /// Its state as a list has it: with what a reader of the word alone would miss.
    pub fn state_with_marks(&self) -> String {
        let state = self.state();
        let changes = self.job.as_ref().and_then(|job| job.changes.as_ref());
        let marks = [
            (
                state == State::Done && changes.is_some_and(|changes| changes.files == 0),
                ", no changes",
            ),
            (
                changes.is_some_and(|changes| !changes.tests.is_empty()),
                ", changed tests",
            ),
            (
                self.verdict().is_some_and(|check| check.lacked_set_up),
                ", setup not rerun",
            ),
            (self.is_merged && state != State::Merged, ", merged"),
            (!self.running_commands.is_empty(), ", commands running"),
            (!self.queued.is_empty(), ", messages queued"),
            (self.archived, ", archived"),
        ];
        let marks = marks.into_iter().filter(|(applies, _)| *applies);
        marks.fold(state.word().to_owned(), |words, (_, mark)| words + mark)
    }

    /// How long its job's turns have taken so far, without the time in which they waited for the user.
    pub fn seconds_at_work(&self) -> f64 {
        let Some(job) = &self.job else { return 0.0 };
        let until = match self.activity {
            Activity::Idle => return job.seconds,
            Activity::Running => Time::now(),
            Activity::WaitingForApproval => self.last_event_at,
        };
        let open = until.0.saturating_sub(self.last_run_at.unwrap_or(until).0);
        job.seconds + open.saturating_sub(job.waited_ms) as f64 / 1000.0
    }

    /// Whether a turn is open, or the host has more to do for it.
    pub fn is_under_way(&self) -> bool {
        self.activity != Activity::Idle
            || self.job.as_ref().is_some_and(|job| !job.stage.has_ended())
            || self.next_queued().is_some()
    }

    /// The id of the queued message that the host is to send next, unless they are held.
    pub fn next_queued(&self) -> Option<&str> {
        let first = self.queued.first().filter(|_| !self.is_queue_held);
        first.map(String::as_str)
    }

    /// Whether it is a job whose agent has not been given the task yet.
    pub fn has_not_begun(&self) -> bool {
        let has_its_task_ahead = |job: &Job| {
            job.attempt.message.is_none()
                && (!job.stage.has_ended() || job.attempt.unfinished.is_some())
        };
        self.last_run_at.is_none() && self.job.as_ref().is_some_and(has_its_task_ahead)
    }

    /// Whether a look at its files could change what its record says.
    pub fn is_worth_a_look(&self) -> bool {
        let has_figures = self.check.is_some()
            || self.is_merged
            || (self.job.is_some() && self.last_run_at.is_some());
        self.worktree.is_some() && has_figures && !self.is_under_way() && self.damage.is_none()
    }

    /// The command that judges each of its turns.
    pub fn standing_check(&self) -> Option<&str> {
        self.job.as_ref()?.plan.check.as_deref()
    }

    /// The verdict of its check, unless its files may have changed since.
    pub fn verdict(&self) -> Option<&Check> {
        let is_pending = self.job.as_ref().is_some_and(|job| {
            matches!(
                job.stage,
                Stage::Running | Stage::Waiting { .. } | Stage::Checking
            )
        });
        self.check.as_ref().filter(|_| !is_pending)
    }

    /// That verdict, if it is a failure.
    pub fn failed_check(&self) -> Option<&Check> {
        self.verdict().filter(|check| !check.has_passed())
    }

    /// The review of the files that it has now.
    pub fn review(&self) -> Option<&Review> {
        let job = self.job.as_ref()?;
        let tree = &job.changes.as_ref()?.tree;
        job.review.as_ref().filter(|review| review.tree == *tree)
    }

    /// Why its work as it stands may be merged only by force.
    pub fn objection(&self) -> Option<String> {
        if let Some(check) = self.failed_check() {
            return Some(format!("its check failed with code {}", check.exit_code));
        }
        // An objection stands until a review passes, whatever was edited since.
        let job = self.job.as_ref().filter(|job| job.plan.review.is_some())?;
        match job.review.as_ref().map(|review| review.verdict) {
            Some(Verdict::Passed) => None,
            Some(Verdict::Objected) => Some("its reviewer objects".to_owned()),
            Some(Verdict::Unclear) => Some("its review gave no clear verdict".to_owned()),
            None => Some("it has had no review".to_owned()),
        }
    }

    /// Has this check follow the open turn and all later ones, which makes a job of the session.
    pub fn expect_check(&mut self, command: Option<String>) {
        if command.is_none() {
            return;
        }
        let stage = if self.activity == Activity::Idle {
            Stage::Unchecked
        } else {
            Stage::Running
        };
        let job = self.job.get_or_insert_with(|| {
            let mut job = Job {
                stage,
                ..Job::default()
            };
            // It has no task apart from its messages.
            job.attempt.message = Some(String::new());
            job
        });
        job.plan.check = command;
    }

    /// Tells its job, if it has one, what has just happened.
    pub fn step(&mut self, happening: Happening) {
        self.is_queue_held |= matches!(happening, Happening::Cancelled) && !self.queued.is_empty();
        if let Some(job) = &mut self.job {
            job.step(happening, Time::now());
            self.is_merged |= job.stage == Stage::Merged;
        }
    }

    /// Notes that its target has all its work.
    pub fn note_merged(&mut self) {
        self.is_merged = true;
        self.step(Happening::Merged);
    }

    /// Notes what its files are now. A verdict on other files is dropped.
    pub fn note_changes(&mut self, changes: Changes) {
        self.check.take_if(|check| {
            check
                .tree
                .as_ref()
                .is_some_and(|tree| *tree != changes.tree)
        });
        let Some(job) = &mut self.job else {
            self.is_merged &= changes.files == 0;
            return;
        };
        let earlier = job.changes.as_ref();
        let are_other_files = earlier.is_some_and(|earlier| earlier.tree != changes.tree);
        // Its target has it all, so there is no diff left to count.
        if !are_other_files
            && changes.files == 0
            && changes.conflicts.is_empty()
            && earlier.is_some_and(|earlier| earlier.files > 0)
        {
            job.changes
                .iter_mut()
                .for_each(|earlier| earlier.conflicts.clear());
            return self.note_merged();
        }
        let is_unmerged = job.stage == Stage::Merged && changes.files > 0;
        job.changes = Some(changes);
        if are_other_files || is_unmerged {
            self.is_merged = false;
            self.step(Happening::FilesChanged);
        }
    }

    /// Drops all that was known of its files, after an undo.
    pub fn note_other_files(&mut self) {
        self.check = None;
        self.is_merged = false;
        self.checkpoint_warnings.clear();
        self.forgotten_runs.clear();
        if let Some(job) = &mut self.job {
            job.changes = None;
            job.attempt.unfinished = None;
        }
        self.step(Happening::FilesChanged);
    }

    /// What an undo is about to drop.
    pub fn judgement(&self) -> Judgement {
        Judgement {
            check: self.check.clone(),
            job: self.job.clone(),
            is_merged: self.is_merged,
            limit_reached: self.limit_reached.clone(),
        }
    }

    /// Brings that back with the files. Only an unfinished turn counts if the job has been given another check since.
    pub fn restore(&mut self, earlier: Judgement) {
        self.limit_reached = earlier.limit_reached;
        if let Some((job, then)) = self.job.as_mut().zip(earlier.job) {
            job.attempt = then.attempt;
            if job.plan != then.plan || !then.stage.has_ended() {
                return self.step(Happening::FilesChanged);
            }
            job.stage = then.stage;
            job.changes = then.changes;
            job.review = then.review;
        }
        self.check = earlier.check;
        self.is_merged = earlier.is_merged;
    }

    /// Moves its job on by an event that has just happened. The record has not taken the event in yet.
    pub(crate) fn move_job_by(&mut self, event: &Event) {
        if matches!(event.body, Body::RunStarted { .. }) && self.active_goal().is_none() {
            self.job.take_if(|job| job.is_for_a_goal);
        }
        let is_on_own_login = self.is_on_own_login();
        let Some(job) = &mut self.job else { return };
        if self.activity == Activity::WaitingForApproval {
            job.waited_ms += event.timestamp.0.saturating_sub(self.last_event_at.0);
        }
        let ending = match &event.body {
            Body::RunStarted { prompt, input_key } => {
                let is_the_hosts = input_key
                    .as_ref()
                    .is_some_and(|key| key.starts_with(HOSTS_KEY));
                let message = (!is_the_hosts).then(|| prompt.clone());
                if message.is_some() {
                    self.check = None;
                }
                return job.step(Happening::TurnBegan(message), event.timestamp);
            }
            Body::Log {
                message, fields, ..
            } if fields.contains_key(CUT_SHORT) => {
                job.trouble = Some(Trouble::CutShort(message.clone()));
                return;
            }
            // On the gateway, that has seen the failure itself and knows more.
            Body::Log {
                message, fields, ..
            } if fields.contains_key(OUTAGE) && is_on_own_login => {
                job.trouble.get_or_insert(Trouble::Outage {
                    reason: message.clone(),
                    until: lenient::read(&fields[OUTAGE]),
                });
                return;
            }
            Body::RunCompleted {
                interrupted: false, ..
            } => TurnEnding::Completed,
            Body::RunCompleted { .. } => TurnEnding::Interrupted,
            Body::RunFailed {
                code: failure_code::LIMIT,
                message,
            } => TurnEnding::AtLimit(message.clone()),
            Body::RunFailed { message, .. } => TurnEnding::Failed(message.clone()),
            _ => return,
        };
        let began = self.last_run_at.unwrap_or(event.timestamp);
        let took = event.timestamp.0.saturating_sub(began.0);
        job.seconds += took.saturating_sub(std::mem::take(&mut job.waited_ms)) as f64 / 1000.0;
        job.step(Happening::TurnEnded(ending), event.timestamp);
        if job.stage.has_ended() {
            job.changes = None;
            self.check = None;
        }
    }
}
