//! Copying one store into an empty one, in one transaction that commits only if both then read the
//! same.

use std::sync::Arc;

use crossdex_session::{Error, Result};
use sha2::{Digest, Sha256};

use super::Store;
use crate::fault::Done;
use crate::sql::{Cell, Mode, Sql, cells};

const PAGE_BYTES: usize = 4 << 20;

/// Each with its key's columns and its other ones. Leases and mail belong to running hosts,
/// and the search index and `spending` are made again.
const TABLES: [(&str, &str, &str); 21] = [
    (
        "sessions",
        "number",
        "id, name, recency, tentative, workspace, home, record, agent_state, environment, head, open_from, packed, last_piece, job, waits_for, list_group",
    ),
    (
        "events",
        "session, seq",
        "time, run, body, method, frame, native_thread, native_turn",
    ),
    ("packs", "session, last_seq", "data"),
    ("pieces", "session, id", "data"),
    ("turns", "session, id", "position, record"),
    ("items", "session, position", "record"),
    ("inputs", "session, key", "run"),
    ("tokens", "hash", "kind, name, scope, created, expires"),
    ("token_limits", "hash", "daily_cost"),
    ("threads", "id", "name, folder"),
    ("push_key", "id", "key"),
    ("subscriptions", "endpoint", "token, record"),
    ("configs", "id", "number, name, record"),
    (
        "triggers",
        "id",
        "number, name, kind, status, home, due, planned, record",
    ),
    ("targets", "trigger_id", "record"),
    (
        "executions",
        "id",
        "trigger_id, number, status, is_open, waits_for, record",
    ),
    ("execution_texts", "execution_id, kind", "expires, data"),
    ("firings", "trigger_id, key", "execution_id"),
    ("trigger_threads", "thread, trigger_id", "added"),
    (
        "request_sums",
        "time, model, thread, token",
        "requests, failed, input, cached, output, reasoning, cost, unpriced, estimated",
    ),
    (
        "requests",
        "id",
        "time, model, thread, token, outcome, input, cached, output, reasoning, cost, took, first_token, repairs, error, status",
    ),
];

/// The same for the same rows in any order, since the databases sort text differently.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u128,
}

impl Store {
    /// How many rows each table had.
    pub async fn copy_to(&self, target: Arc<Self>) -> Result<Vec<(&'static str, u64)>> {
        if self.is_shared()
            && self
                .database
                .count(
                    Mode::Read,
                    "SELECT id FROM nodes WHERE expires > now_ms()",
                    cells![],
                )
                .await?
                > 0
        {
            return Err(Error::Conflict(
                "a host is using the source; stop every node first".to_owned(),
            ));
        }
        target.check_holds_any_text().await?;
        self.copy_snapshot_to(target).await
    }

    /// The store as it is at one moment, whatever hosts do meanwhile.
    pub(super) async fn copy_snapshot_to(
        &self,
        target: Arc<Self>,
    ) -> Result<Vec<(&'static str, u64)>> {
        self.database
            .read(|from| async move {
                target
                    .database
                    .run(Mode::Write, |to| async move { copy(&from, &to).await })
                    .await
            })
            .await
    }
}

async fn copy(from: &Sql, to: &Sql) -> Done<Vec<(&'static str, u64)>> {
    for sql in [from, to] {
        sql.on_postgres("SET LOCAL idle_in_transaction_session_timeout = 0")
            .await?;
    }
    // Each change of one sum within a transaction is slower there than the last.
    to.on_postgres("ALTER TABLE requests DISABLE TRIGGER requests_added")
        .await?;
    let mut counts = Vec::new();
    for table @ (name, ..) in TABLES {
        if to
            .row(&format!("SELECT {} FROM {name} LIMIT 1", table.1), cells![])
            .await?
            .is_some()
        {
            return Err(Error::Conflict(format!(
                "the target has {name} already; copy into an empty store"
            ))
            .into());
        }
        let sent = walk(from, table, Some(to)).await?;
        if walk(to, table, None).await? != sent {
            return Err(Error::Conflict(format!(
                "the copy of {name} differs from the source, so nothing was kept"
            ))
            .into());
        }
        counts.push((name, sent.rows));
    }
    to.on_postgres("ALTER TABLE requests ENABLE TRIGGER requests_added")
        .await?;
    to.execute("DELETE FROM spending", cells![]).await?;
    to.execute(
        "INSERT INTO spending SELECT * FROM spending_in_requests",
        cells![],
    )
    .await?;
    to.on_postgres(
        "SELECT setval(pg_get_serial_sequence('sessions', 'number'), max(number)) FROM sessions",
    )
    .await?;
    Ok(counts)
}

async fn walk(
    from: &Sql,
    (name, key, rest): (&str, &str, &str),
    to: Option<&Sql>,
) -> Done<Checksum> {
    let places = |count| {
        (1..=count)
            .map(|place| format!("${place}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let key_length = key.split(',').count();
    let columns = format!("{key}, {rest}");
    let insert = format!(
        "INSERT INTO {name} ({columns}) VALUES ({})",
        places(columns.split(',').count())
    );
    let mut checksum = Checksum::default();
    let mut last = Vec::new();
    loop {
        let after = if last.is_empty() {
            String::new()
        } else {
            format!("WHERE ({key}) > ({})", places(key_length))
        };
        let select = format!("SELECT {columns} FROM {name} {after} ORDER BY {key} LIMIT 1000");
        let rows = from.rows_within(PAGE_BYTES, &select, last).await?;
        let rows: Vec<Vec<Cell>> = rows.into_iter().map(|row| row.0.collect()).collect();
        let Some(last_row) = rows.last() else {
            return Ok(checksum);
        };
        last = last_row[..key_length].to_vec();
        for row in &rows {
            let hash = Sha256::digest(format!("{row:?}"));
            checksum.sum = checksum.sum.wrapping_add(
                hash.first_chunk()
                    .map_or(0, |half| u128::from_le_bytes(*half)),
            );
            checksum.rows += 1;
        }
        if let Some(to) = to {
            to.execute_each(&insert, rows.into_iter().map(Ok)).await?;
        }
    }
}
