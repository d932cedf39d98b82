//! Copying and erasing a session a slice at a time, so that other sessions commit in between.

use crossdex_session::{Result, SessionId};

use super::Logs;
use super::packs::{self, PACK_BYTES};
use super::row_state::RowState;
use super::rows::number_of;
use super::tables::{EVENTS, ITEMS, PACKS, PIECES, SLICE_BYTES, TURNS, Table, WORDS};
use crate::sql::{Mode, Row, cells};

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
