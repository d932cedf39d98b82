//! A job's life: its stages, and the one function that moves it between them. It has no clock and no I/O.
//!
//! ```text
//! queued ─▶ starting ─▶ running ─▶ checking ─▶ reviewing ─▶ merging ─▶ merged
//!              ▲  ▲        │          │            │           │   or done, if no merge was asked for
//!              │  └─ waiting ◀─┤      │            │           │
//!              └──────────────────────┴────────────┴───────────┘ a setback, while retries last
//! ```
//!
//! Any stage may end in failed, interrupted or limit. A message from the user leads to running, and a
//! change to the files of a job that has ended leads to unchecked.

use serde::{Deserialize, Serialize};

use super::{Attempt, Job, Rejected, Verdict};
use crate::Time;

/// A record is written at every commit, so it keeps no longer message.
const LONGEST_MESSAGE: usize = 12_000;
const LONGEST_REASON: usize = 2000;
const FIRST_PAUSE_MS: u64 = 5000;
const LONGEST_PAUSE_MS: u64 = 300_000;
/// A job that brings its host down must not do so for ever.
const MOST_RESTARTS: u32 = 50;
const A_RESTART: &str = "a restart of the host";

/// Where a job stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Stage {
    /// It waits for a place, or for the jobs before it.
    Queued,
    /// Its attempt's message is to be sent.
    Starting,
    Running,
    /// Its provider is away.
    Waiting {
        until: Time,
        reason: String,
    },
    Checking,
    Reviewing,
    Merging,
    /// Nothing has judged the files that it has now.
    #[default]
    Unchecked,
    Done,
    Merged,
    Failed {
        reason: String,
    },
    Interrupted {
        reason: String,
    },
    Limit {
        reason: String,
    },
}

/// Why a turn that ends now is no finished one.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    /// The model's last reply was cut or refused.
    CutShort(String),
    Outage {
        reason: String,
        until: Option<Time>,
    },
    HostStops,
}

/// How a turn ended, by its agent's word.
#[derive(Clone, Debug)]
pub enum TurnEnding {
    Completed,
    Interrupted,
    Failed(String),
    AtLimit(String),
}

/// Something that moves a job on.
#[derive(Clone, Debug)]
pub enum Happening {
    /// It ended before its task began, and is to wait for a place again.
    Requeued,
    /// It has a place, and the work of the jobs before it.
    Placed,
    /// With the user's message, unless the host began it.
    TurnBegan(Option<String>),
    TurnEnded(TurnEnding),
    /// No turn could begin, for a reason that may pass.
    NoModel(String),
    WaitIsOver,
    /// The wait would last past its time limit, or its goal's budget is used up.
    AtALimit(String),
    /// Its goal is not reached, so the agent gets this message.
    GoOn(String),
    /// The user wants the check run again.
    Recheck,
    /// Its check has passed, or it has none.
    Checked,
    /// The reviewer has passed it.
    Reviewed,
    /// Its work was rejected. `message` tells the agent what to mend.
    Setback {
        reason: String,
        message: String,
        tree: Option<String>,
    },
    /// Its target has all its work.
    Merged,
    NothingToMerge,
    /// Something went wrong that no retry would mend.
    Broke(String),
    Cancelled,
    /// Its files are no longer those that were judged.
    FilesChanged,
}

impl Stage {
    /// Whether the host has nothing more to do for it.
    pub fn has_ended(&self) -> bool {
        use Stage::*;
        match self {
            Queued | Starting | Running | Waiting { .. } | Checking | Reviewing | Merging => false,
            Unchecked | Done | Merged | Failed { .. } | Interrupted { .. } | Limit { .. } => true,
        }
    }

    /// Why it is so, if there is more to say than its name.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Waiting { reason, .. }
            | Self::Failed { reason }
            | Self::Interrupted { reason }
            | Self::Limit { reason } => Some(reason),
            _ => None,
        }
    }

    fn failed(reason: &str) -> Self {
        Self::Failed {
            reason: short(reason),
        }
    }
}

fn short(reason: &str) -> String {
    format!("{reason:.LONGEST_REASON$}")
}

impl Job {
    /// Takes one step. A happening that does not belong to its stage changes nothing.
    pub fn step(&mut self, happening: Happening, now: Time) {
        use Happening as H;
        use Stage as S;
        self.stage = match (self.stage.clone(), happening) {
            (S::Queued, H::Placed) | (S::Waiting { .. }, H::WaitIsOver) => S::Starting,
            (stage, H::Requeued) if stage.has_ended() => {
                self.attempt = Attempt::default();
                S::Queued
            }
            (_, H::TurnBegan(message)) => self.begin_turn(message, now),
            (S::Running, H::TurnEnded(ending)) => self.after_turn(ending, now),
            (S::Starting, H::NoModel(reason)) => self.wait(&reason, None, now),
            (stage, H::GoOn(message)) if stage == S::Checking || stage.has_ended() => {
                self.start_on(&message)
            }
            (S::Waiting { .. } | S::Checking, H::AtALimit(reason)) => {
                self.leave_unfinished(S::Limit {
                    reason: short(&reason),
                })
            }
            (stage, H::Recheck) if stage.has_ended() => {
                self.attempt.is_rechecked = true;
                S::Checking
            }
            (S::Checking, H::Checked) => self.after_check(),
            (S::Reviewing, H::Reviewed) => self.after_review(),
            (
                S::Checking | S::Reviewing | S::Merging,
                H::Setback {
                    reason,
                    message,
                    tree,
                },
            ) => self.set_back(&reason, message, tree),
            (stage, H::Merged) if stage == S::Merging || stage.has_ended() => S::Merged,
            (S::Merging, H::NothingToMerge) => S::Done,
            (S::Checking | S::Reviewing | S::Merging | S::Done, H::Broke(reason)) => {
                S::failed(&reason)
            }
            (S::Queued | S::Starting, H::Broke(reason)) => {
                self.leave_unfinished(S::failed(&reason))
            }
            (stage, H::Cancelled) => self.cancel(stage),
            (stage, H::FilesChanged) if stage.has_ended() => {
                self.attempt.unfinished.clone().unwrap_or(S::Unchecked)
            }
            (stage, _) => stage,
        };
    }

