//! SQLite. One connection writes and a few read, each off the async threads.

mod schema;
mod space;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::Error;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, ffi, params_from_iter};

use crate::fault::{Done, Fault, OpenError};
use crate::sql::{Cell, Collector, LentConnection, Mode, Sql, ValueRows, Work};

/// SQLite's own default.
const PAGES_TO_CHECKPOINT: u32 = 1000;

pub(super) struct Sqlite {
    /// With no link in it.
    pub path: PathBuf,
    inode: u64,
    writer: Arc<tokio::sync::Mutex<SqliteConnection>>,
    readers: [Arc<tokio::sync::Mutex<SqliteConnection>>; 3],
    /// Copies a bulk write from the write-ahead log, which the writer would otherwise do itself.
    copier: Arc<tokio::sync::Mutex<SqliteConnection>>,
    _lock: Option<File>,
}

#[derive(Clone)]
pub(super) struct SqliteConnection(Arc<Mutex<Connection>>);

impl Sqlite {
    /// Opens the file, and brings the schema up to date.
    pub fn open(path: &Path, is_host: bool) -> Result<Self, OpenError> {
        let (lock, writer) = schema::open(path, is_host)?;
        let [writer, copier, readers @ ..] = [
            writer,
            Connection::open(path)?,
            Connection::open(path)?,
            Connection::open(path)?,
            Connection::open(path)?,
        ]
        .map(|connection| {
            connection.set_prepared_statement_cache_capacity(64);
            Arc::new(SqliteConnection(Arc::new(connection.into())).into())
        });
        let path = path.canonicalize()?;
        Ok(Self {
            inode: path.metadata()?.ino(),
            path,
            writer,
            copier,
            readers,
            _lock: lock,
        })
    }

    /// SQLite would go on writing to a file that has lost its name, and all of that would be gone
    /// at the next start.
    fn check_in_place(&self) -> Done<()> {
        if self
            .path
            .metadata()
            .is_ok_and(|file| file.ino() == self.inode)
        {
            return Ok(());
        }
        let file = self.path.display();
        Err(Error::Unavailable(format!("the session store {file} was moved, deleted or replaced, so nothing more can be kept; put it back, or start the host again")).into())
    }

    /// `file` must be empty. SQLite's own backup would start again at each commit of a host, and
    /// never finish.
    pub async fn write_snapshot(&self, file: &Path) -> Done<()> {
        let file = file.to_string_lossy().into_owned();
        outside_a_transaction(&self.readers[0], move |connection| {
            connection.execute("VACUUM INTO ?1", [file]).map(drop)
        })
        .await
    }

    /// Closes the file. Nothing works after that.
    pub async fn close(&self) {
        for connection in [&self.copier]
            .into_iter()
            .chain(&self.readers)
            .chain([&self.writer])
        {
            if let Ok(empty) = Connection::open_in_memory() {
                *connection.lock().await.connection() = empty;
            }
        }
    }

    async fn free_reader(&self) -> tokio::sync::OwnedMutexGuard<SqliteConnection> {
        let [first, second, third] = self.readers.clone().map(|reader| reader.lock_owned());
        tokio::select! { biased; reader = first => reader, reader = second => reader, reader = third => reader }
    }

    /// Empties the write-ahead log. With another process in the middle of a read it does what it can.
    pub async fn checkpoint(&self) -> Done<()> {
        // The writer must not be held while our own readers finish.
        let copy =
            |connection: &Connection| connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        outside_a_transaction(&self.copier, copy).await?;
        let _copier = self.copier.lock().await;
        let mut paused = Vec::new();
        for reader in &self.readers {
            paused.push(reader.lock().await);
        }
        outside_a_transaction(&self.writer, |connection| {
            connection.busy_timeout(Duration::from_millis(50))?;
            let outcome = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            connection.busy_timeout(Duration::from_secs(5)).and(outcome)
        })
        .await
    }

