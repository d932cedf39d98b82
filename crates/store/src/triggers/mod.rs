//! Triggers and their executions. `book` changes them, and this file reads them.

mod book;

use std::sync::Arc;

use crossdex_session::{
    Error, Execution, ExecutionStatus, PageWish, Result, SessionId, Target, Time, Trigger,
    TriggerKind, TriggerStatus,
};
use uuid::Uuid;

pub use self::book::{Book, TextKind};
use crate::database::Database;
use crate::days::DAY_MS;
use crate::sql::{Mode, Row, cells, variant_name};

/// The store's triggers.
pub struct TriggerRows(pub(crate) Arc<Database>);

/// A trigger with all that is shown of it.
pub struct StoredTrigger {
    /// It rises with each new one.
    pub number: u64,
    pub trigger: Trigger,
    pub target: Target,
    pub last_execution: Option<Execution>,
}

macro_rules! select_triggers {
    ($rest:literal) => {
        concat!(
            "SELECT number, triggers.record, targets.record, \
             (SELECT record FROM executions WHERE trigger_id = triggers.id ORDER BY number DESC LIMIT 1) \
             FROM triggers JOIN targets ON trigger_id = id ",
            $rest
        )
    };
}

fn stored(row: &mut Row) -> crate::fault::Done<StoredTrigger> {
    Ok(StoredTrigger {
        number: row.number()?,
        trigger: row.record()?,
        target: row.record()?,
        last_execution: row
            .maybe_text()?
            .map(|record| serde_json::from_str(&record))
            .transpose()?,
    })
}

fn missing(id: Uuid) -> Error {
    Error::NotFound(format!("there is no trigger {id}"))
}

impl TriggerRows {
    /// One trigger, though it may be deleted.
    pub async fn load(&self, id: Uuid) -> Result<StoredTrigger> {
        let select = select_triggers!("WHERE id = $1");
        let mut found = self.0.rows(Mode::Read, select, cells![id], stored).await?;
        found.pop().ok_or_else(|| missing(id))
    }

    /// The same without what it starts.
    pub async fn record(&self, id: Uuid) -> Result<Option<Trigger>> {
        let select = "SELECT record FROM triggers WHERE id = $1";
        Ok(self
            .0
            .rows(Mode::Read, select, cells![id], Row::record)
            .await?
            .pop())
    }

    /// The newest trigger that has started this session, or is bound to it.
    pub async fn of_session(&self, id: SessionId) -> Result<Option<StoredTrigger>> {
        let select = select_triggers!(
            "WHERE id IN (SELECT trigger_id FROM trigger_threads WHERE thread = $1) ORDER BY name IS NULL, number DESC LIMIT 1"
        );
        Ok(self
            .0
            .rows(Mode::Read, select, cells![id], stored)
            .await?
            .pop())
    }

    /// Those that are not deleted, the newest first, with one more than the page holds.
    pub async fn list(
        &self,
        page: &PageWish,
        kind: Option<TriggerKind>,
        status: Option<TriggerStatus>,
    ) -> Result<Vec<StoredTrigger>> {
        let select = select_triggers!(
            "WHERE name IS NOT NULL AND number < $1 AND kind = coalesce($3, kind) AND status = coalesce($4, status) \
             ORDER BY number DESC LIMIT $2"
        );
        let values = cells![
            page.before()?,
            page.size() + 1,
            kind.map(variant_name),
            status.map(variant_name)
        ];
        self.0.rows(Mode::Read, select, values, stored).await
    }

    /// The schedules to look at, each with its next firing: those that are due, and those that were
    /// planned by a clock that was over a day ahead.
    pub async fn due(&self, now: Time) -> Result<Vec<(Uuid, Time)>> {
        let select = "SELECT id, due FROM triggers WHERE due <= $1 UNION SELECT id, due FROM triggers WHERE planned > $2";
        let read = |row: &mut Row| Ok((row.id()?, Time(row.number()?)));
        self.0
            .rows(Mode::Read, select, cells![now, now.0 + DAY_MS], read)
            .await
    }

