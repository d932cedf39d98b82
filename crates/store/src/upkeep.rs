//! What keeps a store small. Any number of nodes may do it at once.

use crossdex_session::Result;

use crate::Store;
use crate::database::Database;

impl Store {
    /// Each step is a short transaction of its own.
    pub async fn keep_up(&self) -> Result<()> {
        let mut has_changed = self.logs.erase_deleted().await?;
        has_changed |= self.logs.pack().await?;
        has_changed |= self.usage.roll_up().await?;
        has_changed |= self.triggers.expire_texts().await?;
        if has_changed {
            self.give_space_back().await
        } else {
            Ok(())
        }
    }

    /// Leaves a SQLite store as one file, though tasks that hold it may outlast the process. Nothing works after it.
    pub async fn close(&self) {
        if let Database::Sqlite(sqlite) = &*self.database {
            sqlite.close().await;
        }
    }

    /// PostgreSQL's own vacuum does that there.
    pub async fn give_space_back(&self) -> Result<()> {
        if let Database::Sqlite(sqlite) = &*self.database {
            while sqlite.shrink().await? {}
        }
        self.settle().await
    }
}
