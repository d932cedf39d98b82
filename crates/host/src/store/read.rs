//! Reading sessions, events and folded turns.

use std::collections::HashMap;

use crossdex_session::{Error, Event, Frame, Item, Page, Query, Result, Session, SessionId, Source, Time, Turn};
use rusqlite::{OptionalExtension, Row};

use super::{Done, Store, Stored, missing, number_of, record};
use crate::cursor;
use crate::environment::Environment;

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;
/// A reader that is far behind takes the log in pieces of about this size.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_EVENTS: usize = 1024;

impl Store {
    pub async fn load(&self, id: SessionId) -> Result<Stored> {
        self.read(move |connection| {
            let mut statement = connection.prepare_cached("SELECT * FROM sessions WHERE id = ?")?;
            let mut rows = statement.query([id.to_string()])?;
            let row = rows.next()?.ok_or_else(|| missing(id))?;
            Ok(Stored {
                session: record(row, "record")?,
                agent_state: record(row, "agent_state")?,
                head: row.get("head")?,
                open_from: row.get("open_from")?,
            })
        })
        .await
    }

    pub async fn environment(&self, id: SessionId) -> Result<Environment> {
        self.read(move |connection| {
            let query = "SELECT environment FROM sessions WHERE number = ?";
            connection.query_row_and_then(query, [number_of(connection, id)?], |row| record(row, "environment"))
        })
        .await
    }

    pub async fn has_session_in(&self, folder: String) -> Result<bool> {
        self.read(move |connection| {
            Ok(connection.prepare("SELECT 1 FROM sessions WHERE record ->> 'workspace' = ?")?.exists([folder])?)
        })
        .await
    }

    /// Sessions with a run or an approval that is still open.
    pub async fn unfinished(&self) -> Result<Vec<Session>> {
        self.read(|connection| {
            connection
                .prepare("SELECT record FROM sessions WHERE open_from IS NOT NULL")?
                .query_and_then([], |row| record(row, "record"))?
                .collect()
        })
        .await
    }

    pub async fn list(&self, query: Query) -> Result<Page> {
        let after: (i64, i64) = match query.page_token.as_deref().filter(|token| !token.is_empty()) {
            Some(token) => {
                (token.split_once('.').and_then(|(recency, number)| recency.parse().ok().zip(number.parse().ok())))
                    .ok_or_else(|| Error::Invalid("page_token is not one that this host gave out".to_owned()))?
            }
            None => (i64::MAX, 0),
        };
        let size = query.page_size.filter(|size| *size > 0).unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
        self.read(move |connection| {
            let mut statement = connection.prepare_cached(
                "SELECT * FROM sessions WHERE (recency, number) < (?, ?) ORDER BY recency DESC, number DESC",
            )?;
            let (mut rows, mut page, mut token) = (statement.query(after)?, Page::default(), String::new());
            while let Some(row) = rows.next()? {
                let session = record(row, "record")?;
                if !matches(&session, &query) {
                    continue;
                }
                if page.sessions.len() == size {
                    page.next_page_token = token;
                    break;
                }
                token = format!("{}.{}", row.get::<_, i64>("recency")?, row.get::<_, i64>("number")?);
                page.sessions.push(session);
            }
            Ok(page)
        })
        .await
    }

    /// The next events after `seq`; none at the end of the log.
    pub async fn events_after(&self, id: SessionId, seq: u64, with_frames: bool) -> Result<Vec<Event>> {
        self.read(move |connection| {
            let mut statement =
                connection.prepare_cached("SELECT * FROM events WHERE session = ? AND seq > ? ORDER BY seq")?;
            let (mut rows, mut events, mut bytes) =
                (statement.query((number_of(connection, id)?, seq))?, Vec::new(), 0);
            while let Some(row) = rows.next()?.filter(|_| events.len() < BATCH_EVENTS && bytes < BATCH_BYTES) {
                bytes += row.get_ref("body")?.as_bytes().map_or(0, <[u8]>::len)
                    + row.get_ref("frame")?.as_bytes().map_or(0, <[u8]>::len);
                events.push(event(id, row, with_frames)?);
            }
            Ok(events)
        })
        .await
    }

