//! Everything that changes a session, as a value that can travel to the node that holds its lease.

use crossdex_session::{Answer, Input, Limits, Merge, NewSession};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What `Input` and `Answer` keep out of the API's bodies travels beside them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum SessionCommand {
    Update {
        title: Option<String>,
        name: Option<String>,
        archived: Option<bool>,
    },
    Limit(Limits),
    Pause,
    Start,
    Destroy,
    Discard,
    Diff,
    Merge(Merge),
    Check(String),
    /// Carried out by the parent, which then takes no input meanwhile.
    Fork(Box<NewSession>),
    Input {
        input: Input,
        key: Option<String>,
        by: Option<String>,
    },
    Cancel(Option<String>),
    Interrupt(Option<String>),
    RollBack(String),
    Answer {
        approval: String,
        answer: Answer,
        by: Option<String>,
    },
    Relay {
        id: Value,
        method: String,
        params: Value,
    },
}

impl SessionCommand {
    /// It uses the session's workspace or its agent's own record.
    pub fn needs_home(&self) -> bool {
        !matches!(
            self,
            Self::Update { .. }
                | Self::Limit(_)
                | Self::Pause
                | Self::Cancel(_)
                | Self::Interrupt(_)
                | Self::Answer { .. }
        )
    }

    /// It does no harm to carry it out twice.
    pub fn may_repeat(&self) -> bool {
        !matches!(
            self,
            Self::Fork(_) | Self::Relay { .. } | Self::Merge(_) | Self::Check(_)
        )
    }

    pub fn deletes(&self) -> bool {
        matches!(self, Self::Destroy | Self::Discard)
    }

    pub fn may_hold_a_secret(&self) -> bool {
        matches!(self, Self::Answer { answer, .. } if answer.content.is_some() || answer.frame.is_some())
    }
}
