//! Which store is meant.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use crossdex_store::{Store, StoreAddress};

use crate::config::Config;
use crate::variables::variable;
use crate::{home, presence};

/// By the flag, the variable or the config file.
pub fn named(flag: Option<&str>, config: &Config) -> Result<Option<StoreAddress>> {
    let in_config = |text: &String| match text.contains(':') {
        true => Ok(text.clone()),
        false => home::full_path(text).map(|path| path.display().to_string()),
    };
    let text = flag
        .map(str::to_owned)
        .or_else(|| variable("CROSSDEX_STORE"))
        .map(Ok)
        .or_else(|| config.store.as_ref().map(in_config));
    text.map(|text| parse(&text?)).transpose()
}

/// The SQLite file in the state folder.
pub fn default() -> Result<StoreAddress> {
    Ok(StoreAddress::Sqlite(home::state()?.join("sessions.db")))
}

/// The one that is named, or else that of the running host, or else the default.
pub fn in_use(flag: Option<&str>, config: &Config) -> Result<StoreAddress> {
    match named(flag, config)? {
        Some(address) => Ok(address),
        None => presence::running(&home::state()?)?
            .and_then(|note| note.store)
            .map_or_else(default, |text| parse(&text)),
    }
}

/// Reads a file's path or a PostgreSQL URL.
pub fn parse(text: &str) -> Result<StoreAddress> {
    text.parse().map_err(|error: String| anyhow!(error))
}

/// Opens a store for a host.
pub async fn open(address: &StoreAddress) -> Result<Arc<Store>> {
    Store::open(address)
        .await
        .with_context(|| format!("cannot use {address}"))
}

/// Opens a store beside any host.
pub async fn visit(address: &StoreAddress) -> Result<Arc<Store>> {
    Store::visit(address)
        .await
        .with_context(|| format!("cannot use {address}"))
}

/// Refuses a SQLite file that is not there.
pub fn check_exists(address: &StoreAddress) -> Result<()> {
    ensure!(
        !matches!(address, StoreAddress::Sqlite(file) if !file.exists()),
        "there is no store at {address}"
    );
    Ok(())
}
