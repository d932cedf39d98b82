//! Reading sessions, events and folded turns.

use std::path::PathBuf;

use crossdex_session::{
    Activity, Environment, Error, Event, Item, Page, Query, Result, SessionId, SessionRecord,
    Unfinished,
};

use super::records::{self, SESSION_COLUMNS};
use super::row_state::RowState::Listed;
use super::{Logs, Stored, packs, pieces};
use crate::fault::{Done, Fault};
use crate::logs::rows::{missing, number_of};
use crate::sql::{Cell, Mode, Row, Sql, cells};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;
/// A reader that is far behind takes the log in pieces of about this size.
const BATCH_BYTES: usize = 1 << 20;

impl Logs {
    /// Reads a session's row.
    pub async fn load(&self, id: SessionId) -> Result<Stored> {
        self.0
            .read(move |sql| async move { stored(&sql, id).await })
            .await
    }

    /// The finished item at this place in the history, if it can be read.
    pub async fn item_at(&self, id: SessionId, position: u64) -> Result<Option<Item>> {
        let select = "SELECT number, items.record FROM items JOIN sessions ON number = session WHERE id = $1 AND position = $2";
        self.0
            .read(move |sql| async move {
                let Some(mut row) = sql.row(select, cells![id, position]).await? else {
                    return Ok(None);
                };
                let session = row.number()?;
                pieces::restore_item(&sql, session, &mut row).await?;
                Ok(row.record().ok())
            })
            .await
    }

    /// Reads the variables of a session's manifest.
    pub async fn environment(&self, id: SessionId) -> Result<Environment> {
        let read = |row: &mut Row| {
            let name = row.text()?;
            row.record()
                .map_err(|_| Fault::from(Error::Conflict(records::damage(&name, "environment"))))
        };
        let mut rows = self
            .0
            .rows(
                Mode::Read,
                "SELECT name, environment FROM sessions WHERE id = $1",
                cells![id],
                read,
            )
            .await?;
        rows.pop().ok_or_else(|| missing(id))
    }

    /// The folders of all sessions, but for those below this folder.
    pub async fn workspaces_outside(&self, folder: String) -> Result<Vec<PathBuf>> {
        self.0
            .rows(
                Mode::Read,
                // Two ranges of the index, since `0` is the next sign after the slash.
                "SELECT workspace FROM sessions WHERE workspace < $1 || '/' UNION SELECT workspace FROM sessions WHERE workspace >= $1 || '0'",
                cells![folder],
                |row| Ok(row.text()?.into()),
            )
            .await
    }

    /// How many sessions are in this folder or below it, up to two.
    pub async fn sessions_in(&self, folder: String) -> Result<usize> {
        self.0
            .count(
                Mode::Read,
                "SELECT id FROM sessions WHERE workspace = $1 OR (workspace >= $1 || '/' AND workspace < $1 || '0') LIMIT 2",
                cells![folder],
            )
            .await
    }

    /// Whether a session has this name.
    pub async fn has_name(&self, name: String) -> Result<bool> {
        Ok(self
            .0
            .count(
                Mode::Read,
                "SELECT id FROM sessions WHERE name = $1",
                cells![name.to_lowercase()],
            )
            .await?
            > 0)
    }

    /// How many sessions are listed.
    pub async fn count(&self) -> Result<u64> {
        let select = "SELECT count(*) FROM sessions WHERE tentative = 0";
        let mut counts = self
            .0
            .rows(Mode::Read, select, cells![], Row::number)
            .await?;
        Ok(counts.pop().unwrap_or(0))
    }

    /// The sessions that have a turn open.
    pub async fn at_work(&self) -> Result<Vec<SessionRecord>> {
        let select = format!("SELECT {SESSION_COLUMNS} FROM sessions WHERE open_from IS NOT NULL");
        let read = |sql: Sql| async move {
            let mut rows = sql.rows(&select, cells![]).await?;
            rows.iter_mut()
                .map(records::session)
                .collect::<Done<Vec<_>>>()
        };
        let mut open = self.0.read(read).await?;
        open.retain(|session| session.activity != Activity::Idle);
        Ok(open)
    }

    /// Reads a page of the sessions that match.
    pub async fn list(&self, mut query: Query) -> Result<Page> {
        let size = query
            .page_size
            .filter(|size| *size > 0)
            .unwrap_or(DEFAULT_PAGE)
            .min(LARGEST_PAGE);
        if let Some(words) = query.words.take().filter(|words| !words.trim().is_empty()) {
            return self.search(&words, query, size).await;
        }
        let after: (u64, u64) = match query
            .page_token
            .as_deref()
            .filter(|token| !token.is_empty())
        {
            Some(token) => token
                .split_once('.')
                .and_then(|(recency, number)| recency.parse().ok().zip(number.parse().ok()))
                .ok_or_else(strange_token)?,
            None => (u64::MAX, 0),
        };
        self.0
            .read(move |sql| async move { page_after(&sql, &query, size, after).await })
            .await
    }

    /// The next events after `seq`; none at the end of the log.
    pub async fn events_after(&self, id: SessionId, seq: u64) -> Result<Vec<Event>> {
        self.0
            .read(move |sql| async move {
                let session = number_of(&sql, id).await?;
                let rows =
                    packs::rows_from(&sql, session, [seq + 1, u64::MAX], BATCH_BYTES).await?;
                let mut events = Vec::new();
                let mut restored = 0;
                for mut row in rows {
                    restored += pieces::restore_event(&sql, session, &mut row).await?;
                    events.push(records::event(id, row)?);
                    if restored > BATCH_BYTES {
                        break;
                    }
                }
                Ok(events)
            })
            .await
    }

