//! The SQLite store. One connection writes and one reads, each off the async threads.

mod read;
mod schema;
mod write;

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use crossdex_session::{Error, Result, Session, SessionId};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::schema::OpenError;
pub(crate) use self::write::Batch;

/// A session's row.
#[derive(Clone)]
pub(crate) struct Stored {
    pub session: Session,
    /// The adapter's own notes.
    pub agent_state: Value,
    pub head: u64,
    pub open_from: Option<u64>,
}

pub(crate) struct Store {
    writer: Arc<Mutex<Connection>>,
    reader: Arc<Mutex<Connection>>,
    _lock: File,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error(transparent)]
    Refused(#[from] Error),
}

type Done<T> = std::result::Result<T, Fault>;

impl Store {
    pub fn open(path: &Path) -> std::result::Result<Self, OpenError> {
        let (lock, writer) = schema::open(path)?;
        Ok(Self {
            writer: Arc::new(Mutex::new(writer)),
            reader: Arc::new(Mutex::new(Connection::open(path)?)),
            _lock: lock,
        })
    }

    async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Connection) -> Done<T> + Send + 'static) -> Result<T> {
        transaction(self.reader.clone(), work).await
    }

    async fn write<T: Send + 'static>(&self, work: impl FnOnce(&Connection) -> Done<T> + Send + 'static) -> Result<T> {
        transaction(self.writer.clone(), work).await
    }
}

async fn transaction<T: Send + 'static>(
    connection: Arc<Mutex<Connection>>,
    work: impl FnOnce(&Connection) -> Done<T> + Send + 'static,
) -> Result<T> {
    let task = tokio::task::spawn_blocking(move || {
        let mut connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
        let transaction = connection.transaction()?;
        let value = work(&transaction)?;
        transaction.commit()?;
        Ok(value)
    });
    task.await.map_err(|error| Error::Unavailable(error.to_string()))?.map_err(|fault| match fault {
        Fault::Refused(error) => error,
        Fault::Sqlite(error)
            if matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)) =>
        {
            Error::Unavailable(format!(
                "the session store cannot be written ({error}); free some space on the host's disk"
            ))
        }
        fault => Error::Unavailable(format!("the session store failed: {fault}")),
    })
}

fn missing(id: SessionId) -> Error {
    Error::NotFound(format!("there is no session {id}"))
}

fn number_of(connection: &Connection, id: SessionId) -> Done<i64> {
    let number = connection
        .prepare_cached("SELECT number FROM sessions WHERE id = ?")?
        .query_row([id.to_string()], |row| row.get(0));
    Ok(number.optional()?.ok_or_else(|| missing(id))?)
}

fn record<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> Done<T> {
    Ok(serde_json::from_str(&row.get::<_, String>(column)?)?)
}