    /// Whether a setback would go back to the agent.
    pub fn can_retry(&self) -> bool {
        self.retries_used < self.plan.retries && !self.attempt.is_rechecked
    }

    fn begin_turn(&mut self, message: Option<String>, now: Time) -> Stage {
        if let Some(message) = message {
            self.attempt = Attempt {
                message: Some(message)
                    .filter(|text| text.len() <= LONGEST_MESSAGE)
                    .or(Some(String::new())),
                ..Attempt::default()
            };
            self.retries_used = 0;
            self.rejected = None;
        }
        self.attempt.began.get_or_insert(now);
        self.trouble = None;
        Stage::Running
    }

    fn after_turn(&mut self, ending: TurnEnding, now: Time) -> Stage {
        let stage = match (ending, self.trouble.take()) {
            (TurnEnding::AtLimit(reason), _) => Stage::Limit {
                reason: short(&reason),
            },
            (TurnEnding::Completed, None | Some(Trouble::HostStops)) => return Stage::Checking,
            (_, Some(Trouble::HostStops)) if self.attempt.cuts < MOST_RESTARTS => {
                self.note_cut(A_RESTART);
                return Stage::Starting;
            }
            (_, Some(Trouble::HostStops)) => {
                Stage::failed("the host stopped during each of its turns")
            }
            (TurnEnding::Interrupted, _) => Stage::Interrupted {
                reason: "its turn was interrupted".to_owned(),
            },
            (_, Some(Trouble::Outage { reason, until })) => return self.wait(&reason, until, now),
            (TurnEnding::Failed(reason), _) => Stage::failed(&reason),
            (TurnEnding::Completed, Some(Trouble::CutShort(reason))) => {
                Stage::failed(&format!("its turn was cut short: {reason}"))
            }
        };
        self.leave_unfinished(stage)
    }

    fn leave_unfinished(&mut self, stage: Stage) -> Stage {
        self.attempt.unfinished = Some(stage.clone());
        stage
    }

    fn note_cut(&mut self, cause: &str) {
        self.attempt.cuts = self.attempt.cuts.saturating_add(1);
        self.attempt.cut_by = Some(cause.to_owned());
    }

    /// Each pause is twice the one before, unless the provider has said when it is back.
    fn wait(&mut self, reason: &str, until: Option<Time>, now: Time) -> Stage {
        let pause = (FIRST_PAUSE_MS << self.attempt.cuts.min(10)).min(LONGEST_PAUSE_MS);
        self.attempt.began.get_or_insert(now);
        self.note_cut("an outage of the model's provider");
        Stage::Waiting {
            until: until
                .filter(|until| *until > now)
                .unwrap_or(Time(now.0 + pause)),
            reason: short(reason),
        }
    }

    fn after_check(&mut self) -> Stage {
        let tree = self.changes.as_ref().map(|changes| &changes.tree);
        let has_passed = |review: &super::Review| {
            Some(&review.tree) == tree && review.verdict == Verdict::Passed
        };
        match &self.attempt.unfinished {
            Some(stage) => stage.clone(),
            None if self.plan.review.is_some() && !self.review.as_ref().is_some_and(has_passed) => {
                Stage::Reviewing
            }
            None => self.after_review(),
        }
    }

    fn after_review(&self) -> Stage {
        if self.plan.merge && !self.attempt.is_rechecked {
            Stage::Merging
        } else {
            Stage::Done
        }
    }

    fn set_back(&mut self, reason: &str, message: String, tree: Option<String>) -> Stage {
        if !self.can_retry() {
            return self
                .attempt
                .unfinished
                .clone()
                .unwrap_or(Stage::failed(reason));
        }
        self.retries_used += 1;
        self.rejected = tree.map(|tree| Rejected {
            tree,
            reason: short(reason),
        });
        self.start_on(&message)
    }

    fn start_on(&mut self, message: &str) -> Stage {
        self.attempt = Attempt {
            message: Some(format!("{message:.LONGEST_MESSAGE$}")),
            ..Attempt::default()
        };
        Stage::Starting
    }

    /// A turn under way ends by itself, with its own event.
    fn cancel(&mut self, stage: Stage) -> Stage {
        let interrupted = |reason: &str| Stage::Interrupted {
            reason: reason.to_owned(),
        };
        match stage {
            Stage::Queued | Stage::Starting | Stage::Waiting { .. } => {
                self.leave_unfinished(interrupted("it was cancelled"))
            }
            Stage::Checking => interrupted("its check was cancelled"),
            Stage::Reviewing => interrupted("its review was cancelled"),
            Stage::Merging => interrupted("its merge was cancelled"),
            stage => stage,
        }
    }
}