    /// The next firing of any schedule.
    pub async fn next_due(&self) -> Result<Option<Time>> {
        let select = "SELECT min(due) FROM triggers";
        let mut found = self
            .0
            .rows(Mode::Read, select, cells![], Row::maybe_number)
            .await?;
        Ok(found.pop().flatten().map(Time))
    }

    /// Executions that this node can move on. Each is its trigger's first open one, so no two of a trigger overlap.
    pub async fn ready(&self, home: &str, node: &str, most: u64) -> Result<Vec<Uuid>> {
        let select = "SELECT own.id FROM executions AS own JOIN triggers ON triggers.id = own.trigger_id \
            WHERE is_open = 1 AND coalesce(home, $1) = $1 AND coalesce(holder, $2) = $2 \
            AND NOT EXISTS (SELECT 1 FROM executions WHERE is_open = 1 AND trigger_id = own.trigger_id AND number < own.number) \
            AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = own.waits_for AND (job IS NOT NULL OR open_from IS NOT NULL)) \
            LIMIT $3";
        self.0
            .rows(Mode::Read, select, cells![home, node, most], Row::id)
            .await
    }

    /// Makes an open execution this node's, for as long as the node lives. `None` if it is another's, or has ended.
    pub async fn claim(&self, id: Uuid, node: &str) -> Result<Option<Execution>> {
        let update = "UPDATE executions SET holder = $2 WHERE id = $1 AND is_open = 1 AND coalesce(holder, $2) = $2 \
            AND EXISTS (SELECT 1 FROM nodes WHERE id = $2) RETURNING record";
        Ok(self
            .0
            .rows(Mode::Write, update, cells![id, node], Row::record)
            .await?
            .pop())
    }

    /// A trigger's executions, the newest first, with one more than the page holds.
    pub async fn executions(
        &self,
        trigger: Uuid,
        page: &PageWish,
        status: Option<ExecutionStatus>,
    ) -> Result<Vec<Execution>> {
        let select = "SELECT record FROM executions WHERE trigger_id = $1 AND number < $2 AND status = coalesce($4, status) \
            ORDER BY number DESC LIMIT $3";
        let values = cells![
            trigger,
            page.before()?,
            page.size() + 1,
            status.map(variant_name)
        ];
        self.0.rows(Mode::Read, select, values, Row::record).await
    }

    /// One of them.
    pub async fn execution(&self, trigger: Uuid, id: Uuid) -> Result<Execution> {
        let select = "SELECT record FROM executions WHERE trigger_id = $1 AND id = $2";
        let mut found = self
            .0
            .rows(Mode::Read, select, cells![trigger, id], Row::record)
            .await?;
        found
            .pop()
            .ok_or_else(|| Error::NotFound(format!("the trigger has no execution {id}")))
    }

    /// One of its texts, unless that has expired.
    pub async fn text(&self, execution: Uuid, kind: TextKind) -> Result<Option<String>> {
        let select = "SELECT data FROM execution_texts WHERE execution_id = $1 AND kind = $2";
        let values = cells![execution, variant_name(kind)];
        let mut found = self.0.rows(Mode::Read, select, values, Row::bytes).await?;
        Ok(found
            .pop()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Deletes the expired texts of executions that have ended. False if there were none.
    pub(crate) async fn expire_texts(&self) -> Result<bool> {
        macro_rules! expired {
            ($verb:literal) => {
                concat!(
                    $verb,
                    " FROM execution_texts WHERE expires < $1 \
                     AND EXISTS (SELECT 1 FROM executions WHERE id = execution_id AND is_open = 0)"
                )
            };
        }
        let now = Time::now();
        let has_any = self
            .0
            .count(Mode::Read, expired!("SELECT kind"), cells![now])
            .await?
            > 0;
        if has_any {
            self.0
                .count(Mode::Write, expired!("DELETE"), cells![now])
                .await?;
        }
        Ok(has_any)
    }
}
