//! PostgreSQL, which several hosts share. Everything is in the schema `crossdex`.

mod cells;
mod settings;
mod url;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::Error;
use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, Runtime};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio_postgres::AsyncMessage;
use tokio_postgres::error::SqlState;

use self::settings::{ConnectionSettings, cause};
use crate::fault::{Done, Fault, OpenError};
use crate::sql::{Cell, Collector, LentConnection, Mode, Signal, Sql, ValueRows, Work, cells};

pub use self::url::PostgresUrl;

/// Released ones never change.
const MIGRATIONS: [&str; 6] = [
    include_str!("v1.sql"),
    include_str!("v2.sql"),
    include_str!("v3.sql"),
    include_str!("v4.sql"),
    include_str!("v5.sql"),
    include_str!("v6.sql"),
];
const CONNECTIONS: usize = 8;
const PROMPT_CONNECTIONS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(10);
const RECONNECT_AFTER: Duration = Duration::from_millis(250);
/// The timeout is under a lease, so that the locks of a frozen node are gone before another takes
/// over.
/// A plan that was made while a table was small would go on reading all of it.
const SET_UP: &str = "SET search_path = crossdex; SET idle_in_transaction_session_timeout = '4s'; SET client_min_messages = error; \
    SET enable_seqscan = off; SET jit = off";

pub(super) struct Postgres {
    settings: ConnectionSettings,
    pool: Pool,
    prompt: Pool,
}

/// Closed, and so rolled back, unless its transaction came to an end.
pub(super) struct PostgresConnection {
    client: Option<Object>,
    is_clean: AtomicBool,
}

impl Postgres {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &PostgresUrl) -> Result<Self, OpenError> {
        let settings = ConnectionSettings::from_url(url).map_err(OpenError::Connection)?;
        let pool = |size| {
            let set_up = Hook::async_fn(|client, _| {
                Box::pin(async {
                    client
                        .batch_execute(SET_UP)
                        .await
                        .map_err(HookError::Backend)
                })
            });
            let builder =
                Pool::builder(Manager::new(settings.config.clone(), settings.tls.clone()))
                    .max_size(size);
            let builder = builder
                .runtime(Runtime::Tokio1)
                .wait_timeout(Some(PATIENCE))
                .create_timeout(Some(PATIENCE));
            builder
                .post_create(set_up)
                .build()
                .map_err(|error| OpenError::Connection(error.to_string()))
        };
        let postgres = Self {
            pool: pool(CONNECTIONS)?,
            prompt: pool(PROMPT_CONNECTIONS)?,
            settings,
        };
        drop(
            postgres
                .pool
                .get()
                .await
                .map_err(|error| OpenError::Connection(postgres.settings.advice(&cause(&error))))?,
        );
        let found = postgres
            .run(Mode::Write, Box::new(|sql| Box::pin(migrate(sql))))
            .await
            .map_err(Error::from)?;
        if found > MIGRATIONS.len() {
            Err(OpenError::Newer {
                found,
                known: MIGRATIONS.len(),
            })
        } else {
            Ok(postgres)
        }
    }

    /// Runs work in a transaction of this mode.
    pub async fn run<T>(&self, mode: Mode, work: Work<T>) -> Done<T> {
        let pool = if mode == Mode::Prompt {
            &self.prompt
        } else {
            &self.pool
        };
        let client = pool.get().await.map_err(|error| away(&error))?;
        let lent = Arc::new(PostgresConnection {
            client: Some(client),
            is_clean: false.into(),
        });
        let client = lent.client()?;
        match mode {
            Mode::Read => {
                client
                    .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                    .await?
            }
            Mode::Write | Mode::Bulk => {
                client
                    .batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED")
                    .await?
            }
            Mode::Prompt => {}
        }
        let outcome = work(Sql(lent.clone())).await;
        let ended = match &outcome {
            _ if mode == Mode::Prompt => Ok(()),
            Ok(_) => client.batch_execute("COMMIT").await,
            Err(_) => client.batch_execute("ROLLBACK").await,
        };
        lent.is_clean.store(ended.is_ok(), Ordering::Relaxed);
        outcome.and_then(|value| {
            ended
                .map(|()| value)
                .map_err(|error| Fault::InDoubt(away(&error)))
        })
    }

    /// Until the receiver is dropped.
    pub fn listen(&self) -> mpsc::Receiver<Signal> {
        let (sender, signals) = mpsc::channel(1024);
        let settings = self.settings.clone();
        tokio::spawn(async move {
            while !sender.is_closed() {
                tokio::select! { _ = pass_signals(&settings, &sender) => {}, () = sender.closed() => {} }
                tokio::time::sleep(RECONNECT_AFTER).await;
            }
        });
        signals
    }
}