    /// Up to `limit` events just before `seq`, oldest first.
    pub async fn events_before(&self, id: SessionId, seq: u64, limit: u64, with_frames: bool) -> Result<Vec<Event>> {
        self.read(move |connection| {
            let mut statement = connection
                .prepare_cached("SELECT * FROM events WHERE session = ? AND seq >= ? AND seq < ? ORDER BY seq")?;
            statement
                .query_and_then((number_of(connection, id)?, seq.saturating_sub(limit), seq), |row| {
                    event(id, row, with_frames)
                })?
                .collect()
        })
        .await
    }

    pub async fn turns(&self, id: SessionId) -> Result<Vec<Turn>> {
        self.read(move |connection| {
            let number = number_of(connection, id)?;
            let mut statement =
                connection.prepare_cached("SELECT record FROM turns WHERE session = ? ORDER BY position")?;
            let mut turns: Vec<Turn> =
                statement.query_and_then([number], |row| record(row, "record"))?.collect::<Done<_>>()?;
            let places: HashMap<String, usize> =
                turns.iter().enumerate().map(|(place, turn)| (turn.id.clone(), place)).collect();
            let mut statement =
                connection.prepare_cached("SELECT record FROM items WHERE session = ? ORDER BY position")?;
            for item in statement.query_and_then([number], |row| record::<Item>(row, "record"))? {
                let item = item?;
                if let Some(&place) = places.get(&item.run_id) {
                    turns[place].items.push(item);
                }
            }
            Ok(turns)
        })
        .await
    }

    pub async fn run_of_input(&self, id: SessionId, key: String) -> Result<Option<String>> {
        self.read(move |connection| {
            let mut statement = connection.prepare_cached("SELECT run FROM inputs WHERE session = ? AND key = ?")?;
            Ok(statement.query_row((number_of(connection, id)?, key), |row| row.get(0)).optional()?)
        })
        .await
    }

    pub async fn has_name(&self, name: String) -> Result<bool> {
        self.read(move |connection| {
            Ok(connection.prepare_cached("SELECT 1 FROM sessions WHERE name = ?")?.exists([name])?)
        })
        .await
    }
}

fn matches(session: &Session, query: &Query) -> bool {
    let given = |filter: &Option<String>| {
        filter.as_deref().map(|text| text.trim().to_lowercase()).filter(|text| !text.is_empty())
    };
    let texts = [&session.name, &session.preview].into_iter().chain(&session.title);
    let status = serde_json::json!(session.status);
    !session.tentative
        && given(&query.name).is_none_or(|name| session.name.eq_ignore_ascii_case(&name))
        && given(&query.search).is_none_or(|part| texts.into_iter().any(|text| text.to_lowercase().contains(&part)))
        && given(&query.status).is_none_or(|wanted| wanted == "session_status_all" || status == wanted.to_uppercase())
        && query.parent_session_id.is_none_or(|parent| session.parent_session_id == Some(parent))
        && query.archived.is_none_or(|archived| session.archived == archived)
        && query.used.is_none_or(|used| session.last_run_at.is_some() == used)
}

fn event(session_id: SessionId, row: &Row<'_>, with_frames: bool) -> Done<Event> {
    let (seq, timestamp) = (row.get("seq")?, Time(row.get("time")?));
    let mut source = Source { method: row.get("method")?, ..Source::default() };
    if with_frames {
        source.frame = row.get::<_, Option<String>>("frame")?.map(Frame::from);
        (source.thread, source.turn) = (row.get("native_thread")?, row.get("native_turn")?);
    }
    Ok(Event {
        event_id: cursor::event_id(session_id, timestamp, seq),
        session_id,
        run_id: row.get("run")?,
        seq,
        timestamp,
        body: record(row, "body")?,
        source,
    })
}
