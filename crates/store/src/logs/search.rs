//! Finding sessions by what was said in them, on each database's own full-text index.

use std::collections::BTreeSet;

use crossdex_session::{Content, Error, Item, Page, Query, Result, Session, SessionRecord};

use super::read::matches;
use super::records::{self, SESSION_COLUMNS};
use super::row_state::RowState::Listed;
use super::tables::SLICE_BYTES;
use super::{Logs, pieces, terms};
use crate::fault::Done;
use crate::sql::{Mode, Row, Sql, cells};

const MOST_TERMS: usize = 100;
/// No item is here, so the name and title are.
const OF_THE_TITLE: u64 = 0;

fn id_of(session: u64, position: u64) -> u64 {
    session << 32 | position
}

fn said_in(item: &Item) -> Option<&str> {
    matches!(item.content, Content::User { .. } | Content::Message { .. })
        .then(|| item.content.text())
}

fn heading(session: &SessionRecord) -> String {
    format!(
        "{}\n{}",
        session.title.as_deref().unwrap_or_default(),
        session.name
    )
}

async fn put(sql: &Sql, session: u64, position: u64, text: &str) -> Done<()> {
    let id = id_of(session, position);
    let terms = Vec::from_iter(terms::of(text)).join(" ");
    sql.execute("DELETE FROM words WHERE id = $1", cells![id])
        .await?;
    sql.execute(
        "INSERT INTO words VALUES ($1, $2, $3)",
        cells![id, session, terms],
    )
    .await
}

pub(super) async fn add_item(sql: &Sql, session: u64, item: &Item) -> Done<()> {
    match said_in(item) {
        Some(text) => put(sql, session, item.position, text).await,
        None => Ok(()),
    }
}

pub(super) async fn add_title(sql: &Sql, number: u64, session: &SessionRecord) -> Done<()> {
    put(sql, number, OF_THE_TITLE, &heading(session)).await
}

/// Before the turns themselves are deleted.
pub(super) async fn forget_from(sql: &Sql, session: u64, run: &str) -> Done<()> {
    let delete = "DELETE FROM words WHERE session = $1 AND id >= $3 + (SELECT position FROM turns WHERE session = $1 AND id = $2)";
    sql.execute(delete, cells![session, run, id_of(session, 0)])
        .await
}

impl Logs {
    pub(super) async fn search(&self, words: &str, query: Query, size: usize) -> Result<Page> {
        let wanted = terms::of(words);
        if wanted.len() > MOST_TERMS {
            return Err(Error::Invalid(format!(
                "search for at most {MOST_TERMS} words"
            )));
        }
        if wanted.is_empty() {
            return Ok(Page::default());
        }
        let before = match query
            .page_token
            .as_deref()
            .filter(|token| !token.is_empty())
        {
            Some(token) => token.parse().map_err(|_| super::read::strange_token())?,
            None => u64::MAX,
        };
        self.catch_up().await?;
        self.0
            .read(move |sql| async move { page_of_hits(&sql, &wanted, &query, before, size).await })
            .await
    }

    /// Indexes the sessions that have no words yet, such as forks and those copied from another store.
    async fn catch_up(&self) -> Result<()> {
        let select = "SELECT number FROM sessions WHERE has_words = 0 AND tentative = 0";
        for number in self
            .0
            .rows(Mode::Read, select, cells![], Row::number)
            .await?
        {
            let mut after = Some(OF_THE_TITLE);
            while let Some(position) = after {
                after = self
                    .0
                    .write(move |sql| async move { add_slice(&sql, number, position).await })
                    .await?;
            }
        }
        Ok(())
    }
}

/// Returns where to go on. It does no harm to index an item twice.
async fn add_slice(sql: &Sql, number: u64, after: u64) -> Done<Option<u64>> {
    // Holds the session still, so that it cannot go back meanwhile.
    let hold = format!(
        "UPDATE sessions SET has_words = 0 WHERE number = $1 AND has_words = 0 RETURNING {SESSION_COLUMNS}"
    );
    let Some(mut session) = sql.row(&hold, cells![number]).await? else {
        return Ok(None);
    };
    let select = "SELECT position, record FROM items WHERE session = $1 AND position > $2 ORDER BY position LIMIT 50";
    let mut last = None;
    let mut restored = 0;
    for mut row in sql
        .rows_within(SLICE_BYTES, select, cells![number, after])
        .await?
    {
        restored += pieces::restore_item(sql, number, &mut row).await?;
        let item = records::item(&mut row, &[])?;
        add_item(sql, number, &item).await?;
        last = Some(item.position);
        if restored > SLICE_BYTES {
            break;
        }
    }
    if last.is_none() {
        add_title(sql, number, &records::session(&mut session)?).await?;
        sql.execute(
            "UPDATE sessions SET has_words = 1 WHERE number = $1",
            cells![number],
        )
        .await?;
    }
    Ok(last)
}

