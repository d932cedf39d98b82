//! What can go wrong in the store.

use crossdex_session::Error;
use rusqlite::ErrorCode;

/// Why a store cannot be used at all.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "another host is using it; stop that one with `crossdex stop`, or give this one its own file with --store"
    )]
    InUse,
    #[error(
        "a newer crossdex wrote it (schema {found}, and this one knows {known}); upgrade crossdex"
    )]
    Newer { found: usize, known: usize },
    #[error("it is some other program's database")]
    Foreign,
    #[error("{0}")]
    Connection(String),
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error("{0}{advice}", advice = advice_on(.0))]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Recovery(#[from] Error),
}

impl From<rusqlite::Error> for OpenError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

fn advice_on(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            "; its disk may be full, so free some space there"
        }
        _ => "",
    }
}

/// Why one piece of work failed. Outside this crate it becomes an [`Error`].
#[derive(Debug)]
pub(crate) enum Fault {
    Refused(Error),
    /// A stored value is damaged.
    Unreadable(String),
    /// A unique value is in use.
    Taken,
    /// The connection broke during COMMIT, which may have gone through.
    InDoubt(Error),
}

pub(crate) type Done<T> = std::result::Result<T, Fault>;

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(error) | Fault::InDoubt(error) => error,
            Fault::Unreadable(cause) => {
                Self::Conflict(format!("a stored record cannot be read: {cause}"))
            }
            Fault::Taken => Self::Conflict("that name is in use".to_owned()),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        // Its message may quote the record, which may hold a secret.
        Self::Unreadable(format!("its JSON is wrong at column {}", error.column()))
    }
}
