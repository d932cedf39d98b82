//! The one word that users are shown for a session.

use crate::LimitKind;

/// The one word that users are shown for a session. A job has those after `Idle` too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Damaged,
    NeedsApproval,
    Working,
    AtLimit(LimitKind),
    Failed,
    Interrupted,
    Paused,
    Idle,
    Queued,
    Waiting,
    Checking,
    Reviewing,
    Merging,
    Unchecked,
    Done,
    Merged,
}

impl State {
    /// The word itself.
    pub fn word(self) -> &'static str {
        match self {
            Self::NeedsApproval => "needs approval",
            Self::Working => "working",
            Self::AtLimit(kind) => kind.words(),
            other => other.name(),
        }
    }

    /// The word in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Damaged => "damaged",
            Self::NeedsApproval => "needs_approval",
            Self::Working => "running",
            Self::AtLimit(_) => "limit",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Paused => "paused",
            Self::Idle => "idle",
            Self::Queued => "queued",
            Self::Waiting => "waiting",
            Self::Checking => "checking",
            Self::Reviewing => "reviewing",
            Self::Merging => "merging",
            Self::Unchecked => "unchecked",
            Self::Done => "done",
            Self::Merged => "merged",
        }
    }

    /// Whether it will change with nobody doing anything.
    pub fn goes_on(self) -> bool {
        use State::*;
        matches!(
            self,
            Working | Queued | Waiting | Checking | Reviewing | Merging
        )
    }

    /// Whether all that was asked has been done.
    pub fn is_a_success(self) -> bool {
        matches!(self, Self::Done | Self::Merged | Self::Idle | Self::Paused)
    }
}