/// The ids of the messages before this one that have all the terms, the last first.
async fn hits(sql: &Sql, wanted: &BTreeSet<String>, before: u64) -> Done<Vec<Row>> {
    // A term holds only letters, digits and marks.
    let each = |form: fn(&String) -> String| wanted.iter().map(form).collect::<Vec<_>>();
    if !sql.0.is_postgres() {
        // The index reads all rows that have a word before it gives one. A common word is in the newest messages.
        let has_each: String = (2..wanted.len() + 2)
            .map(|place| format!(" AND instr(terms, ${place})"))
            .collect();
        let newest = format!(
            "SELECT id FROM (SELECT id, ' ' || terms AS terms FROM words WHERE id < $1 ORDER BY id DESC LIMIT 100) WHERE true{has_each} ORDER BY id DESC"
        );
        let starts = each(|term| format!(" {term}")).into_iter().map(Into::into);
        let rows = sql
            .rows(&newest, cells![before].into_iter().chain(starts).collect())
            .await?;
        if !rows.is_empty() {
            return Ok(rows);
        }
        let select = "SELECT rowid FROM word_index WHERE word_index MATCH $1 AND rowid < $2 ORDER BY rowid DESC LIMIT 500";
        return sql
            .rows(
                select,
                cells![each(|term| format!("\"{term}\"*")).join(" "), before],
            )
            .await;
    }
    // The planner cannot tell how common a word is. A rare one is found by the index, and a common one by walking back.
    let matching = "SELECT id FROM words WHERE array_to_tsvector(string_to_array(terms, ' ')) @@ CAST(CAST($1 AS TEXT) AS tsquery)";
    let values = cells![each(|term| format!("'{term}':*")).join(" & "), before];
    let by_index =
        format!("SELECT id FROM ({matching} AND id + 0 < $2 LIMIT 500) AS few ORDER BY id DESC");
    let few = sql.rows(&by_index, values.clone()).await?;
    if few.len() < 500 {
        return Ok(few);
    }
    sql.rows(
        &format!("{matching} AND id < $2 ORDER BY id DESC LIMIT 500"),
        values,
    )
    .await
}

async fn page_of_hits(
    sql: &Sql,
    wanted: &BTreeSet<String>,
    query: &Query,
    mut before: u64,
    size: usize,
) -> Done<Page> {
    // A plan that is made once for all words would suit only the rare or only the common ones.
    sql.on_postgres("SET LOCAL plan_cache_mode = force_custom_plan")
        .await?;
    let mut page = Page::default();
    loop {
        let rows = hits(sql, wanted, before).await?;
        if rows.is_empty() {
            return Ok(page);
        }
        for mut row in rows {
            let id = row.number()?;
            if id >= before {
                continue;
            }
            if page.sessions.len() == size {
                page.next_page_token = before.to_string();
                return Ok(page);
            }
            let number = id >> 32;
            let position = id & u64::from(u32::MAX);
            before = id_of(number, 0);
            let found = found_in(sql, number, position, wanted).await?;
            page.sessions
                .extend(found.filter(|session| matches(session, query)));
        }
    }
}

async fn found_in(
    sql: &Sql,
    number: u64,
    position: u64,
    wanted: &BTreeSet<String>,
) -> Done<Option<Session>> {
    let select = format!(
        "SELECT {SESSION_COLUMNS}, (SELECT record FROM items WHERE session = $1 AND position = $2) FROM sessions WHERE number = $1 AND tentative = {Listed}"
    );
    let Some(mut row) = sql.row(&select, cells![number, position]).await? else {
        return Ok(None);
    };
    let mut session = Session::from(records::session(&mut row)?);
    pieces::restore_item(sql, number, &mut row).await?;
    let text = row
        .record::<Item>()
        .map_or_else(|_| heading(&session), |item| item.content.text().to_owned());
    session.matching_line = Some(terms::matching_line(&text, wanted));
    Ok(Some(session))
}
