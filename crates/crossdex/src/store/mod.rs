//! Which store is meant, and the commands that work on one directly.

pub mod tokens;
pub mod usage;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use crossdex_store::{Store, StoreAddress};

use crate::cli::StoreArguments;
use crate::config::Config;
use crate::environment::variable;
use crate::output::print;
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

pub fn default() -> Result<StoreAddress> {
    Ok(StoreAddress::Sqlite(home::state()?.join("sessions.db")))
}

/// The one that is named, or else that of the running host, or else the default.
pub fn in_use(flag: Option<&str>, config: &Config) -> Result<StoreAddress> {
    match named(flag, config)? {
        Some(address) => Ok(address),
        None => {
            presence::running(&home::state()?)?.and_then(|note| note.store).map_or_else(default, |text| parse(&text))
        }
    }
}

fn parse(text: &str) -> Result<StoreAddress> {
    text.parse().map_err(|error: String| anyhow!(error))
}

pub async fn open(address: &StoreAddress) -> Result<Arc<Store>> {
    Store::open(address).await.with_context(|| format!("cannot use {address}"))
}

pub async fn visit(address: &StoreAddress) -> Result<Arc<Store>> {
    Store::visit(address).await.with_context(|| format!("cannot use {address}"))
}

impl StoreArguments {
    fn address(&self) -> Result<StoreAddress> {
        in_use(self.store.as_deref(), &Config::load(self.config.as_deref())?)
    }
}

fn check_exists(address: &StoreAddress) -> Result<()> {
    ensure!(!matches!(address, StoreAddress::Sqlite(file) if !file.exists()), "there is no store at {address}");
    Ok(())
}

pub async fn copy(from: &str, to: &str) -> Result<ExitCode> {
    let (from, to) = (parse(from)?, parse(to)?);
    ensure!(from != to, "the two stores are the same");
    check_exists(&from)?;
    let counts = open(&from).await?.copy_to(open(&to).await?).await?;
    let counts: Vec<_> = counts.iter().map(|(table, rows)| format!("{rows} {table}")).collect();
    print(&format!("Copied to {to} and verified: {}.", counts.join(", "))).map(|()| ExitCode::SUCCESS)
}

pub async fn back_up(file: &Path, arguments: &StoreArguments) -> Result<ExitCode> {
    let address = arguments.address()?;
    check_exists(&address)?;
    visit(&address).await?.back_up(&std::path::absolute(file)?).await?;
    print(&format!("Backed up {address} to {}.", file.display())).map(|()| ExitCode::SUCCESS)
}
