//! Writing: events and all that is folded from them go in one transaction, under the session's
//! lease.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{
    Batch, Body, Change, Content, Environment, Error, Event, Origin, Result, SessionId,
    SessionRecord, Time,
};
use serde_json::{Value, to_string};

use super::batches::{BatchRows, is_large};
use super::packs::off_thread;
use super::row_state::RowState::{self, BeingMade, Deleted, Listed, Unused};
use super::{Logs, search};
use crate::fault::{Done, Fault};
use crate::leases::Lease;
use crate::logs::rows::number_of;
use crate::sql::{Cell, Mode, Signal, Sql, cells};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(250);

impl Logs {
    /// Adds a session. A fork starts with a copy of its parent's log.
    pub async fn create(
        &self,
        session: SessionRecord,
        environment: Environment,
        home: String,
    ) -> Result<()> {
        let name = session.name.clone();
        let id = session.session_id;
        let original = match session.origin {
            Origin::Fork(parent) => Some(parent),
            _ => None,
        };
        let created = self.0.run(Mode::Write, move |sql| async move {
            insert(&sql, &session, &environment, home).await
        });
        created.await.map_err(|fault| name_taken(fault, &name))?;
        let Some(parent) = original else {
            return Ok(());
        };
        let copied = self.copy_log(parent, id).await;
        if copied.is_err() {
            self.0
                .write(move |sql| async move { hide(&sql, "id = $1", cells![id]).await })
                .await?;
        }
        copied
    }

    /// False if the lease is lost. An error means that nothing was written: a commit whose fate is
    /// unknown is sent again until the database tells.
    pub async fn commit(&self, batch: &Arc<Batch>, lease: &Lease) -> Result<bool> {
        let mut mode = Mode::Write;
        let mut ready = None;
        if is_large(batch) {
            // Other sessions need not wait while megabytes are written out as JSON.
            let large = batch.clone();
            let mut rows = off_thread(move || BatchRows::of(&large)).await??;
            if !self.write_ahead(&mut rows, batch, lease).await? {
                return Ok(false);
            }
            mode = Mode::Bulk;
            ready = Some(rows);
        }
        let mut is_in_doubt = false;
        loop {
            let sent = batch.clone();
            let ready = ready.clone();
            let lease = lease.clone();
            let write = move |sql| async move {
                apply(
                    &sql,
                    &sent,
                    ready.map_or_else(|| BatchRows::of(&sent), Ok)?,
                    &lease,
                )
                .await
            };
            match self.0.run(mode, write).await {
                Err(Fault::InDoubt(_)) => is_in_doubt = true,
                Err(Fault::Refused(Error::Unavailable(_))) if is_in_doubt => {}
                outcome => return outcome.map_err(|fault| name_taken(fault, &batch.session.name)),
            }
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
        }
    }

    /// False if the lease is lost. The session is gone at once, and its rows then follow.
    pub async fn delete(&self, id: SessionId, Lease { node, fence }: Lease) -> Result<bool> {
        let hidden = self
            .0
            .write(move |sql| async move {
                sql.signal(Signal::Log {
                    session: id,
                    by: node.clone(),
                })
                .await?;
                hide(
                    &sql,
                    "id = $1 AND holder = $2 AND fence = $3",
                    cells![id, node, fence],
                )
                .await
            })
            .await?;
        // The store's upkeep tries again.
        let _ = self.erase_deleted().await;
        Ok(!hidden.is_empty())
    }

    /// Deletes the sessions that nobody holds and nobody will use, and gives their workspaces:
    /// those that a TUI opened before `unused_since` and left empty, and forks that were begun
    /// before `forked_before` and never finished.
    pub async fn delete_abandoned(
        &self,
        unused_since: Time,
        forked_before: Time,
    ) -> Result<Vec<PathBuf>> {
        let abandoned = format!(
            "holder IS NULL AND tentative > {Listed} \
            AND ((tentative = {Unused} AND recency < $1) OR (tentative = {BeingMade} AND recency < $2))"
        );
        self.0
            .write(move |sql| async move {
                hide(&sql, &abandoned, cells![unused_since, forked_before]).await
            })
            .await
    }
}

async fn insert(
    sql: &Sql,
    session: &SessionRecord,
    environment: &Environment,
    home: String,
) -> Done<()> {
    let insert = "INSERT INTO sessions (id, name, recency, tentative, workspace, home, record, environment, agent_state, head, list_group) \
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 'null', 0, $9)";
    let id = session.session_id;
    let values = cells![
        id,
        session.name.to_lowercase(),
        session.recency(),
        RowState::of(session) as u64,
        &*session.workspace.to_string_lossy(),
        home,
        to_string(session)?,
        to_string(environment)?,
        session.group() as u64,
    ];
    sql.execute(insert, values).await?;
    let folder = session.project().to_string_lossy();
    let note = "INSERT INTO threads VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    sql.execute(note, cells![id, session.name.as_str(), &*folder])
        .await?;
    // A fork is indexed later, with all that it has copied.
    if matches!(session.origin, Origin::Fork(_)) {
        return Ok(());
    }
    let number = number_of(sql, id).await?;
    sql.execute(
        "UPDATE sessions SET has_words = 1 WHERE number = $1",
        cells![number],
    )
    .await?;
    search::add_title(sql, number, session).await
}

