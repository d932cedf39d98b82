//! Commands from one node to another. They go through the database, so nodes need no way to reach each other.

use crossdex_session::Result;

use super::sql::cells;
use super::{Mode, Signal, Store};

/// Longer than any command may take. By then its sender is gone.
const KEPT_MS: u64 = 2 * 3600 * 1000;

pub(crate) enum Delivery {
    Waiting,
    Replied(String),
    /// The node is gone, and never saw it.
    Returned,
    /// It may have been carried out.
    Lost,
}

impl Store {
    pub(crate) async fn post(&self, node: String, command: String) -> Result<String> {
        let id = uuid::Uuid::new_v4().to_string();
        self.write(|sql| async move {
            sql.execute("INSERT INTO mail VALUES ($1, $2, now_ms(), $3)", cells![id.as_str(), node.as_str(), command])
                .await?;
            sql.signal(Signal::Mail { node }).await.map(|()| id)
        })
        .await
    }

    /// Each command is given out once, with its id.
    pub(crate) async fn take_mail(&self, node: &str) -> Result<Vec<(String, String)>> {
        let take = "WITH waiting AS (SELECT id, command FROM mail WHERE node = $1 AND command IS NOT NULL FOR UPDATE) \
            UPDATE mail SET command = NULL FROM waiting WHERE mail.id = waiting.id RETURNING mail.id, waiting.command";
        Ok(self
            .rows(Mode::Write, take, cells![node])
            .await?
            .into_iter()
            .map(|mut row| (row.text(), row.text()))
            .collect())
    }

    pub(crate) async fn reply(&self, id: String, reply: String) -> Result<()> {
        self.write(|sql| async move {
            sql.execute("UPDATE mail SET reply = $2 WHERE id = $1", cells![id, reply]).await?;
            sql.signal(Signal::Reply).await
        })
        .await
    }

    /// Deletes the command unless it is still waiting.
    pub(crate) async fn delivery(&self, id: String) -> Result<Delivery> {
        self.write(|sql| async move {
            let delete = "DELETE FROM mail WHERE id = $1 AND (reply IS NOT NULL OR node NOT IN (SELECT id FROM nodes)) \
                RETURNING reply, command";
            Ok(match sql.row(delete, cells![id.as_str()]).await?.map(|mut row| (row.maybe_text(), row.maybe_text())) {
                Some((Some(reply), _)) => Delivery::Replied(reply),
                Some((None, Some(_))) => Delivery::Returned,
                None if sql.row("SELECT id FROM mail WHERE id = $1", cells![id]).await?.is_some() => Delivery::Waiting,
                _ => Delivery::Lost,
            })
        })
        .await
    }

    pub(crate) async fn discard_old_mail(&self) -> Result<()> {
        self.rows(Mode::Write, "DELETE FROM mail WHERE sent < now_ms() - $1", cells![KEPT_MS]).await.map(drop)
    }
}