    /// Gives some free pages back to the disk. False if there were too few.
    pub async fn shrink(&self) -> Done<bool> {
        outside_a_transaction(&self.writer, |connection| space::shrink(connection, false)).await
    }

    /// Runs work in a transaction of this mode.
    pub async fn run<T: Send + 'static>(&self, mode: Mode, work: Work<T>) -> Done<T> {
        if mode != Mode::Read {
            self.check_in_place()?;
        }
        let copier = if mode == Mode::Bulk {
            Some(self.copier.clone().lock_owned().await)
        } else {
            None
        };
        let (lent, begin) = if mode == Mode::Read {
            (self.free_reader().await, "BEGIN")
        } else {
            (self.writer.clone().lock_owned().await, "BEGIN IMMEDIATE")
        };
        let runtime = tokio::runtime::Handle::current();
        let task = tokio::task::spawn_blocking(move || {
            let Some(copier) = copier else {
                return lent.transact(begin, work, &runtime);
            };
            lent.connection()
                .pragma_update(None, "wal_autocheckpoint", 0)?;
            let outcome = lent.transact(begin, work, &runtime);
            let _ =
                lent.connection()
                    .pragma_update(None, "wal_autocheckpoint", PAGES_TO_CHECKPOINT);
            drop(lent);
            // The commit stands, whatever becomes of this.
            let _ = copier
                .connection()
                .execute_batch("PRAGMA checkpoint_fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)");
            outcome
        });
        task.await
            .map_err(|error| Error::Unavailable(error.to_string()))?
    }
}

async fn outside_a_transaction<T: Send + 'static>(
    connection: &Arc<tokio::sync::Mutex<SqliteConnection>>,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Done<T> {
    let lent = connection.clone().lock_owned().await;
    let task = tokio::task::spawn_blocking(move || work(&lent.connection()));
    Ok(task
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))??)
}

impl SqliteConnection {
    fn transact<T>(&self, begin: &str, work: Work<T>, runtime: &tokio::runtime::Handle) -> Done<T> {
        let step = |statement| {
            self.connection()
                .prepare_cached(statement)?
                .execute([])
                .map(drop)
        };
        step(begin)?;
        let outcome = runtime.block_on(work(Sql(Arc::new(self.clone()))));
        outcome
            .and_then(|value| Ok(step("COMMIT").map(|()| value)?))
            .inspect_err(|_| drop(step("ROLLBACK")))
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl LentConnection for SqliteConnection {
    fn is_postgres(&self) -> bool {
        false
    }

    async fn execute_script(&self, script: &str) -> Done<()> {
        Ok(self.connection().execute_batch(script)?)
    }

    async fn query(&self, query: &str, values: &[Cell], collector: &mut Collector) -> Done<()> {
        let connection = self.connection();
        let mut statement = connection.prepare_cached(&query.replace('$', "?"))?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()?
            && collector.add(
                (0..columns)
                    .map(|column| row.get_ref(column).map(cell))
                    .collect::<Result<_, _>>()?,
            )
        {}
        Ok(())
    }

    async fn execute_each(&self, statement: &str, rows: ValueRows<'_>) -> Done<()> {
        let connection = self.connection();
        let mut statement = connection.prepare_cached(&statement.replace('$', "?"))?;
        for values in rows {
            statement.execute(params_from_iter(values?))?;
        }
        Ok(())
    }
}

fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Real(number),
        ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
        ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
    }
}

impl ToSql for Cell {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let message = match error.sqlite_error() {
            Some(cause) if cause.extended_code == ffi::SQLITE_CONSTRAINT_UNIQUE => {
                return Self::Taken;
            }
            Some(cause)
                if matches!(cause.code, ErrorCode::DiskFull | ErrorCode::SystemIoFailure) =>
            {
                format!(
                    "the session store cannot be written ({error}); free some space on the host's disk"
                )
            }
            _ => format!("the session store failed: {error}"),
        };
        Error::Unavailable(message).into()
    }
}
