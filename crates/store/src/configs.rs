//! Saved configs: manifests that sessions can be made from again and again.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossdex_session::{Error, PageWish, Result, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::database::Database;
use crate::fault::Fault;
use crate::sql::{Mode, Row, Sql, cells};

/// One saved config. It never changes, and is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedConfig {
    pub id: Uuid,
    pub name: String,
    /// Without its name and its secrets.
    pub manifest: Map<String, Value>,
    pub secrets: BTreeMap<String, String>,
    pub created_by: String,
    pub created_at: Time,
}

/// The store's saved configs.
pub struct Configs(pub(crate) Arc<Database>);

impl Configs {
    /// Stores one, unless its name is taken.
    pub async fn add(&self, config: &SavedConfig) -> Result<()> {
        let values = cells![
            config.id,
            config.name.to_lowercase(),
            serde_json::json!(config).to_string()
        ];
        let add = |sql: Sql| async move {
            sql.on_postgres("LOCK TABLE configs IN EXCLUSIVE MODE")
                .await?;
            let insert =
                "INSERT INTO configs SELECT $1, coalesce(max(number), 0) + 1, $2, $3 FROM configs";
            sql.execute(insert, values).await
        };
        self.0
            .run(Mode::Write, add)
            .await
            .map_err(|fault| match fault {
                Fault::Taken => {
                    Error::Conflict(format!("there is a config named {} already", config.name))
                }
                fault => fault.into(),
            })
    }

    /// One by its id.
    pub async fn load(&self, id: Uuid) -> Result<SavedConfig> {
        let select = "SELECT record FROM configs WHERE id = $1";
        let mut found = self
            .0
            .rows(Mode::Read, select, cells![id], Row::record)
            .await?;
        found
            .pop()
            .ok_or_else(|| Error::NotFound(format!("there is no config {id}")))
    }

    /// Those whose name has this part, each with its number. The newest come first, with one more than the page holds.
    pub async fn list(&self, page: &PageWish, part: &str) -> Result<Vec<(u64, SavedConfig)>> {
        let select = "SELECT number, record FROM configs WHERE number < $1 AND ($3 = '' OR replace(name, $3, '') <> name) \
            ORDER BY number DESC LIMIT $2";
        let values = cells![
            page.before()?,
            page.size() + 1,
            part.to_lowercase().replace('\0', " ")
        ];
        let read = |row: &mut Row| Ok((row.number()?, row.record()?));
        self.0.rows(Mode::Read, select, values, read).await
    }

    /// Deletes one, with its secrets.
    pub async fn delete(&self, id: Uuid) -> Result<()> {
        let delete = "DELETE FROM configs WHERE id = $1";
        self.0
            .count(Mode::Write, delete, cells![id])
            .await
            .map(drop)
    }
}