/// Frees the ids, names and workspaces of these sessions, and wipes their records. Returns the workspaces.
async fn hide(sql: &Sql, condition: &str, values: Vec<Cell>) -> Done<Vec<PathBuf>> {
    let lock = format!(
        "UPDATE sessions SET tentative = {Deleted} WHERE {condition} RETURNING number, id, workspace"
    );
    let wipe = "UPDATE sessions SET id = ' ' || number, name = ' ' || number, workspace = '', record = '', environment = '', \
        agent_state = '', holder = NULL, open_from = NULL, job = NULL WHERE number = $1";
    let unused = "DELETE FROM threads WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM all_usage WHERE thread = $1)";
    let mut workspaces = Vec::new();
    for mut row in sql.rows(&lock, values).await? {
        sql.execute(wipe, cells![row.number()?]).await?;
        sql.execute(unused, cells![row.text()?]).await?;
        workspaces.push(row.text()?.into());
    }
    Ok(workspaces)
}

fn name_taken(fault: Fault, name: &str) -> Error {
    match fault {
        Fault::Taken => Error::Conflict(format!("there is a session named {name} already")),
        fault => fault.into(),
    }
}

async fn apply(
    sql: &Sql,
    batch: &Batch,
    rows: BatchRows,
    Lease { node, fence }: &Lease,
) -> Done<bool> {
    let session = &batch.session;
    let lease = cells![session.session_id, node.as_str(), *fence];
    let update = "UPDATE sessions SET name = $4, recency = $5, tentative = $6, record = $7, head = $8, open_from = $9, \
        agent_state = coalesce($10, agent_state), last_piece = last_piece + $12, list_group = $13, job = $14, waits_for = $15 \
        WHERE id = $1 AND holder = $2 AND fence = $3 AND head = $11 RETURNING number";
    let values = cells![
        session.name.to_lowercase(),
        session.recency(),
        RowState::of(session) as u64,
        to_string(session)?,
        batch.head,
        batch.open_from,
        batch.agent_state.as_ref().map(Value::to_string),
        batch.head - batch.events.len() as u64,
        rows.pieces,
        session.group() as u64,
    ];
    let Some(mut updated) = sql
        .row(
            update,
            [lease.clone(), values, super::jobs::columns(session)].concat(),
        )
        .await?
    else {
        // An earlier try may have gone through.
        return match sql
            .row(
                "SELECT head FROM sessions WHERE id = $1 AND holder = $2 AND fence = $3",
                lease,
            )
            .await?
        {
            Some(mut row) => Ok(row.number()? == batch.head),
            None => Ok(false),
        };
    };
    let number = updated.number()?;
    let mut items = rows.items.into_iter();
    let rows = rows.events.into_iter().map(move |mut row| {
        row.insert(0, number.into());
        Ok(row)
    });
    sql.execute_each(
        "INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        rows,
    )
    .await?;
    for (event, changes) in &batch.events {
        index(sql, number, session, event).await?;
        for change in changes {
            add_change(sql, number, change, items.next().flatten()).await?;
        }
    }
    sql.signal(Signal::Log {
        session: session.session_id,
        by: node.clone(),
    })
    .await
    .map(|()| true)
}

async fn index(sql: &Sql, number: u64, session: &SessionRecord, event: &Event) -> Done<()> {
    match &event.body {
        Body::RunStarted {
            input_key: Some(key),
            ..
        }
        | Body::InputAdded {
            input_key: Some(key),
            ..
        } => {
            let insert = "INSERT INTO inputs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            sql.execute(
                insert,
                cells![
                    number,
                    key.as_str(),
                    event.run_id.as_deref().unwrap_or_default()
                ],
            )
            .await?;
        }
        Body::Updated { title: Some(_), .. } => {
            sql.execute(
                "UPDATE threads SET name = $2 WHERE id = $1",
                cells![session.session_id, session.name.as_str()],
            )
            .await?;
            search::add_title(sql, number, session).await?;
        }
        Body::RolledBack { before_run_id } => {
            search::forget_from(sql, number, before_run_id).await?;
            for table in ["items", "turns"] {
                let delete = format!(
                    "DELETE FROM {table} WHERE session = $1 AND position >= (SELECT position FROM turns WHERE session = $1 AND id = $2)"
                );
                sql.execute(&delete, cells![number, before_run_id.as_str()])
                    .await?;
            }
        }
        _ => {}
    }
    Ok(())
}

async fn add_change(sql: &Sql, number: u64, change: &Change, record: Option<String>) -> Done<()> {
    match change {
        Change::RunBegan(turn) | Change::RunEnded(turn) => {
            let upsert = "INSERT INTO turns VALUES ($1, $2, $3, $4) \
                ON CONFLICT (session, id) DO UPDATE SET position = excluded.position, record = excluded.record";
            sql.execute(
                upsert,
                cells![number, turn.id.as_str(), turn.position, to_string(turn)?],
            )
            .await
        }
        Change::ItemFinished { item, cut: true }
            if item.content.text().is_empty() && !matches!(item.content, Content::Tool(_)) =>
        {
            Ok(())
        }
        Change::ItemFinished { item, .. } => {
            search::add_item(sql, number, item).await?;
            let upsert = "INSERT INTO items VALUES ($1, $2, $3) ON CONFLICT (session, position) DO UPDATE SET record = excluded.record";
            sql.execute(upsert, cells![number, item.position, record])
                .await
        }
        Change::ItemOpened(_) => Ok(()),
    }
}
