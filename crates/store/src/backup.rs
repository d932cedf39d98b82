//! A copy of the store as it is at one moment, made beside running hosts. It is a SQLite store,
//! whatever the source.

use std::path::Path;

use crossdex_session::{Error, Result};

use super::{Store, StoreAddress};
use crate::database::Database;

impl Store {
    /// `file` appears only when it is whole, and never replaces another.
    pub async fn back_up(&self, file: &Path) -> Result<()> {
        let failed = |error: &dyn std::error::Error| {
            Error::Unavailable(format!("cannot write {}: {error}", file.display()))
        };
        if file.symlink_metadata().is_ok() {
            return Err(Error::Conflict(format!(
                "{} exists already; name a new file",
                file.display()
            )));
        }
        let folder = file.parent().unwrap_or(file);
        let staged = tempfile::Builder::new()
            .prefix(".backup-")
            .tempfile_in(folder)
            .map_err(|error| failed(&error))?;
        match &*self.database {
            Database::Sqlite(sqlite) => sqlite.write_snapshot(staged.path()).await?,
            Database::Postgres(_) => {
                let address = StoreAddress::Sqlite(staged.path().to_owned());
                let copy = Self::visit(&address)
                    .await
                    .map_err(|error| failed(&error))?;
                self.copy_snapshot_to(copy.clone()).await?;
                copy.settle().await?;
            }
        }
        staged
            .as_file()
            .sync_all()
            .map_err(|error| failed(&error))?;
        staged
            .persist_noclobber(file)
            .map(drop)
            .map_err(|error| failed(&error))
    }

    /// Moves all that SQLite's write-ahead log holds into the file itself, and empties that log.
    pub async fn settle(&self) -> Result<()> {
        match &*self.database {
            Database::Sqlite(sqlite) => Ok(sqlite.checkpoint().await?),
            Database::Postgres(_) => Ok(()),
        }
    }
}
