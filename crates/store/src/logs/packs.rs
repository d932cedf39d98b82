//! Finished turns' events, compressed. Reading them gives exactly the rows that were packed.
//!
//! A pack is a stored format: one zstd frame, with its checksum, of rows of the eight [`COLUMNS`]. A
//! cell is the byte 0 for null, 1 and a number, or 2, a length and that much text. Numbers have
//! eight bytes, the least first.

use std::io::{self, Write};

use crossdex_session::{Error, Result, Time};

use super::Logs;
use super::tables::PACK_EVENTS;
use crate::fault::Done;
use crate::sql::{Cell, Mode, Row, Sql, cells};

const COLUMNS: &str = "seq, time, run, body, method, frame, native_thread, native_turn";
const WIDTH: usize = 8;
/// An agent may repeat all its output in each frame, so a pack must hold many frames to gain.
pub(super) const PACK_BYTES: usize = 4 << 20;
/// Those who follow a turn have read it by then.
const QUIET_MS: u64 = 5000;

fn encode(rows: &[Row]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    for cell in rows.iter().flat_map(|row| row.0.as_slice()) {
        match cell {
            Cell::Null => plain.push(0),
            Cell::Integer(number) => plain.extend([&[1][..], &number.to_le_bytes()].concat()),
            Cell::Text(text) => {
                plain.push(2);
                plain.extend((text.len() as u64).to_le_bytes());
                plain.extend(text.as_bytes());
            }
            Cell::Real(_) | Cell::Bytes(_) => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
    let mut encoder = zstd::Encoder::new(Vec::new(), 3)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(plain.len() as u64))?;
    encoder.window_log(22)?;
    encoder.long_distance_matching(true)?;
    encoder.write_all(&plain)?;
    encoder.finish()
}

fn decode(pack: &[u8]) -> Option<Vec<Row>> {
    let plain = zstd::decode_all(pack).ok()?;
    let mut rest = &plain[..];
    let mut rows = Vec::new();
    while !rest.is_empty() {
        let cells: Option<Vec<_>> = (0..WIDTH).map(|_| next_cell(&mut rest)).collect();
        rows.push(Row(cells?.into_iter()));
    }
    Some(rows)
}

fn next_cell(rest: &mut &[u8]) -> Option<Cell> {
    let kind = *rest.split_off_first()?;
    if kind == 0 {
        return Some(Cell::Null);
    }
    let number = i64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
    if kind == 1 {
        return Some(Cell::Integer(number));
    }
    let text = rest.split_off(..usize::try_from(number).ok()?)?;
    String::from_utf8(text.to_vec()).ok().map(Cell::Text)
}

/// The number that a row starts with.
pub(super) fn seq_of(row: &Row) -> u64 {
    match row.0.as_slice().first() {
        Some(Cell::Integer(seq)) => seq.cast_unsigned(),
        _ => 0,
    }
}

pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))
}

/// The first rows from `start` on, and before `end`: those of one pack, or about `budget` bytes of others.
pub(super) async fn rows_from(
    sql: &Sql,
    session: u64,
    [start, end]: [u64; 2],
    budget: usize,
) -> Done<Vec<Row>> {
    let select = "SELECT last_seq, data FROM packs WHERE session = $1 AND last_seq >= $2 ORDER BY last_seq LIMIT 1";
    let Some(mut pack) = sql.row(select, cells![session, start]).await? else {
        let select = format!(
            "SELECT {COLUMNS} FROM events WHERE session = $1 AND seq >= $2 AND seq < $3 ORDER BY seq"
        );
        // PostgreSQL sends every row that is asked for, wanted or not.
        let end = super::tables::EVENTS
            .end_of_slice(sql, session, [start, end], budget)
            .await?
            .map_or(start, |last| last + 1);
        return sql.rows(&select, cells![session, start, end]).await;
    };
    let last = pack.number()?;
    let data = pack.bytes()?;
    // Each event of a damaged pack reads as damaged.
    let unreadable = || {
        (start..=last)
            .map(|seq| Row(cells![seq, Time(0), None::<&str>, ""].into_iter()))
            .collect()
    };
    let mut rows = off_thread(move || decode(&data))
        .await?
        .unwrap_or_else(unreadable);
    rows.retain(|row| (start..end).contains(&seq_of(row)));
    Ok(rows)
}

/// With the number of its last event. `None` for no rows.
pub(super) async fn pack_of(mut rows: Vec<Row>) -> Result<Option<(u64, Vec<u8>)>> {
    let Some(last) = rows.last().map(seq_of) else {
        return Ok(None);
    };
    for row in rows.iter_mut().filter(|row| row.0.len() != WIDTH) {
        *row = Row(row
            .0
            .by_ref()
            .chain(std::iter::repeat(Cell::Null))
            .take(WIDTH)
            .collect::<Vec<_>>()
            .into_iter());
    }
    let data = off_thread(move || encode(&rows))
        .await?
        .map_err(|error| Error::Unavailable(format!("cannot pack events: {error}")))?;
    Ok(Some((last, data)))
}

impl Logs {
    /// Packs all that is due, a pack at a time. Each is one transaction, so a kill loses nothing. False if none was.
    pub async fn pack(&self) -> Result<bool> {
        // A long run is packed as it goes, and a clock that was once ahead holds nothing up.
        let select = "SELECT number, packed, head FROM sessions WHERE packed < head AND tentative < 2 AND (head > packed + $1 OR \
            (open_from IS NULL AND (SELECT time FROM events WHERE session = number AND seq = head) NOT BETWEEN $2 AND $3))";
        let now = Time::now().0;
        let values = cells![PACK_EVENTS, now.saturating_sub(QUIET_MS), now + QUIET_MS];
        let due = self
            .0
            .rows(Mode::Read, select, values, |row| {
                Ok([row.number()?, row.number()?, row.number()?])
            })
            .await?;
        for &[session, mut packed, head] in &due {
            while packed < head {
                let Some(last) = self.pack_next(session, packed, head).await? else {
                    break;
                };
                packed = last;
            }
        }
        Ok(!due.is_empty())
    }

    /// `None` if another node was quicker, or the session is gone.
    async fn pack_next(&self, session: u64, packed: u64, head: u64) -> Result<Option<u64>> {
        let range = [packed + 1, head.min(packed + PACK_EVENTS) + 1];
        let rows = self
            .0
            .read(move |sql| async move { rows_from(&sql, session, range, PACK_BYTES).await })
            .await?;
        let Some((last, data)) = pack_of(rows).await? else {
            return Ok(None);
        };
        self.0.write_bulk(move |sql| async move {
            let claim = "UPDATE sessions SET packed = $3 WHERE number = $1 AND packed = $2 AND tentative < 2 RETURNING number";
            if sql.row(claim, cells![session, packed, last]).await?.is_none() {
                return Ok(None);
            }
            sql.execute("INSERT INTO packs VALUES ($1, $2, $3)", cells![session, last, data]).await?;
            sql.execute("DELETE FROM events WHERE session = $1 AND seq <= $2", cells![session, last]).await?;
            Ok(Some(last))
        }).await
    }
}