async fn pass_signals(
    settings: &ConnectionSettings,
    sender: &mpsc::Sender<Signal>,
) -> Result<(), tokio_postgres::Error> {
    let (client, mut connection) = settings.config.connect(settings.tls.clone()).await?;
    let mut messages = stream::poll_fn(|context| connection.poll_message(context));
    let passing = async {
        while let Some(message) = messages.try_next().await? {
            if let AsyncMessage::Notification(notification) = message
                && let Ok(signal) = serde_json::from_str(notification.payload())
            {
                let _ = sender.send(signal).await;
            }
        }
        Ok(())
    };
    tokio::try_join!(client.batch_execute("LISTEN crossdex"), passing).map(drop)
}

/// The version that was found. Nodes that start together take turns.
async fn migrate(sql: Sql) -> Done<usize> {
    sql.execute(
        "SELECT pg_advisory_xact_lock(hashtext('crossdex'))",
        cells![],
    )
    .await?;
    // Asked first, since even IF NOT EXISTS needs the right to create a schema.
    if sql
        .row(
            "SELECT CAST(nspname AS TEXT) FROM pg_namespace WHERE nspname = 'crossdex'",
            cells![],
        )
        .await?
        .is_none()
    {
        sql.execute("CREATE SCHEMA crossdex", cells![]).await?;
    }
    sql.execute(
        "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)",
        cells![],
    )
    .await?;
    let newest = sql
        .row("SELECT coalesce(max(version), 0) FROM migrations", cells![])
        .await?;
    let found = newest.map_or(Ok(0), |mut row| row.number())? as usize;
    for (migration, reached) in MIGRATIONS.iter().zip(1u64..).skip(found) {
        sql.0.execute_script(migration).await?;
        sql.execute("INSERT INTO migrations VALUES ($1)", cells![reached])
            .await?;
    }
    Ok(found)
}

impl PostgresConnection {
    fn client(&self) -> Done<&Object> {
        Ok(self
            .client
            .as_ref()
            .ok_or_else(|| Error::Unavailable("the connection was closed".to_owned()))?)
    }
}

#[async_trait]
impl LentConnection for PostgresConnection {
    fn is_postgres(&self) -> bool {
        true
    }

    async fn execute_script(&self, script: &str) -> Done<()> {
        Ok(self.client()?.batch_execute(script).await?)
    }

    async fn query(&self, query: &str, values: &[Cell], collector: &mut Collector) -> Done<()> {
        let client = self.client()?;
        let mut rows = client
            .query_raw(&client.prepare_cached(query).await?, values)
            .await?
            .boxed();
        while let Some(row) = rows.try_next().await?
            && collector.add(
                (0..row.len())
                    .map(|column| row.try_get(column))
                    .collect::<Result<_, _>>()?,
            )
        {}
        Ok(())
    }

    /// All are sent before any answer is awaited.
    async fn execute_each(&self, statement: &str, rows: ValueRows<'_>) -> Done<()> {
        let rows = rows.collect::<Done<Vec<_>>>()?;
        let client = self.client()?;
        let statement = client.prepare_cached(statement).await?;
        let sent: Vec<_> = rows
            .iter()
            .map(|values| client.execute_raw(&statement, values))
            .collect();
        Ok(try_join_all(sent).await.map(drop)?)
    }
}

impl Drop for PostgresConnection {
    fn drop(&mut self) {
        drop(
            self.client
                .take_if(|_| !*self.is_clean.get_mut())
                .map(Object::take),
        );
    }
}

fn away(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Unavailable(format!(
        "the session database is unavailable ({}); try again in a moment",
        cause(error)
    ))
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.code() == Some(&SqlState::UNIQUE_VIOLATION) {
            Self::Taken
        } else {
            away(&error).into()
        }
    }
}
