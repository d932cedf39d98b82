//! Runs work in a transaction of whichever database this is.

use crossdex_session::Result;
use futures_util::FutureExt;

use crate::fault::Done;
use crate::postgres::Postgres;
use crate::sql::{Cell, Mode, Row, Sql, Work};
use crate::sqlite::Sqlite;

pub(crate) enum Database {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

impl Database {
    /// Whether other hosts may use it too.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Runs work in a transaction of this mode.
    pub async fn run<T: Send + 'static, F>(
        &self,
        mode: Mode,
        work: impl FnOnce(Sql) -> F + Send + 'static,
    ) -> Done<T>
    where
        F: Future<Output = Done<T>> + Send + 'static,
    {
        let work: Work<T> = Box::new(|sql| work(sql).boxed());
        match self {
            Self::Sqlite(sqlite) => sqlite.run(mode, work).await,
            Self::Postgres(postgres) => postgres.run(mode, work).await,
        }
    }

    /// Runs work that only reads.
    pub async fn read<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Sql) -> F + Send + 'static,
    ) -> Result<T>
    where
        F: Future<Output = Done<T>> + Send + 'static,
    {
        Ok(self.run(Mode::Read, work).await?)
    }

    /// Runs work that writes.
    pub async fn write<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Sql) -> F + Send + 'static,
    ) -> Result<T>
    where
        F: Future<Output = Done<T>> + Send + 'static,
    {
        Ok(self.run(Mode::Write, work).await?)
    }

    /// Runs work that writes much.
    pub async fn write_bulk<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Sql) -> F + Send + 'static,
    ) -> Result<T>
    where
        F: Future<Output = Done<T>> + Send + 'static,
    {
        Ok(self.run(Mode::Bulk, work).await?)
    }

    /// A transaction of one statement, with each of its rows read by `read`.
    pub async fn rows<T>(
        &self,
        mode: Mode,
        query: &'static str,
        values: Vec<Cell>,
        read: impl Fn(&mut Row) -> Done<T>,
    ) -> Result<Vec<T>> {
        let mut rows = self
            .run(
                mode,
                move |sql| async move { sql.rows(query, values).await },
            )
            .await?;
        Ok(rows.iter_mut().map(read).collect::<Done<_>>()?)
    }

    /// A transaction of one statement, and how many rows it returned.
    pub async fn count(&self, mode: Mode, query: &'static str, values: Vec<Cell>) -> Result<usize> {
        Ok(self.rows(mode, query, values, |_| Ok(())).await?.len())
    }
}
