//! Reading a history, or only a part of it.

use std::collections::HashMap;

use crossdex_session::{Excerpt, Item, Result, SessionId, Turn};

use super::read::stored;
use super::rows::number_of;
use super::{Logs, Stored, pieces, records};
use crate::fault::Done;
use crate::sql::{Row, Sql, cells};

/// A session's row and some of its turns, as they were at one moment.
pub struct History {
    pub stored: Stored,
    pub turns: Vec<Turn>,
    pub turn_count: u64,
}

/// Positions from `start` on, and before `end`.
#[derive(Clone, Copy)]
struct Stretch {
    session: u64,
    start: u64,
    end: u64,
}

impl Stretch {
    /// In order: the first `most`, or the last.
    async fn rows(self, sql: &Sql, what: &str, most: u64, from_the_end: bool) -> Done<Vec<Row>> {
        let order = if from_the_end { "DESC" } else { "ASC" };
        let select = format!(
            "SELECT {what} WHERE session = $1 AND position >= $2 AND position < $3 ORDER BY position {order} LIMIT $4"
        );
        let mut rows = sql
            .rows(&select, cells![self.session, self.start, self.end, most])
            .await?;
        if from_the_end {
            rows.reverse();
        }
        Ok(rows)
    }

    async fn turns(self, sql: &Sql, most: u64, from_the_end: bool) -> Done<Vec<Turn>> {
        self.rows(sql, "id, position, record FROM turns", most, from_the_end)
            .await?
            .iter_mut()
            .map(records::turn)
            .collect()
    }

    /// From the first of these turns to the end of the last.
    async fn covering(self, sql: &Sql, turns: &[Turn]) -> Done<Self> {
        let (Some(first), Some(last)) = (turns.first(), turns.last()) else {
            return Ok(Self { end: 0, ..self });
        };
        let next = Self {
            start: last.position + 1,
            end: u64::MAX,
            ..self
        }
        .turns(sql, 1, false)
        .await?;
        Ok(Self {
            start: first.position,
            end: next.first().map_or(u64::MAX, |next| next.position),
            ..self
        })
    }
}

impl Logs {
    /// For work that needs all of it.
    pub async fn history(&self, id: SessionId) -> Result<(Stored, Vec<Turn>)> {
        let History { stored, turns, .. } = self.excerpt(id, Excerpt::default()).await?;
        Ok((stored, turns))
    }

    /// Reads a part of a session's history.
    pub async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<History> {
        self.0
            .read(move |sql| async move {
                let session = number_of(&sql, id).await?;
                let count = sql
                    .row(
                        "SELECT count(*) FROM turns WHERE session = $1",
                        cells![session],
                    )
                    .await?;
                let turn_count = count.map_or(Ok(0), |mut row| row.number())?;
                Ok(History {
                    turns: turns_of(&sql, session, &wanted).await?,
                    stored: stored(&sql, id).await?,
                    turn_count,
                })
            })
            .await
    }
}

async fn turns_of(sql: &Sql, session: u64, wanted: &Excerpt) -> Done<Vec<Turn>> {
    let mut stretch = Stretch {
        session,
        start: wanted.from.unwrap_or(0),
        end: wanted.before.unwrap_or(u64::MAX),
    };
    let from_the_end = wanted.from.is_none();
    let most_items = wanted.items.unwrap_or(u64::MAX);
    if let Some(run) = &wanted.run_id {
        let select = "SELECT id, position, record FROM turns WHERE session = $1 AND id = $2";
        let turn = sql
            .row(select, cells![session, run.as_str()])
            .await?
            .map(|mut row| records::turn(&mut row))
            .transpose()?;
        let own = stretch.covering(sql, turn.as_slice()).await?;
        stretch.start = stretch.start.max(own.start);
        stretch.end = stretch.end.min(own.end);
    }
    let mut turns = None;
    if let Some(most) = wanted.turns {
        let chosen = turns.insert(stretch.turns(sql, most, from_the_end).await?);
        let covered = stretch.covering(sql, chosen).await?;
        stretch = Stretch {
            end: covered.end.min(stretch.end),
            ..covered
        };
    }
    let rows = stretch
        .rows(sql, "position, record FROM items", most_items, from_the_end)
        .await?;
    let is_cut = rows.len() as u64 == most_items;
    let mut turns = match turns {
        Some(turns) => turns,
        None => {
            let position = |row: Option<&Row>| {
                if is_cut {
                    row.map(super::packs::seq_of)
                } else {
                    None
                }
            };
            match from_the_end {
                true => stretch.start = position(rows.first()).unwrap_or(stretch.start),
                false => stretch.end = position(rows.last()).map_or(stretch.end, |last| last + 1),
            }
            // The first item's turn may have begun earlier.
            let earlier = Stretch {
                start: 0,
                end: stretch.start,
                ..stretch
            }
            .turns(sql, 1, true)
            .await?;
            [earlier, stretch.turns(sql, u64::MAX, false).await?].concat()
        }
    };
    let places: HashMap<String, usize> = turns
        .iter()
        .enumerate()
        .map(|(place, turn)| (turn.id.clone(), place))
        .collect();
    for mut row in rows {
        pieces::restore_item(sql, session, &mut row).await?;
        let item: Item = records::item(&mut row, &turns)?;
        if let Some(&place) = places.get(&item.run_id) {
            turns[place].items.push(item);
        }
    }
    Ok(turns)
}
