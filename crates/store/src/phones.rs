//! The browsers that have asked for Web Push, and the key with which the host signs for them.

use std::sync::Arc;

use crossdex_session::{Result, Time};
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::sql::{Mode, Row, Sql, cells};

/// One browser's subscription. It is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subscription {
    pub endpoint: String,
    /// The browser's public key and its secret, in base64.
    pub p256dh: String,
    pub auth: String,
}

/// The store's subscriptions.
pub struct Phones(pub(crate) Arc<Database>);

impl Phones {
    /// The signing key. The first that is offered stays.
    pub async fn key(&self, offered: String) -> Result<String> {
        let keep = |sql: Sql| async move {
            sql.execute(
                "INSERT INTO push_key VALUES (1, $1) ON CONFLICT DO NOTHING",
                cells![offered],
            )
            .await?;
            let row = sql.row("SELECT key FROM push_key", cells![]).await?;
            row.map(|mut row| row.text()).transpose()
        };
        Ok(self.0.write(keep).await?.unwrap_or_default())
    }

    /// Adds or renews one. It lasts as long as the token with this hash, if that is a stored one.
    pub async fn add(&self, subscription: &Subscription, token: Option<String>) -> Result<()> {
        let insert = "INSERT INTO subscriptions VALUES ($1, $2, $3) \
            ON CONFLICT (endpoint) DO UPDATE SET token = $2, record = $3 RETURNING endpoint";
        let record = serde_json::json!(subscription).to_string();
        let values = cells![subscription.endpoint.as_str(), token, record];
        self.0.count(Mode::Write, insert, values).await.map(drop)
    }

    /// Forgets one.
    pub async fn remove(&self, endpoint: &str) -> Result<()> {
        let delete = "DELETE FROM subscriptions WHERE endpoint = $1 RETURNING endpoint";
        self.0
            .count(Mode::Write, delete, cells![endpoint])
            .await
            .map(drop)
    }

    /// Those whose token is still good.
    pub async fn all(&self) -> Result<Vec<Subscription>> {
        let select = "SELECT record FROM subscriptions \
            WHERE token IS NULL OR token IN (SELECT hash FROM tokens WHERE coalesce(expires, $1) >= $1)";
        self.0
            .rows(Mode::Read, select, cells![Time::now()], Row::record)
            .await
    }
}
