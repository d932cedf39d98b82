//! The groups in which a list has its sessions.

use serde::{Deserialize, Serialize};

use crate::{SessionRecord, State};

/// What a session means for its user just now, the most pressing first. The store keeps its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// It waits for an approval or an answer.
    Asking,
    /// It has failed, met a limit, or conflicts with its target.
    Stuck,
    Ready,
    AtWork,
    Queued,
    Merged,
    Other,
    Archived,
}

impl Group {
    /// Each at the place of its number.
    pub const ALL: [Self; 8] = [
        Self::Asking,
        Self::Stuck,
        Self::Ready,
        Self::AtWork,
        Self::Queued,
        Self::Merged,
        Self::Other,
        Self::Archived,
    ];
}

impl SessionRecord {
    /// Its group in a list.
    pub fn group(&self) -> Group {
        let changes = self.job.as_ref().and_then(|job| job.changes.as_ref());
        match self.state() {
            State::NeedsApproval => Group::Asking,
            State::Queued => Group::Queued,
            state if state.goes_on() => Group::AtWork,
            _ if self.archived => Group::Archived,
            State::AtLimit(_) | State::Damaged => Group::Stuck,
            _ if self.is_merged => Group::Merged,
            _ if self.job.is_none() => Group::Other,
            state if !state.is_a_success() => Group::Stuck,
            _ if changes.is_some_and(|changes| !changes.conflicts.is_empty()) => Group::Stuck,
            _ if self.worktree.is_some() && changes.is_none_or(|changes| changes.files > 0) => {
                Group::Ready
            }
            _ => Group::Other,
        }
    }
}
