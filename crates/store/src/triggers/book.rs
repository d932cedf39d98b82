//! Changing a trigger and its open executions, in one transaction that has the trigger to itself.

use crossdex_session::{
    Cause, Error, Execution, Result, SessionId, Target, Time, Trigger, TriggerStatus,
};
use serde::Serialize;
use uuid::Uuid;

use super::{TriggerRows, missing};
use crate::days::DAY_MS;
use crate::fault::{Done, Fault};
use crate::sql::{Cell, Mode, Sql, cells, variant_name};

const EXECUTIONS_KEPT: u64 = 1000;

/// All of a trigger that one transaction may change.
pub struct Book {
    pub trigger: Trigger,
    /// Its open executions in their order. New ones are added here, and those that end stay.
    pub open: Vec<Execution>,
    /// The execution that one of the transaction's keys has fired before.
    pub fired_before: Option<Uuid>,
    /// The execution that those keys stand for from now on.
    pub fired: Option<Uuid>,
    /// In place of what it starts.
    pub target: Option<Target>,
    /// Texts to keep with an execution.
    pub texts: Vec<(Uuid, TextKind, String)>,
    /// More sessions whose cost counts for it.
    pub threads: Vec<SessionId>,
}

/// Which of an execution's texts it is.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TextKind {
    Payload,
    Output,
}

impl Book {
    /// That of a trigger with no open execution.
    pub fn of(trigger: Trigger) -> Self {
        Self {
            trigger,
            open: Vec::new(),
            fired_before: None,
            fired: None,
            target: None,
            texts: Vec::new(),
            threads: Vec::new(),
        }
    }
}

fn unless_taken(fault: Fault) -> Error {
    match fault {
        Fault::Taken => Error::Conflict("there is a trigger with that name already".to_owned()),
        fault => fault.into(),
    }
}

impl TriggerRows {
    /// Stores a new trigger, whose book must have its target.
    pub async fn add(&self, book: Book) -> Result<()> {
        let add = |sql: Sql| async move {
            sql.on_postgres("LOCK TABLE triggers IN EXCLUSIVE MODE")
                .await?;
            let insert = "INSERT INTO triggers (id, number, kind, status, record) \
                SELECT $1, coalesce(max(number), 0) + 1, '', '', '' FROM triggers";
            sql.execute(insert, cells![book.trigger.trigger_id]).await?;
            write(&sql, book, &[], Vec::new()).await
        };
        self.0.run(Mode::Write, add).await.map_err(unless_taken)
    }

    /// Commits all that `change` does, or nothing. `keys` name a firing that must not happen twice.
    pub async fn change<T: Send + 'static>(
        &self,
        id: Uuid,
        keys: Vec<String>,
        change: impl FnOnce(&mut Book) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = move |sql: Sql| async move {
            let mut book = read(&sql, id, &keys).await?;
            let before = book.open.clone();
            let value = change(&mut book)?;
            write(&sql, book, &before, keys).await.map(|()| value)
        };
        self.0.run(Mode::Write, work).await.map_err(unless_taken)
    }
}

async fn read(sql: &Sql, id: Uuid, keys: &[String]) -> Done<Book> {
    // The update takes the row's lock.
    let lock = "UPDATE triggers SET kind = kind WHERE id = $1 RETURNING record";
    let mut row = sql
        .row(lock, cells![id])
        .await?
        .ok_or_else(|| missing(id))?;
    let mut book = Book::of(row.record()?);
    let select =
        "SELECT record FROM executions WHERE is_open = 1 AND trigger_id = $1 ORDER BY number";
    for mut row in sql.rows(select, cells![id]).await? {
        book.open.push(row.record()?);
    }
    let select = "SELECT execution_id FROM firings WHERE trigger_id = $1 AND key = $2";
    for key in keys {
        if let Some(mut row) = sql.row(select, cells![id, key.as_str()]).await? {
            book.fired_before = Some(row.id()?);
        }
    }
    Ok(book)
}

fn columns(trigger: &Trigger) -> Done<Vec<Cell>> {
    let times = match trigger.cause {
        Cause::Cron {
            due, planned_at, ..
        } if trigger.status == TriggerStatus::Active => Some((due, planned_at)),
        _ => None,
    };
    Ok(cells![
        trigger.trigger_id,
        (trigger.status != TriggerStatus::Deleted).then(|| trigger.name.to_lowercase()),
        variant_name(trigger.kind()),
        variant_name(trigger.status),
        trigger.home.clone(),
        times.map(|(due, _)| due),
        times.map(|(_, planned)| planned),
        serde_json::to_string(trigger)?,
    ])
}

/// `before` are the open executions as they were read.
async fn write(sql: &Sql, book: Book, before: &[Execution], keys: Vec<String>) -> Done<()> {
    let id = book.trigger.trigger_id;
    let update = "UPDATE triggers SET name = $2, kind = $3, status = $4, home = $5, due = $6, planned = $7, record = $8 WHERE id = $1";
    sql.execute(update, columns(&book.trigger)?).await?;
    if let Some(target) = &book.target {
        let upsert = "INSERT INTO targets VALUES ($1, $2) ON CONFLICT (trigger_id) DO UPDATE SET record = $2";
        sql.execute(upsert, cells![id, serde_json::to_string(target)?])
            .await?;
    }
    for execution in book
        .open
        .iter()
        .filter(|execution| !before.contains(execution))
    {
        write_execution(sql, execution).await?;
    }
    for (execution, kind, text) in book.texts {
        let days = match kind {
            TextKind::Payload => 7,
            TextKind::Output => 30,
        };
        let values = cells![
            execution,
            variant_name(kind),
            Time::now().0 + days * DAY_MS,
            text.into_bytes()
        ];
        sql.execute(
            "INSERT INTO execution_texts VALUES ($1, $2, $3, $4)",
            values,
        )
        .await?;
    }
    if let Some(execution) = book.fired {
        let rows = keys.into_iter().map(|key| Ok(cells![id, key, execution]));
        sql.execute_each(
            "INSERT INTO firings VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            rows,
        )
        .await?;
    }
    let rows = book
        .threads
        .into_iter()
        .map(|thread| Ok(cells![thread, id, Time::now()]));
    sql.execute_each(
        "INSERT INTO trigger_threads VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        rows,
    )
    .await
}

async fn write_execution(sql: &Sql, execution: &Execution) -> Done<()> {
    let upsert = "INSERT INTO executions (id, trigger_id, number, status, is_open, waits_for, record) VALUES ($1, $2, $3, $4, $5, $6, $7) \
        ON CONFLICT (id) DO UPDATE SET status = $4, is_open = $5, waits_for = $6, record = $7";
    let values = cells![
        execution.execution_id,
        execution.trigger_id,
        execution.number,
        variant_name(execution.status),
        execution.is_open(),
        execution.waits_for,
        serde_json::to_string(execution)?,
    ];
    sql.execute(upsert, values).await?;
    let prune = "DELETE FROM executions WHERE trigger_id = $1 AND number <= $2 AND is_open = 0";
    let last_to_go = execution.number.saturating_sub(EXECUTIONS_KEPT);
    sql.execute(prune, cells![execution.trigger_id, last_to_go])
        .await
}
