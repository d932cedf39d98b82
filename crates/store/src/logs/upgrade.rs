//! The one migration of records that stores 1 and 2 wrote. No other code knows their ways.

use crossdex_session::{Destination, Group, Result, SessionRecord, Settings, Unfinished};
use serde_json::Value;

use super::{Logs, records};
use crate::fault::Done;
use crate::sql::{Mode, Row, Sql, cells};

/// The members in which the adapters of those stores kept the agent's id for its thread.
const THREAD_MEMBERS: [&str; 2] = ["thread", "session"];

impl Logs {
    /// Rewrites the records that the schema's fourth migration listed. If it is cut short, the next start goes on.
    pub(crate) async fn upgrade_old_records(&self) -> Result<()> {
        let select = "SELECT number FROM old_records LIMIT 200";
        self.rewrite_each(select, upgrade).await
    }

    /// Gives a group to each session that an earlier store has written.
    pub(crate) async fn fill_in_groups(&self) -> Result<()> {
        let select = "SELECT number FROM sessions WHERE list_group IS NULL LIMIT 200";
        self.rewrite_each(select, fill_in_group).await
    }

    /// Rewrites the sessions that a query finds, a transaction at a time, until it finds none.
    async fn rewrite_each<F>(&self, select: &'static str, rewrite: fn(Sql, u64) -> F) -> Result<()>
    where
        F: Future<Output = Done<()>> + Send + 'static,
    {
        loop {
            let numbers = self
                .0
                .rows(Mode::Read, select, cells![], Row::number)
                .await?;
            if numbers.is_empty() {
                return Ok(());
            }
            let rewrite_all = move |sql: Sql| async move {
                for number in numbers {
                    rewrite(sql.clone(), number).await?;
                }
                Ok(())
            };
            self.0.write(rewrite_all).await?;
        }
    }
}

async fn fill_in_group(sql: Sql, number: u64) -> Done<()> {
    let select = "SELECT record FROM sessions WHERE number = $1";
    let row = sql.row(select, cells![number]).await?;
    let record = row.and_then(|mut row| row.record::<SessionRecord>().ok());
    let group = record.map_or(Group::Stuck, |record| record.group());
    let update = "UPDATE sessions SET list_group = $2 WHERE number = $1 AND list_group IS NULL";
    sql.execute(update, cells![number, group as u64]).await
}

async fn upgrade(sql: Sql, number: u64) -> Done<()> {
    // Of two processes that open the store at once, one gets each row.
    let claim = "DELETE FROM old_records WHERE number = $1 RETURNING number";
    if sql.row(claim, cells![number]).await?.is_none() {
        return Ok(());
    }
    let select = "SELECT record, agent_state FROM sessions WHERE number = $1";
    let Some(mut row) = sql.row(select, cells![number]).await? else {
        return Ok(());
    };
    // A damaged record is left as it is.
    let Ok(mut session) = row.record::<SessionRecord>() else {
        return Ok(());
    };
    let agent_state = row.record().unwrap_or_default();

    let provider = session.settings.model_provider.as_deref();
    session.has_started = provider.is_some();
    if session.destination.is_none() && provider.is_some_and(|name| name != Settings::GATEWAY) {
        session.destination = Some(Destination::OwnLogin {
            homes: Default::default(),
            server: None,
        });
    }
    if session.last_run_at.is_some() && session.last_turn_status.is_none() {
        let last = "SELECT id, position, record FROM turns WHERE session = $1 ORDER BY position DESC LIMIT 1";
        if let Some(mut row) = sql.row(last, cells![number]).await? {
            session.note_last_turn(Some(&records::turn(&mut row)?));
        }
    }
    if session.unfinished.is_none()
        && shares_its_parents_thread(&sql, &session, &agent_state).await?
    {
        session.unfinished = Some(Unfinished::SharesThread);
    }
    let update = "UPDATE sessions SET record = $2 WHERE number = $1";
    sql.execute(update, cells![number, serde_json::to_string(&session)?])
        .await
}

/// Store 1 put no mark on a fork that was cut short.
async fn shares_its_parents_thread(sql: &Sql, session: &SessionRecord, own: &Value) -> Done<bool> {
    let Some(parent) = session.origin.parent() else {
        return Ok(false);
    };
    let Some(mut row) = sql
        .row(
            "SELECT agent_state FROM sessions WHERE id = $1",
            cells![parent],
        )
        .await?
    else {
        return Ok(false);
    };
    let parents: Value = row.record().unwrap_or_default();
    Ok(THREAD_MEMBERS
        .iter()
        .any(|member| parents[member].is_string() && parents[member] == own[member]))
}
