//! Writing: events and all that is folded from them go in one transaction.

use crossdex_session::{Body, Change, Content, Error, Event, Result, Session, SessionId, Time};
use rusqlite::{Connection, ErrorCode};
use serde_json::{Value, to_string};

use super::{Done, Fault, Store, number_of};
use crate::environment::Environment;

pub(crate) struct Batch {
    pub session: Session,
    /// Only if it changed.
    pub agent_state: Option<Value>,
    pub head: u64,
    pub open_from: Option<u64>,
    pub events: Vec<(Event, Vec<Change>)>,
}

impl Store {
    /// With a parent, the new session starts as a copy of its log.
    pub async fn create(&self, session: Session, environment: Environment) -> Result<()> {
        self.write(move |connection| {
            let insert = "INSERT INTO sessions (id, name, recency, record, environment, agent_state, head) VALUES (?, ?, ?, ?, ?, 'null', 0)";
            let values = (session.session_id.to_string(), &session.name, session.recency().0, to_string(&session)?, to_string(&environment)?);
            connection.execute(insert, values).map_err(|error| name_taken(error, &session))?;
            let Some(parent) = session.parent_session_id else { return Ok(()) };
            let numbers = (connection.last_insert_rowid(), number_of(connection, parent)?);
            for copy in [
                "UPDATE sessions SET (agent_state, head, open_from) = (SELECT agent_state, head, open_from FROM sessions WHERE number = ?2) WHERE number = ?1",
                "INSERT INTO events SELECT ?1, seq, time, run, body, method, frame, native_thread, native_turn FROM events WHERE session = ?2",
                "INSERT INTO turns SELECT ?1, id, position, record FROM turns WHERE session = ?2",
                "INSERT INTO items SELECT ?1, position, record FROM items WHERE session = ?2",
            ] {
                connection.execute(copy, numbers)?;
            }
            Ok(())
        })
        .await
    }

    pub async fn commit(&self, batch: Batch) -> Result<()> {
        self.write(move |connection| {
            let (session, number) = (&batch.session, number_of(connection, batch.session.session_id)?);
            for (event, changes) in &batch.events {
                add_event(connection, number, event)?;
                changes.iter().try_for_each(|change| add_change(connection, number, change))?;
            }
            let update = "UPDATE sessions SET name = ?, recency = ?, record = ?, head = ?, open_from = ?, agent_state = coalesce(?, agent_state) WHERE number = ?";
            let agent_state = batch.agent_state.as_ref().map(Value::to_string);
            let values = (&session.name, session.recency().0, to_string(session)?, batch.head, batch.open_from, agent_state, number);
            connection.prepare_cached(update)?.execute(values).map(drop).map_err(|error| name_taken(error, session))
        })
        .await
    }

    pub async fn delete(&self, id: SessionId) -> Result<()> {
        self.write(move |connection| {
            Ok(connection.execute("DELETE FROM sessions WHERE number = ?", [number_of(connection, id)?])?)
        })
        .await
        .map(drop)
    }

    /// Every start of a TUI opens a session, and many are never used.
    pub async fn delete_tentative(&self, older_than: Time) -> Result<()> {
        self.write(move |connection| {
            Ok(connection
                .execute("DELETE FROM sessions WHERE recency < ? AND record ->> 'tentative'", [older_than.0])?)
        })
        .await
        .map(drop)
    }
}

fn name_taken(error: rusqlite::Error, session: &Session) -> Fault {
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation) => {
            Error::Conflict(format!("there is a session named {} already", session.name)).into()
        }
        _ => error.into(),
    }
}

fn add_event(connection: &Connection, number: i64, event: &Event) -> Done<()> {
    let source = &event.source;
    let frame = source.frame.as_ref().map(|frame| &*frame.0);
    let values = (
        number,
        event.seq,
        event.timestamp.0,
        &event.run_id,
        to_string(&event.body)?,
        &source.method,
        frame,
        &source.thread,
        &source.turn,
    );
    connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(values)?;
    match &event.body {
        Body::RunStarted { input_key: Some(key), .. } | Body::InputAdded { input_key: Some(key), .. } => {
            connection.execute("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?)", (number, key, &event.run_id))?;
        }
        Body::RolledBack { before_run_id } => {
            for table in ["items", "turns"] {
                let delete = format!(
                    "DELETE FROM {table} WHERE session = ?1 AND position >= (SELECT position FROM turns WHERE session = ?1 AND id = ?2)"
                );
                connection.execute(&delete, (number, before_run_id))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn add_change(connection: &Connection, number: i64, change: &Change) -> Done<()> {
    match change {
        Change::RunBegan(turn) | Change::RunEnded(turn) => {
            connection.prepare_cached("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?)")?.execute((
                number,
                &turn.id,
                turn.position,
                to_string(turn)?,
            ))?;
        }
        Change::ItemFinished { item, cut: true }
            if item.content.text().is_empty() && !matches!(item.content, Content::Tool(_)) => {}
        Change::ItemFinished { item, .. } => {
            connection.prepare_cached("INSERT OR REPLACE INTO items VALUES (?, ?, ?)")?.execute((
                number,
                item.position,
                to_string(item)?,
            ))?;
        }
        Change::ItemOpened(_) => {}
    }
    Ok(())
}
