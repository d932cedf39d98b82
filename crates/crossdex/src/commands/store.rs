//! `crossdex store`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use crossdex_setup::store::{check_exists, open, parse, visit};

use crate::cli::StoreArguments;
use crate::output::print;

/// Runs `store copy`.
pub async fn copy(from: &str, to: &str) -> Result<ExitCode> {
    let from = parse(from)?;
    let to = parse(to)?;
    ensure!(from != to, "the two stores are the same");
    check_exists(&from)?;
    let counts = open(&from).await?.copy_to(open(&to).await?).await?;
    let counts: Vec<_> = counts
        .iter()
        .filter(|(_, rows)| *rows > 0)
        .map(|(table, rows)| format!("{rows} {table}"))
        .collect();
    print(&format!(
        "Copied to {to} and verified: {}.",
        counts.join(", ")
    ))
    .map(|()| ExitCode::SUCCESS)
}

/// Runs `store backup`.
pub async fn back_up(file: &Path, arguments: &StoreArguments) -> Result<ExitCode> {
    let address = arguments.address()?;
    check_exists(&address)?;
    visit(&address)
        .await?
        .back_up(&std::path::absolute(file)?)
        .await?;
    print(&format!("Backed up {address} to {}.", file.display())).map(|()| ExitCode::SUCCESS)
}
