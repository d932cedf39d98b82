//! How a wait for a session ended, and its exit code.

use crossdex_session::{Session, State};
use serde::Serialize;

/// How a wait ended.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Done,
    #[default]
    Failed,
    Interrupted,
    NeedsApproval,
    Limit,
    Timeout,
    /// Nobody waited.
    Running,
}

impl Ending {
    /// The exit code of a command that waited.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done | Self::Running => 0,
            Self::Failed | Self::Interrupted => 1,
            Self::NeedsApproval => 4,
            Self::Limit => 5,
            Self::Timeout => 124,
        }
    }

    /// That of a wait which ends now.
    pub fn of(session: &Session) -> Self {
        match session.state() {
            State::AtLimit(_) => Self::Limit,
            State::Interrupted => Self::Interrupted,
            state if state.is_a_success() => Self::Done,
            state if state.goes_on() || state == State::NeedsApproval => Self::Running,
            _ => Self::Failed,
        }
    }

    /// What went wrong with a session that has ended so.
    pub fn error_of(self, session: &Session) -> Option<String> {
        session
            .reason()
            .filter(|_| matches!(self, Self::Failed | Self::Interrupted | Self::Limit))
    }
}
