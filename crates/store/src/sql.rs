//! The little that queries need from either database. Parameters are written `$1`, `$2`.

use std::sync::Arc;

use crossdex_session::{SessionId, Time};
use serde::de::DeserializeOwned;

use super::{Done, Fault, Signal, postgres, sqlite};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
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
    pub fn maybe_text(&mut self) -> Done<Option<String>> {
        match self.0.next() {
            Some(Cell::Text(text)) => Ok(Some(text)),
            Some(Cell::Null) => Ok(None),
            _ => Err(wrong_column("text")),
        }
    }

    pub fn maybe_number(&mut self) -> Done<Option<u64>> {
        match self.0.next() {
            Some(Cell::Integer(number @ 0..)) => Ok(Some(number.cast_unsigned())),
            Some(Cell::Null) => Ok(None),
            _ => Err(wrong_column("a count")),
        }
    }

    pub fn maybe_real(&mut self) -> Done<Option<f64>> {
        match self.0.next() {
            Some(Cell::Real(number)) => Ok(Some(number)),
            Some(Cell::Null) => Ok(None),
            _ => Err(wrong_column("a fraction")),
        }
    }

    pub fn text(&mut self) -> Done<String> {
        self.maybe_text()?.ok_or_else(|| wrong_column("text"))
    }

    pub fn number(&mut self) -> Done<u64> {
        self.maybe_number()?.ok_or_else(|| wrong_column("a count"))
    }

    pub fn id(&mut self) -> Done<uuid::Uuid> {
        self.text()?.parse().map_err(|_| wrong_column("an id"))
    }

    pub fn record<T: DeserializeOwned>(&mut self) -> Done<T> {
        Ok(serde_json::from_str(&self.text()?)?)
    }

    /// A unit variant of an enum, stored by its name.
    pub fn variant<T: DeserializeOwned>(&mut self) -> Done<T> {
        Ok(serde_json::from_value(self.text()?.into())?)
    }
}

pub(super) fn variant_name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

/// Rows, until their text is over a budget.
pub(super) struct Collector {
    pub rows: Vec<Row>,
    budget: usize,
}

impl Collector {
    /// False once it is full.
    pub fn add(&mut self, cells: Vec<Cell>) -> bool {
        let size = cells.iter().map(|cell| if let Cell::Text(text) = cell { text.len() } else { 0 }).sum();
        self.budget = self.budget.saturating_sub(size);
        self.rows.push(Row(cells.into_iter()));
        self.budget > 0
    }
}

/// A connection inside a transaction.
pub(super) enum Sql {
    Sqlite(sqlite::Lent),
    Postgres(Arc<postgres::Lent>),
}

impl Sql {
    /// Stops after the row that takes their text past `budget` bytes.
    pub async fn rows_within(&self, budget: usize, query: &str, values: Vec<Cell>) -> Done<Vec<Row>> {
        let mut collector = Collector { rows: Vec::new(), budget };
        match self {
            Self::Sqlite(connection) => connection.query(query, &values, &mut collector)?,
            Self::Postgres(connection) => connection.query(query, &values, &mut collector).await?,
        }
        Ok(collector.rows)
    }

    pub async fn rows(&self, query: &str, values: Vec<Cell>) -> Done<Vec<Row>> {
        self.rows_within(usize::MAX, query, values).await
    }

    pub async fn row(&self, query: &str, values: Vec<Cell>) -> Done<Option<Row>> {
        Ok(self.rows(query, values).await?.into_iter().next())
    }

    pub async fn execute(&self, statement: &str, values: Vec<Cell>) -> Done<()> {
        self.execute_each(statement, [Ok(values)]).await
    }

    /// In no certain order.
    pub async fn execute_each(&self, statement: &str, rows: impl IntoIterator<Item = Done<Vec<Cell>>>) -> Done<()> {
        match self {
            Self::Sqlite(connection) => connection.execute_each(statement, rows),
            Self::Postgres(connection) => {
                connection.execute_each(statement, &rows.into_iter().collect::<Done<Vec<_>>>()?).await
            }
        }
    }

    pub async fn on_postgres(&self, statement: &str) -> Done<()> {
        if matches!(self, Self::Postgres(_)) { self.execute(statement, cells![]).await } else { Ok(()) }
    }

    /// Goes out with the commit.
    pub async fn signal(&self, signal: Signal) -> Done<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(_) => {
                self.execute("SELECT pg_notify('crossdex', $1)", cells![serde_json::to_string(&signal)?]).await
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Cell, Row};

    #[test]
    fn a_column_of_another_type_or_past_the_end_is_an_error() {
        let mut row = Row(vec![Cell::Integer(1), "a".into(), Cell::Null, Cell::Integer(-1), Cell::Null].into_iter());
        assert!(row.text().is_err());
        assert!(row.maybe_number().is_err());
        assert!(row.number().is_err());
        assert!(row.number().is_err());
        assert_eq!(row.maybe_text().unwrap(), None);
        assert!(row.maybe_text().is_err());
    }
}
