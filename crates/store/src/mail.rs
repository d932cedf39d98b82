//! Commands from one node to another. They go through the database, so nodes need no way to reach
//! each other.

use std::sync::Arc;

use crossdex_session::Result;

use crate::database::Database;
use crate::fault::Fault;
use crate::sql::{Mode, Signal, cells};

/// Longer than any command may take. By then its sender is gone.
const KEPT_MS: u64 = 2 * 3600 * 1000;

/// What has become of a command that was posted.
pub enum Delivery {
    Waiting,
    Replied(String),
    /// The node is gone, and never saw it.
    Returned,
    /// It may have been carried out.
    Lost,
}

/// Commands on their way from one node to another.
pub struct Mail(pub(crate) Arc<Database>);

impl Mail {
    /// Leaves a command for a node, and gives the letter's id.
    pub async fn post(&self, node: String, command: String) -> Result<String> {
        let id = uuid::Uuid::new_v4().to_string();
        let values = cells![id.as_str(), node.as_str(), command];
        let posted = self.0.run(Mode::Write, |sql| async move {
            sql.execute("INSERT INTO mail VALUES ($1, $2, now_ms(), $3)", values)
                .await?;
            sql.signal(Signal::Mail { node }).await
        });
        match posted.await {
            // Its delivery will tell.
            Ok(()) | Err(Fault::InDoubt(_)) => Ok(id),
            Err(fault) => Err(fault.into()),
        }
    }

    /// Each command is given out in one round, with its id. After an error, ask for the same round
    /// again.
    pub async fn take_mail(&self, node: &str, round: u64) -> Result<Vec<(String, String)>> {
        let take = "UPDATE mail SET taken_in = $2 WHERE node = $1 AND coalesce(taken_in, $2) = $2 RETURNING id, command";
        self.0
            .rows(Mode::Write, take, cells![node, round], |row| {
                Ok((row.text()?, row.text()?))
            })
            .await
    }

    /// Leaves the reply to a letter.
    pub async fn reply(&self, id: String, reply: String) -> Result<()> {
        self.0
            .write(|sql| async move {
                sql.execute(
                    "UPDATE mail SET reply = $2, command = NULL WHERE id = $1",
                    cells![id, reply],
                )
                .await?;
                sql.signal(Signal::Reply).await
            })
            .await
    }

    /// Deletes the command unless it is still waiting.
    pub async fn delivery(&self, id: String) -> Result<Delivery> {
        self.0.write(|sql| async move {
            let delete = "DELETE FROM mail WHERE id = $1 AND (reply IS NOT NULL OR node NOT IN (SELECT id FROM nodes)) \
                RETURNING reply, taken_in";
            let Some(mut row) = sql.row(delete, cells![id.as_str()]).await? else {
                let is_there = sql.row("SELECT id FROM mail WHERE id = $1", cells![id]).await?.is_some();
                return Ok(if is_there { Delivery::Waiting } else { Delivery::Lost });
            };
            Ok(match (row.maybe_text()?, row.maybe_number()?) {
                (Some(reply), _) => Delivery::Replied(reply),
                (None, None) => Delivery::Returned,
                (None, Some(_)) => Delivery::Lost,
            })
        })
        .await
    }

    /// Deletes letters that nobody will come for.
    pub async fn discard_old_mail(&self) -> Result<()> {
        self.0
            .count(
                Mode::Write,
                "DELETE FROM mail WHERE sent < now_ms() - $1",
                cells![KEPT_MS],
            )
            .await
            .map(drop)
    }
}
