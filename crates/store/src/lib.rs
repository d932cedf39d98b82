//! The store: sessions and their logs, leases, triggers, configs, tokens and usage, in SQLite or PostgreSQL.
//! Each query is written once, against `sql`.

mod address;
mod backup;
mod configs;
mod copy;
mod database;
mod days;
mod fault;
mod leases;
mod logs;
mod mail;
mod phones;
mod postgres;
pub mod report;
mod sql;
mod sqlite;
mod tokens;
mod triggers;
mod upkeep;
mod usage;

use std::sync::Arc;

use crossdex_session::{Error, Result};

pub use self::address::StoreAddress;
pub use self::configs::{Configs, SavedConfig};
use self::database::Database;
pub use self::fault::OpenError;
pub use self::leases::{LEASE, Lease, Leases, Member};
pub use self::logs::{History, Logs, Stored};
pub use self::mail::{Delivery, Mail};
pub use self::phones::{Phones, Subscription};
use self::postgres::Postgres;
pub use self::postgres::PostgresUrl;
pub use self::sql::Signal;
use self::sql::{Mode, Row, cells};
use self::sqlite::Sqlite;
pub use self::tokens::{Grant, GrantKind, Grants};
pub use self::triggers::{Book, StoredTrigger, TextKind, TriggerRows};
pub use self::usage::{Grouping, RequestOutcome, RequestRow, Spender, Totals, UsageRows};

/// One database, and a part for each thing that is kept in it.
pub struct Store {
    pub logs: Logs,
    pub leases: Leases,
    pub mail: Mail,
    pub grants: Grants,
    pub usage: UsageRows,
    pub triggers: TriggerRows,
    pub configs: Configs,
    pub phones: Phones,
    /// Its address, without any login.
    pub name: String,
    database: Arc<Database>,
}

impl Store {
    /// For a host, which has a SQLite file to itself.
    pub async fn open(address: &StoreAddress) -> std::result::Result<Arc<Self>, OpenError> {
        Self::connect(address, true).await
    }

    /// For usage and tokens, beside any host.
    pub async fn visit(address: &StoreAddress) -> std::result::Result<Arc<Self>, OpenError> {
        Self::connect(address, false).await
    }

    async fn connect(
        address: &StoreAddress,
        is_host: bool,
    ) -> std::result::Result<Arc<Self>, OpenError> {
        let database = match address {
            StoreAddress::Sqlite(path) => Database::Sqlite(Sqlite::open(path, is_host)?),
            StoreAddress::Postgres(url) => Database::Postgres(Box::new(Postgres::open(url).await?)),
        };
        let database = Arc::new(database);
        let logs = Logs(database.clone());
        logs.upgrade_old_records().await?;
        logs.fill_in_groups().await?;
        Ok(Arc::new(Self {
            logs,
            leases: Leases(database.clone()),
            mail: Mail(database.clone()),
            grants: Grants(database.clone()),
            usage: UsageRows(database.clone()),
            triggers: TriggerRows(database.clone()),
            phones: Phones(database.clone()),
            configs: Configs(database.clone()),
            name: address.to_string(),
            database,
        }))
    }

    /// Other hosts may be using it too.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared()
    }

    /// The SQLite file, if it is one.
    pub fn file(&self) -> Option<&std::path::Path> {
        match &*self.database {
            Database::Sqlite(sqlite) => Some(&sqlite.path),
            Database::Postgres(_) => None,
        }
    }

    /// Refuses a database that cannot hold all text. It can still be read, so that its sessions can
    /// be copied out.
    pub async fn check_holds_any_text(&self) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let encodings = self
            .database
            .rows(
                Mode::Read,
                "SELECT current_setting('server_encoding')",
                cells![],
                Row::text,
            )
            .await?;
        // SQL_ASCII keeps any bytes as they come.
        match encodings
            .iter()
            .find(|encoding| !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()))
        {
            Some(encoding) => Err(Error::Invalid(format!(
                "the database's encoding is {encoding}, which cannot hold all text; make one with ENCODING 'UTF8', \
                 and move any sessions there with `crossdex store copy`"
            ))),
            None => Ok(()),
        }
    }

    /// Wake-ups from other hosts. Any of them may be lost.
    pub fn signals(&self) -> Option<tokio::sync::mpsc::Receiver<Signal>> {
        match &*self.database {
            Database::Sqlite(_) => None,
            Database::Postgres(postgres) => Some(postgres.listen()),
        }
    }
}
