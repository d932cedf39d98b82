//! The little that queries need from either database. Parameters are written `$1`, `$2`.

use std::sync::Arc;

use async_trait::async_trait;
use crossdex_session::{SessionId, Time};
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fault::{Done, Fault};

/// One value, on its way to or from a database.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Cell {
    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

macro_rules! cells {
    ($($value:expr),* $(,)?) => { vec![$($crate::sql::Cell::from($value)),*] };
}
pub(super) use cells;

macro_rules! cell_from {
    ($($kind:ty: $value:ident => $cell:expr),* $(,)?) => {
        $(impl From<$kind> for Cell {
            fn from($value: $kind) -> Self {
                $cell
            }
        })*
    };
}

cell_from! {
    u64: number => Cell::Integer(number.try_into().unwrap_or(i64::MAX)),
    bool: flag => Cell::Integer(flag.into()),
    Time: time => time.0.into(),
    f64: number => Cell::Real(number),
    String: text => Cell::Text(text),
    Vec<u8>: bytes => Cell::Bytes(bytes),
    &str: text => Cell::Text(text.to_owned()),
    SessionId: id => Cell::Text(id.to_string()),
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Read from left to right. A column that is missing or of another type is an error.
pub(super) struct Row(pub std::vec::IntoIter<Cell>);

fn wrong_column(wanted: &str) -> Fault {
    Fault::Unreadable(format!("a column does not hold {wanted}"))
}

impl Row {
    /// Takes the next cell, as text or null.
    pub fn maybe_text(&mut self) -> Done<Option<String>> {
        match self.0.next() {
            Some(Cell::Text(text)) => Ok(Some(text)),
            Some(Cell::Null) => Ok(None),
            _ => Err(wrong_column("text")),
        }
    }

    /// Takes the next cell, as a whole number or null.
    pub fn maybe_number(&mut self) -> Done<Option<u64>> {
        match self.0.next() {
            Some(Cell::Integer(number @ 0..)) => Ok(Some(number.cast_unsigned())),
            Some(Cell::Null) => Ok(None),
            _ => Err(wrong_column("a count")),
        }
    }

    /// Takes the next cell, as a number or null.
    pub fn maybe_real(&mut self) -> Done<Option<f64>> {
        match self.0.next() {
            Some(Cell::Real(number)) => Ok(Some(number)),
            Some(Cell::Null) => Ok(None),
            _ => Err(wrong_column("a fraction")),
        }
    }

    /// Takes the next cell, as text.
    pub fn text(&mut self) -> Done<String> {
        self.maybe_text()?.ok_or_else(|| wrong_column("text"))
    }

    /// Takes the next cell, as a whole number.
    pub fn number(&mut self) -> Done<u64> {
        self.maybe_number()?.ok_or_else(|| wrong_column("a count"))
    }

    /// Takes the next cell, as bytes.
    pub fn bytes(&mut self) -> Done<Vec<u8>> {
        match self.0.next() {
            Some(Cell::Bytes(bytes)) => Ok(bytes),
            _ => Err(wrong_column("bytes")),
        }
    }

    /// Takes the next cell, as a UUID.
    pub fn id(&mut self) -> Done<uuid::Uuid> {
        self.text()?.parse().map_err(|_| wrong_column("an id"))
    }

    /// Takes the next cell, as JSON.
    pub fn record<T: DeserializeOwned>(&mut self) -> Done<T> {
        Ok(serde_json::from_str(&self.text()?)?)
    }

    /// A unit variant of an enum, stored by its name.
    pub fn variant<T: DeserializeOwned>(&mut self) -> Done<T> {
        Ok(serde_json::from_value(self.text()?.into())?)
    }
}

pub(super) fn variant_name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// Rows, until their text is over a budget.
pub(super) struct Collector {
    pub rows: Vec<Row>,
    budget: usize,
}

impl Collector {
    /// False once it is full.
    pub fn add(&mut self, cells: Vec<Cell>) -> bool {
        let size = cells.iter().map(Cell::size).sum();
        self.budget = self.budget.saturating_sub(size);
        self.rows.push(Row(cells.into_iter()));
        self.budget > 0
    }
}

/// What a transaction is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// From one snapshot.
    Read,
    Write,
    /// A write of megabytes, whose way to the disk other writers need not wait for.
    Bulk,
    /// Each statement commits by itself, on a connection that no long work can take, so no lock
    /// outlasts it.
    Prompt,
}

