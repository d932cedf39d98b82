//! Copying and erasing a session a slice at a time, so that other sessions commit in between.

use crossdex_session::{Result, SessionId};

use super::Logs;
use super::packs::{self, PACK_BYTES, PACK_EVENTS};
use super::row_state::RowState;
use super::rows::number_of;
use crate::fault::Done;
use crate::sql::{Mode, Row, Sql, cells};

pub(super) const SLICE_BYTES: usize = 1 << 20;

/// A table with many rows for each session.
#[derive(Clone, Copy)]
pub(super) struct Table {
    name: &'static str,
    /// Orders a session's rows.
    key: &'static str,
    bytes: &'static str,
    most_rows: u64,
}

pub(super) const EVENTS: Table = Table {
    name: "events",
    key: "seq",
    bytes: "octet_length(body) + coalesce(octet_length(frame), 0)",
    most_rows: PACK_EVENTS,
};
const PACKS: Table = Table {
    name: "packs",
    key: "last_seq",
    bytes: "octet_length(data)",
    most_rows: 1000,
};
const PIECES: Table = Table {
    name: "pieces",
    key: "id",
    bytes: "octet_length(data)",
    most_rows: 1000,
};
const TURNS: Table = Table {
    name: "turns",
    key: "position",
    bytes: "octet_length(record)",
    most_rows: 1000,
};
const ITEMS: Table = Table {
    name: "items",
    key: "position",
    bytes: "octet_length(record)",
    most_rows: 1000,
};
/// Taking a term out of the index costs far more than its bytes.
const WORDS: Table = Table {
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

impl Logs {
    /// Fills an unfinished fork with its parent's log as it is now. The parent's run may go on meanwhile.
    pub(super) async fn copy_log(&self, parent: SessionId, child: SessionId) -> Result<()> {
        let (from, to, head, agent_state, open_from) = self
            .0
            .read(move |sql| async move {
                let from = number_of(&sql, parent).await?;
                let to = number_of(&sql, child).await?;
                let select = "SELECT head, agent_state, open_from FROM sessions WHERE number = $1";
                let mut row = sql
                    .row(select, cells![from])
                    .await?
                    .ok_or_else(|| super::rows::missing(parent))?;
                Ok((from, to, row.number()?, row.text()?, row.maybe_number()?))
            })
            .await?;
        let mut next = 1;
        while next <= head {
            let rows = self
                .0
                .read(move |sql| async move {
                    packs::rows_from(&sql, from, [next, head + 1], PACK_BYTES).await
                })
                .await?;
            let Some((last, data)) = packs::pack_of(rows).await? else {
                return Err(super::rows::missing(parent));
            };
            self.0
                .write_bulk(move |sql| async move {
                    sql.execute(
                        "INSERT INTO packs VALUES ($1, $2, $3)",
                        cells![to, last, data],
                    )
                    .await
                })
                .await?;
            next = last + 1;
        }
        for (table, columns) in [(TURNS, "id, position, record"), (ITEMS, "position, record")] {
            let copy = format!(
                "INSERT INTO {0} SELECT $4, {columns} FROM {0} WHERE session = $1 AND position BETWEEN $2 AND $3",
                table.name
            );
            self.in_slices(table, from, head + 1, copy, Some(to))
                .await?;
        }
        // Last, since an item that was just copied may have finished after `head`.
        let copy = "INSERT INTO pieces SELECT $4, id, data FROM pieces WHERE session = $1 AND id BETWEEN $2 AND $3";
        self.in_slices(PIECES, from, u64::MAX, copy.to_owned(), Some(to))
            .await?;
        let finish = "UPDATE sessions SET head = $2, packed = $2, agent_state = $3, open_from = $4, \
            last_piece = (SELECT coalesce(max(id), 0) FROM pieces WHERE session = $1) WHERE number = $1";
        self.0
            .write_bulk(move |sql| async move {
                // A parent that was deleted meanwhile may have been copied only in part.
                number_of(&sql, parent).await?;
                sql.execute(finish, cells![to, head, agent_state, open_from])
                    .await
            })
            .await
    }

    /// Removes the rows of deleted sessions, also those that a kill left. False if there were none.
    pub async fn erase_deleted(&self) -> Result<bool> {
        let select = "SELECT number FROM sessions WHERE tentative > 0 AND tentative = $1";
        let deleted = self
            .0
            .rows(
                Mode::Read,
                select,
                cells![RowState::Deleted as u64],
                Row::number,
            )
            .await?;
        for &session in &deleted {
            for table in [EVENTS, PACKS, PIECES, ITEMS, WORDS, TURNS] {
                let delete = format!(
                    "DELETE FROM {} WHERE session = $1 AND {} BETWEEN $2 AND $3",
                    table.name, table.key
                );
                self.in_slices(table, session, u64::MAX, delete, None)
                    .await?;
            }
            self.0
                .count(
                    Mode::Write,
                    "DELETE FROM sessions WHERE number = $1 RETURNING number",
                    cells![session],
                )
                .await?;
        }
        Ok(!deleted.is_empty())
    }

    /// `statement` gets the session, the first and last key of a slice, and any `other` session.
    async fn in_slices(
        &self,
        table: Table,
        session: u64,
        end: u64,
        statement: String,
        other: Option<u64>,
    ) -> Result<()> {
        let mut start = 0;
        while let Some(last) = self
            .0
            .read(move |sql| async move {
                table
                    .end_of_slice(&sql, session, [start, end], SLICE_BYTES)
                    .await
            })
            .await?
        {
            let statement = statement.clone();
            let mut values = cells![session, start, last];
            values.extend(other.map(Into::into));
            self.0
                .write_bulk(move |sql| async move { sql.execute(&statement, values).await })
                .await?;
            start = last + 1;
        }
        Ok(())
    }
}
