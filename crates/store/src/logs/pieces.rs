//! Texts of many megabytes, such as images and huge diffs. They are written ahead of their commit
//! in pieces, so that other sessions commit in between.
//!
//! This is a stored format. In place of the text, its cell holds [`MARK`] and the ids of its first
//! and last piece, with a space between. Each piece is one zstd frame, with its checksum.
//! Pieces past `sessions.last_piece` belong to a commit that never happened, and are written over.

use std::io::{self, Write};
use std::sync::Arc;

use crossdex_session::{Batch, Error, Result};

use super::Logs;
use super::batches::{BatchRows, json_of_event};
use super::packs::off_thread;
use crate::fault::Done;
use crate::leases::Lease;
use crate::sql::{Cell, Row, Sql, cells};

/// No JSON starts like this, and records and frames are JSON.
const MARK: &str = "\x02pieces ";
/// A shorter text gains more in a pack, beside the frames that repeat it.
const LONG: usize = 2 << 20;
const PIECE_BYTES: usize = 1 << 20;

fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    encoder.include_checksum(true)?;
    encoder.write_all(plain)?;
    encoder.finish()
}

fn join(pieces: Vec<Row>) -> Option<String> {
    let mut plain = Vec::new();
    for mut piece in pieces {
        zstd::stream::copy_decode(&piece.bytes().ok()?[..], &mut plain).ok()?;
    }
    String::from_utf8(plain).ok()
}

fn ids_in(cell: &Cell) -> Option<(u64, u64)> {
    let Cell::Text(text) = cell else { return None };
    let (first, last) = text.strip_prefix(MARK)?.split_once(' ')?;
    first.parse().ok().zip(last.parse().ok())
}

/// Puts a long text back into its cell, and tells how many bytes that added.
async fn restore(sql: &Sql, session: u64, cell: &mut Cell) -> Done<usize> {
    let Some((first, last)) = ids_in(cell) else {
        return Ok(0);
    };
    let select = "SELECT data FROM pieces WHERE session = $1 AND id BETWEEN $2 AND $3 ORDER BY id";
    let pieces = sql.rows(select, cells![session, first, last]).await?;
    let is_whole = first.saturating_add(pieces.len() as u64) == last.saturating_add(1);
    *cell = match off_thread(move || join(pieces)).await? {
        Some(text) if is_whole => Cell::Text(text),
        // This is no text, so its row reads as damaged.
        _ => Cell::Bytes(Vec::new()),
    };
    Ok(cell.size())
}

/// For a row that ends with an item's record. Tells how many bytes that added.
pub(super) async fn restore_item(sql: &Sql, session: u64, row: &mut Row) -> Done<usize> {
    match row.0.as_mut_slice().last_mut() {
        Some(record) => restore(sql, session, record).await,
        None => Ok(0),
    }
}

/// Tells how many bytes that added.
pub(super) async fn restore_event(sql: &Sql, session: u64, row: &mut Row) -> Done<usize> {
    let mut added = 0;
    for cell in json_of_event(row.0.as_mut_slice()) {
        added += restore(sql, session, cell).await?;
    }
    Ok(added)
}

impl Logs {
    /// Moves the long texts out of a commit's rows. False if the lease is lost.
    pub(super) async fn write_ahead(
        &self,
        rows: &mut BatchRows,
        batch: &Batch,
        lease: &Lease,
    ) -> Result<bool> {
        let mut count = 0;
        for text in rows.json_texts() {
            if text.len() <= LONG {
                continue;
            }
            let whole = Arc::new(std::mem::take(text));
            let mut ids = Vec::new();
            for start in (0..whole.len()).step_by(PIECE_BYTES) {
                let whole = whole.clone();
                let end = whole.len().min(start + PIECE_BYTES);
                let data = off_thread(move || compress(&whole.as_bytes()[start..end]))
                    .await?
                    .map_err(|error| Error::Unavailable(format!("cannot pack a text: {error}")))?;
                count += 1;
                let Some(id) = self.write_piece(batch, lease, count, data).await? else {
                    return Ok(false);
                };
                ids.push(id);
            }
            *text = format!("{MARK}{} {}", ids[0], ids[ids.len() - 1]);
        }
        rows.pieces = count;
        Ok(true)
    }

    /// Gives the id of the commit's piece at this place, or `None` if the lease is lost.
    async fn write_piece(
        &self,
        batch: &Batch,
        Lease { node, fence }: &Lease,
        place: u64,
        data: Vec<u8>,
    ) -> Result<Option<u64>> {
        // The lock keeps a node that has lost the session from writing over the next one's pieces.
        let lock = "UPDATE sessions SET head = head WHERE id = $1 AND holder = $2 AND fence = $3 AND head = $4 RETURNING number, last_piece";
        let upsert = "INSERT INTO pieces VALUES ($1, $2, $3) ON CONFLICT (session, id) DO UPDATE SET data = excluded.data";
        let head = batch.head - batch.events.len() as u64;
        let held = cells![batch.session.session_id, node.as_str(), *fence, head];
        self.0
            .write_bulk(move |sql| async move {
                let Some(mut row) = sql.row(lock, held).await? else {
                    return Ok(None);
                };
                let session = row.number()?;
                let id = row.number()? + place;
                sql.execute(upsert, cells![session, id, data]).await?;
                Ok(Some(id))
            })
            .await
    }
}