    /// Up to `limit` events just before `seq`, oldest first.
    pub async fn events_before(&self, id: SessionId, seq: u64, limit: u64) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let mut after = seq.saturating_sub(limit).saturating_sub(1);
        while after + 1 < seq {
            let more = self.events_after(id, after).await?;
            after = more.last().map_or(seq, |last| last.seq);
            events.extend(more.into_iter().filter(|event| event.seq < seq));
        }
        Ok(events)
    }

    /// The run that took the input with this key, if any did.
    pub async fn run_of_input(&self, id: SessionId, key: String) -> Result<Option<String>> {
        let select =
            "SELECT run FROM inputs JOIN sessions ON number = session WHERE id = $1 AND key = $2";
        Ok(self
            .0
            .rows(Mode::Read, select, cells![id, key], Row::text)
            .await?
            .pop())
    }
}

/// The next `size` sessions that match. `after` is the recency and the number of the last one that was given out.
async fn page_after(sql: &Sql, query: &Query, size: usize, mut after: (u64, u64)) -> Done<Page> {
    let (narrowed, values) = narrowing(query, sql.0.is_postgres());
    // Few of a group's rows are passed over.
    let rows = if query.group.is_some() {
        size.next_power_of_two() + 1
    } else {
        256
    };
    let select = format!(
        "{narrowed} SELECT recency, number, {SESSION_COLUMNS} FROM listed \
        WHERE (recency, number) < ($1, $2) AND tentative = {Listed} ORDER BY recency DESC, number DESC LIMIT {rows}"
    );
    let mut page = Page::default();
    let mut token = String::new();
    loop {
        let rows = sql
            .rows(&select, [cells![after.0, after.1], values.clone()].concat())
            .await?;
        if rows.is_empty() {
            return Ok(page);
        }
        for mut row in rows {
            after = (row.number()?, row.number()?);
            let session = records::session(&mut row)?;
            if !matches(&session, query) {
                continue;
            }
            if page.sessions.len() == size {
                page.next_page_token = token;
                return Ok(page);
            }
            token = format!("{}.{}", after.0, after.1);
            page.sessions.push(session.into());
        }
    }
}

pub(super) async fn stored(sql: &Sql, id: SessionId) -> Done<Stored> {
    let select = format!(
        "SELECT {SESSION_COLUMNS}, agent_state, head, open_from, home, holder FROM sessions WHERE id = $1"
    );
    let mut row = sql
        .row(&select, cells![id])
        .await?
        .ok_or_else(|| missing(id))?;
    let mut session = records::session(&mut row)?;
    let agent_state = row.record().unwrap_or_else(|_| {
        session.damage = Some(records::damage(
            &session.name,
            "tie to the agent's own thread",
        ));
        serde_json::Value::Null
    });
    Ok(Stored {
        session,
        agent_state,
        head: row.number()?,
        open_from: row.maybe_number()?,
        home: row.text()?,
        holder: row.maybe_text()?,
    })
}

/// Names `listed` the sessions that an index finds for a query, or else all. With the values for that.
fn narrowing(query: &Query, is_postgres: bool) -> (String, Vec<Cell>) {
    let given = |text: &Option<String>| {
        text.as_ref()
            .map(|text| text.trim().to_lowercase())
            .filter(|text| !text.is_empty())
    };
    let id = if is_postgres {
        r#"id COLLATE "C""#
    } else {
        "id"
    };
    let (condition, value) = match (given(&query.name), given(&query.id_start)) {
        (Some(name), _) => ("name = $3".to_owned(), name),
        (_, Some(start)) => (format!("{id} >= $3 AND {id} < $3 || '~'"), start),
        (None, None) => {
            let of_group = query
                .group
                .map(|group| format!(" WHERE list_group = {}", group as u64));
            let all = format!(
                "WITH listed AS (SELECT * FROM sessions{})",
                of_group.unwrap_or_default()
            );
            return (all, Vec::new());
        }
    };
    // The list would otherwise be walked in its order.
    (
        format!("WITH listed AS MATERIALIZED (SELECT * FROM sessions WHERE {condition})"),
        cells![value],
    )
}

pub(super) fn matches(session: &SessionRecord, query: &Query) -> bool {
    let given = |filter: &Option<String>| {
        filter
            .as_deref()
            .map(|text| text.trim().to_lowercase())
            .filter(|text| !text.is_empty())
    };
    let texts = [&session.name, &session.preview]
        .into_iter()
        .chain(&session.title);
    let status = serde_json::json!(session.status);
    !session.tentative
        && session.unfinished != Some(Unfinished::Making)
        && given(&query.name).is_none_or(|name| session.name.eq_ignore_ascii_case(&name))
        && given(&query.search).is_none_or(|part| {
            texts
                .into_iter()
                .any(|text| text.to_lowercase().contains(&part))
        })
        && given(&query.folder).is_none_or(|part| {
            let name = session.project().file_name().unwrap_or_default();
            name.to_string_lossy().to_lowercase().contains(&part)
        })
        && query
            .group
            .is_none_or(|group| session.damage.is_some() || session.group() == group)
        && given(&query.status)
            .is_none_or(|wanted| wanted == "session_status_all" || status == wanted.to_uppercase())
        && query
            .parent_session_id
            .is_none_or(|parent| session.origin.parent() == Some(parent))
        && query
            .config_id
            .is_none_or(|config| session.config_id == Some(config))
        && query
            .race_id
            .is_none_or(|race| session.race_id == Some(race))
        && query
            .archived
            .is_none_or(|archived| session.archived == archived)
        && query
            .used
            .is_none_or(|used| session.last_run_at.is_some() == used)
}

pub(super) fn strange_token() -> Error {
    Error::Invalid("page_token is not one that this host gave out".to_owned())
}