/// Boxed, so that the two databases' machinery is compiled once for each type of result.
pub(super) type Work<T> = Box<dyn FnOnce(Sql) -> BoxFuture<'static, Done<T>> + Send>;

/// A wake-up for other nodes.
#[derive(Serialize, Deserialize)]
pub enum Signal {
    /// A log grew, or was deleted.
    Log {
        session: SessionId,
        by: String,
    },
    Mail {
        node: String,
    },
    Reply,
}

/// The values for each run of a statement, made as they are needed.
pub(super) type ValueRows<'r> = &'r mut (dyn Iterator<Item = Done<Vec<Cell>>> + Send);

/// What each database gives for the length of one transaction.
#[async_trait]
pub(super) trait LentConnection: Send + Sync {
    fn is_postgres(&self) -> bool;
    async fn query(&self, query: &str, values: &[Cell], collector: &mut Collector) -> Done<()>;
    /// In no certain order.
    async fn execute_each(&self, statement: &str, rows: ValueRows<'_>) -> Done<()>;
    /// Several statements, with no parameters.
    async fn execute_script(&self, script: &str) -> Done<()>;
}

/// A connection inside a transaction.
#[derive(Clone)]
pub(super) struct Sql(pub Arc<dyn LentConnection>);

impl Sql {
    /// Stops after the row that takes their text past `budget` bytes.
    pub async fn rows_within(
        &self,
        budget: usize,
        query: &str,
        values: Vec<Cell>,
    ) -> Done<Vec<Row>> {
        let mut collector = Collector {
            rows: Vec::new(),
            budget,
        };
        self.0.query(query, &values, &mut collector).await?;
        Ok(collector.rows)
    }

    /// Runs a query, and gives all its rows.
    pub async fn rows(&self, query: &str, values: Vec<Cell>) -> Done<Vec<Row>> {
        self.rows_within(usize::MAX, query, values).await
    }

    /// Runs a query, and gives its one row if it has any.
    pub async fn row(&self, query: &str, values: Vec<Cell>) -> Done<Option<Row>> {
        Ok(self.rows(query, values).await?.into_iter().next())
    }

    /// Runs a statement.
    pub async fn execute(&self, statement: &str, values: Vec<Cell>) -> Done<()> {
        self.execute_each(statement, [Ok(values)]).await
    }

    /// In no certain order.
    pub async fn execute_each(
        &self,
        statement: &str,
        rows: impl IntoIterator<Item = Done<Vec<Cell>>, IntoIter: Send>,
    ) -> Done<()> {
        self.0.execute_each(statement, &mut rows.into_iter()).await
    }

    /// Runs a statement that only PostgreSQL needs.
    pub async fn on_postgres(&self, statement: &str) -> Done<()> {
        if self.0.is_postgres() {
            self.execute(statement, cells![]).await
        } else {
            Ok(())
        }
    }

    /// Goes out with the commit.
    pub async fn signal(&self, signal: Signal) -> Done<()> {
        if !self.0.is_postgres() {
            return Ok(());
        }
        self.execute(
            "SELECT pg_notify('crossdex', $1)",
            cells![serde_json::to_string(&signal)?],
        )
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::{Cell, Row};

    #[test]
    fn a_column_of_another_type_or_past_the_end_is_an_error() {
        let mut row = Row(vec![
            Cell::Integer(1),
            "a".into(),
            Cell::Null,
            Cell::Integer(-1),
            Cell::Null,
        ]
        .into_iter());
        assert!(row.text().is_err());
        assert!(row.maybe_number().is_err());
        assert!(row.number().is_err());
        assert!(row.number().is_err());
        assert_eq!(row.maybe_text().unwrap(), None);
        assert!(row.maybe_text().is_err());
    }
}
