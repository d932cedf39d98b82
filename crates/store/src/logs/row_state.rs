//! The states of a session's row.

use std::fmt;

use crossdex_session::{SessionRecord, Unfinished};

/// What the column `tentative` holds. It is written as its number, so that it can stand in a query.
#[derive(Clone, Copy)]
pub(super) enum RowState {
    Listed = 0,
    /// A TUI opened it, and it has had no run.
    Unused = 1,
    /// A fork, a hand-over or an import that is not whole yet.
    BeingMade = 2,
    /// Nothing finds it any more, and its rows are yet to go.
    Deleted = 3,
}

impl RowState {
    /// The state of this record's row.
    pub fn of(session: &SessionRecord) -> Self {
        match session.unfinished {
            Some(Unfinished::Making) => Self::BeingMade,
            _ if session.tentative => Self::Unused,
            _ => Self::Listed,
        }
    }
}

impl fmt::Display for RowState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (*self as u64).fmt(formatter)
    }
}
