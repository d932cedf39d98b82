//! Tokens, of which only hashes are stored.

use std::sync::Arc;

use crossdex_session::{Caller, Error, Result, Time};
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::fault::{Done, Fault};
use crate::sql::{Mode, Row, cells, variant_name};

/// A token as it is stored: by its hash.
#[derive(Clone)]
pub struct Grant {
    pub hash: String,
    pub kind: GrantKind,
    pub caller: Caller,
    pub created: Time,
    pub expires: Option<Time>,
    /// In US dollars.
    pub daily_cost: Option<f64>,
}

/// What a stored secret is for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GrantKind {
    Named,
    /// Opens nothing, and is exchanged once for a browser's key.
    Link,
    Browser,
}

/// Named tokens, sign-in links and browsers' keys.
pub struct Grants(pub(crate) Arc<Database>);

impl Grants {
    /// Stores a new secret's hash, with what it opens.
    pub async fn grant(
        &self,
        Grant {
            hash,
            kind,
            caller,
            created,
            expires,
            daily_cost,
        }: Grant,
    ) -> Result<()> {
        let values = cells![
            hash.as_str(),
            variant_name(kind),
            caller.name.as_str(),
            variant_name(caller.scope),
            created,
            expires
        ];
        let added = self.0.run(Mode::Write, move |sql| async move {
            sql.execute("DELETE FROM tokens WHERE expires < $1", cells![Time::now()])
                .await?;
            sql.execute("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6)", values)
                .await?;
            let limit = daily_cost.map(|cost| Ok(cells![hash, cost]));
            sql.execute_each("INSERT INTO token_limits VALUES ($1, $2)", limit)
                .await
        });
        added.await.map_err(|fault| match fault {
            Fault::Taken => Error::Conflict(format!(
                "there is a token named {} already; revoke it first",
                caller.name
            )),
            fault => fault.into(),
        })
    }

    /// Those that have not expired, oldest first.
    pub async fn grants(&self) -> Result<Vec<Grant>> {
        let select = "SELECT hash, kind, name, scope, created, expires, daily_cost FROM tokens LEFT JOIN token_limits USING (hash) \
            WHERE coalesce(expires, $1) >= $1 ORDER BY created";
        let grants = self
            .0
            .rows(Mode::Read, select, cells![Time::now()], |row| {
                Ok(grant(row).ok())
            })
            .await?;
        // A damaged row opens nothing, and locks nobody else out.
        Ok(grants.into_iter().flatten().collect())
    }

    /// How many had that name.
    pub async fn revoke(&self, name: &str) -> Result<usize> {
        self.0
            .count(
                Mode::Write,
                "DELETE FROM tokens WHERE name = $1 RETURNING name",
                cells![name],
            )
            .await
    }

    /// Deletes one grant, and says whether it was still good.
    pub async fn redeem(&self, hash: &str, kind: GrantKind) -> Result<bool> {
        let delete =
            "DELETE FROM tokens WHERE hash = $1 AND kind = $2 AND expires >= $3 RETURNING name";

        Ok(self
            .0
            .count(
                Mode::Write,
                delete,
                cells![hash, variant_name(kind), Time::now()],
            )
            .await?
            > 0)
    }
}

fn grant(row: &mut Row) -> Done<Grant> {
    Ok(Grant {
        hash: row.text()?,
        kind: row.variant()?,
        caller: Caller {
            name: row.text()?,
            scope: row.variant()?,
        },
        created: Time(row.number()?),
        expires: row.maybe_number()?.map(Time),
        daily_cost: row.maybe_real()?,
    })
}
