//! The store: sessions and their logs, leases, tokens and usage, in SQLite or PostgreSQL.
//! Each query is written once, against [`Sql`].

mod address;
mod backup;
mod copy;
mod leases;
mod mail;
mod postgres;
mod read;
mod records;
pub mod report;
mod sql;
mod sqlite;
mod tip;
mod tokens;
mod usage;
mod write;

use std::sync::Arc;

use crossdex_session::{Error, Result, Session, SessionId};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use self::postgres::Postgres;
use self::sql::{Cell, Row, Sql, cells};
use self::sqlite::Sqlite;

pub use self::address::StoreAddress;
pub use self::leases::{LEASE, Lease, Member};
pub use self::mail::Delivery;
pub use self::postgres::PostgresUrl;
pub use self::postgres::Signal;
pub use self::tokens::{Grant, GrantKind};
pub use self::usage::{Grouping, RequestOutcome, RequestRow, Totals};

pub struct Store {
    database: Database,
    /// Its address, without any login.
    pub name: String,
}

enum Database {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another host is using it; stop that one with `crossdex stop`, or give this one its own file with --store")]
    InUse,
    #[error("a newer crossdex wrote it (schema {found}, and this one knows {known}); upgrade crossdex")]
    Newer { found: usize, known: usize },
    #[error("it is some other program's database")]
    Foreign,
    #[error("{0}")]
    Connection(String),
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Recovery(#[from] Error),
}

/// A session's row.
#[derive(Clone)]
pub struct Stored {
    pub session: Session,
    /// The adapter's own notes.
    pub agent_state: Value,
    pub head: u64,
    pub open_from: Option<u64>,
    pub home: String,
    pub holder: Option<String>,
}

#[derive(Debug)]
enum Fault {
    Refused(Error),
    /// A stored value is damaged.
    Unreadable(String),
    /// A unique value is in use.
    Taken,
    /// The connection broke during COMMIT, which may have gone through.
    InDoubt(Error),
}

type Done<T> = std::result::Result<T, Fault>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// From one snapshot.
    Read,
    Write,
    /// Each statement commits by itself, on a connection that no long work can take, so no lock outlasts it.
    Prompt,
}

/// Boxed, so that the two databases' machinery is compiled once for each type of result.
type Work<T> = Box<dyn FnOnce(Sql) -> BoxFuture<'static, Done<T>> + Send>;

impl Store {
    /// For a host, which has a SQLite file to itself.
    pub async fn open(address: &StoreAddress) -> std::result::Result<Arc<Self>, OpenError> {
        Self::connect(address, true).await
    }

    /// For usage and tokens, beside any host.
    pub async fn visit(address: &StoreAddress) -> std::result::Result<Arc<Self>, OpenError> {
        Self::connect(address, false).await
    }

    async fn connect(address: &StoreAddress, is_host: bool) -> std::result::Result<Arc<Self>, OpenError> {
        let database = match address {
            StoreAddress::Sqlite(path) => Database::Sqlite(Sqlite::open(path, is_host)?),
            StoreAddress::Postgres(url) => Database::Postgres(Box::new(Postgres::open(url).await?)),
        };
        Ok(Arc::new(Self { database, name: address.to_string() }))
    }

    /// Other hosts may be using it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.database, Database::Postgres(_))
    }

    /// The SQLite file, if it is one.
    pub fn file(&self) -> Option<&std::path::Path> {
        match &self.database {
            Database::Sqlite(sqlite) => Some(&sqlite.path),
            Database::Postgres(_) => None,
        }
    }

    /// Refuses a database that cannot hold all text. It can still be read, so that its sessions can be copied out.
    pub async fn check_holds_any_text(&self) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let encodings = self.rows(Mode::Read, "SELECT current_setting('server_encoding')", cells![], Row::text).await?;
        // SQL_ASCII keeps any bytes as they come.
        match encodings.iter().find(|encoding| !["UTF8", "SQL_ASCII"].contains(&encoding.as_str())) {
            Some(encoding) => Err(Error::Invalid(format!(
                "the database's encoding is {encoding}, which cannot hold all text; make one with ENCODING 'UTF8', \
                 and move any sessions there with `crossdex store copy`"
            ))),
            None => Ok(()),
        }
    }

    /// Wake-ups from other hosts. Any of them may be lost.
    pub fn signals(&self) -> Option<tokio::sync::mpsc::Receiver<Signal>> {
        match &self.database {
            Database::Sqlite(_) => None,
            Database::Postgres(postgres) => Some(postgres.listen()),
        }
    }

    async fn run<T: Send + 'static, F>(&self, mode: Mode, work: impl FnOnce(Sql) -> F + Send + 'static) -> Done<T>
    where
        F: Future<Output = Done<T>> + Send + 'static,
    {
        let work: Work<T> = Box::new(|sql| work(sql).boxed());
        match &self.database {
            Database::Sqlite(sqlite) => sqlite.run(mode, work).await,
            Database::Postgres(postgres) => postgres.run(mode, work).await,
        }
    }

    async fn read<T: Send + 'static, F>(&self, work: impl FnOnce(Sql) -> F + Send + 'static) -> Result<T>
    where
        F: Future<Output = Done<T>> + Send + 'static,
    {
        Ok(self.run(Mode::Read, work).await?)
    }

    async fn write<T: Send + 'static, F>(&self, work: impl FnOnce(Sql) -> F + Send + 'static) -> Result<T>
    where
        F: Future<Output = Done<T>> + Send + 'static,
    {
        Ok(self.run(Mode::Write, work).await?)
    }

    /// A transaction of one statement, with each of its rows read by `read`.
    async fn rows<T>(
        &self,
        mode: Mode,
        query: &'static str,
        values: Vec<Cell>,
        read: impl Fn(&mut Row) -> Done<T>,
    ) -> Result<Vec<T>> {
        let mut rows = self.run(mode, move |sql| async move { sql.rows(query, values).await }).await?;
        Ok(rows.iter_mut().map(read).collect::<Done<_>>()?)
    }

    /// A transaction of one statement, and how many rows it returned.
    async fn count(&self, mode: Mode, query: &'static str, values: Vec<Cell>) -> Result<usize> {
        Ok(self.rows(mode, query, values, |_| Ok(())).await?.len())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(error) | Fault::InDoubt(error) => error,
            Fault::Unreadable(cause) => Self::Conflict(format!("a stored record cannot be read: {cause}")),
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

fn missing(id: SessionId) -> Error {
    Error::NotFound(format!("there is no session {id}"))
}

async fn number_of(sql: &Sql, id: SessionId) -> Done<u64> {
    sql.row("SELECT number FROM sessions WHERE id = $1", cells![id]).await?.ok_or_else(|| missing(id))?.number()
}
