//! The tables that have many rows for each session.

use crate::fault::Done;
use crate::sql::{Sql, cells};

pub(super) const PACK_EVENTS: u64 = 4096;
pub(super) const SLICE_BYTES: usize = 1 << 20;

/// A table with many rows for each session.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub name: &'static str,
    /// Orders a session's rows.
    pub key: &'static str,
    pub bytes: &'static str,
    pub most_rows: u64,
}

pub(super) const EVENTS: Table = Table {
    name: "events",
    key: "seq",
    bytes: "octet_length(body) + coalesce(octet_length(frame), 0)",
    most_rows: PACK_EVENTS,
};
pub(super) const PACKS: Table = Table {
    name: "packs",
    key: "last_seq",
    bytes: "octet_length(data)",
    most_rows: 1000,
};
pub(super) const PIECES: Table = Table {
    name: "pieces",
    key: "id",
    bytes: "octet_length(data)",
    most_rows: 1000,
};
pub(super) const TURNS: Table = Table {
    name: "turns",
    key: "position",
    bytes: "octet_length(record)",
    most_rows: 1000,
};
pub(super) const ITEMS: Table = Table {
    name: "items",
    key: "position",
    bytes: "octet_length(record)",
    most_rows: 1000,
};
/// Taking a term out of the index costs far more than its bytes.
pub(super) const WORDS: Table = Table {
    name: "words",
    key: "id",
    bytes: "octet_length(terms) * 100",
    most_rows: 100,
};

impl Table {
    /// The key of the last row that fits, from `start` on and before `end`. The first always does.
    pub async fn end_of_slice(
        self,
        sql: &Sql,
        session: u64,
        [start, end]: [u64; 2],
        budget: usize,
    ) -> Done<Option<u64>> {
        let Self {
            name,
            key,
            bytes,
            most_rows,
        } = self;
        let select = format!(
            "SELECT {key}, CAST({bytes} AS BIGINT) FROM {name} WHERE session = $1 AND {key} >= $2 AND {key} < $3 ORDER BY {key} LIMIT {most_rows}"
        );
        let mut last = None;
        let mut used = 0;
        for mut row in sql.rows(&select, cells![session, start, end]).await? {
            if used >= budget as u64 {
                break;
            }
            last = Some(row.number()?);
            used += row.number()?;
        }
        Ok(last)
    }
}
