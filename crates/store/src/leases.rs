//! Who may write a session. A node renews one row for all its leases, and they end when that row is
//! deleted.

use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{Result, SessionId};

use crate::database::Database;
use crate::sql::{Mode, Row, cells};

pub const LEASE: Duration = Duration::from_secs(8);
const LEASE_MS: u64 = LEASE.as_millis() as u64;
/// If no node has renewed for this long, it was the database that was away.
const OUTAGE_MS: u64 = 3000;

/// A node's right to write one session. The fence rises with each claim, so an old holder commits
/// nothing.
#[derive(Clone)]
pub struct Lease {
    pub node: String,
    pub fence: u64,
}

/// A running host.
#[derive(Clone)]
pub struct Member {
    /// New at each start. It is the public key that its mail is sealed for.
    pub id: String,
    pub name: String,
    /// The id of its state folder.
    pub home: String,
}

/// Which nodes are alive, and which of them may write each session.
pub struct Leases(pub(crate) Arc<Database>);

impl Leases {
    /// Adds a node to the cluster.
    pub async fn join(&self, Member { id, name, home }: Member) -> Result<()> {
        let insert = if self.0.is_shared() {
            "INSERT INTO nodes VALUES ($1, $2, $3, 0, now_ms() + $4) ON CONFLICT DO NOTHING"
        } else {
            // The file's lock shows that all earlier hosts are gone.
            self.0
                .count(Mode::Prompt, "DELETE FROM nodes", cells![])
                .await?;
            "INSERT INTO nodes VALUES ($1, $2, $3, 0, $4)"
        };
        self.0
            .count(Mode::Prompt, insert, cells![id, name, home, LEASE_MS])
            .await
            .map(drop)
    }

    /// Takes a node out, which ends its leases.
    pub async fn leave(&self, node: &str) -> Result<()> {
        self.0
            .count(
                Mode::Prompt,
                "DELETE FROM nodes WHERE id = $1",
                cells![node],
            )
            .await
            .map(drop)
    }

    /// False if the node's leases have ended. The first renewal after an outage gives every node a
    /// whole lease.
    pub async fn renew(&self, node: &str) -> Result<bool> {
        let update = "UPDATE nodes SET expires = now_ms() + $2, renewed = CASE WHEN id = $1 THEN now_ms() ELSE renewed END \
            WHERE id = $1 OR (SELECT max(renewed) FROM nodes) < now_ms() - $3 RETURNING id";
        let renewed = self
            .0
            .rows(
                Mode::Prompt,
                update,
                cells![node, LEASE_MS, OUTAGE_MS],
                Row::text,
            )
            .await?;
        Ok(renewed.iter().any(|id| id == node))
    }

    /// Ends the leases that had run out when this node last renewed, and gives the names of their
    /// nodes.
    pub async fn expire(&self, node: &str) -> Result<Vec<String>> {
        let delete = "DELETE FROM nodes WHERE expires < (SELECT renewed FROM nodes WHERE id = $1) RETURNING name";
        self.0
            .rows(Mode::Prompt, delete, cells![node], Row::text)
            .await
    }

    /// The nodes of the cluster.
    pub async fn members(&self) -> Result<Vec<Member>> {
        let member = |row: &mut Row| {
            Ok(Member {
                id: row.text()?,
                name: row.text()?,
                home: row.text()?,
            })
        };
        self.0
            .rows(
                Mode::Read,
                "SELECT id, name, home FROM nodes ORDER BY renewed DESC",
                cells![],
                member,
            )
            .await
    }

    /// `None` if another node holds the session, or there is none.
    pub async fn claim(&self, id: SessionId, node: &str) -> Result<Option<Lease>> {
        let update = "UPDATE sessions SET holder = $2, fence = fence + 1 \
            WHERE id = $1 AND coalesce(holder, $2) = $2 AND EXISTS (SELECT 1 FROM nodes WHERE id = $2) RETURNING fence";
        let claimed = self
            .0
            .rows(Mode::Write, update, cells![id, node], Row::number)
            .await?
            .pop();
        Ok(claimed.map(|fence| Lease {
            node: node.to_owned(),
            fence,
        }))
    }

    /// Gives up a session's lease.
    pub async fn release(&self, id: SessionId, Lease { node, fence }: Lease) -> Result<()> {
        let update =
            "UPDATE sessions SET holder = NULL WHERE id = $1 AND holder = $2 AND fence = $3";
        self.0
            .count(Mode::Write, update, cells![id, node, fence])
            .await
            .map(drop)
    }

    /// Sessions with something open that no other node will finish. A claim of its own may have
    /// failed halfway.
    pub async fn orphans(&self, node: &str) -> Result<Vec<SessionId>> {
        let select =
            "SELECT id FROM sessions WHERE open_from IS NOT NULL AND coalesce(holder, $1) = $1";
        let ids = self
            .0
            .rows(Mode::Read, select, cells![node], Row::text)
            .await?;
        Ok(ids.iter().filter_map(|id| id.parse().ok()).collect())
    }
}
