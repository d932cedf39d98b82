//! Makes the built-in model table from the list in LiteLLM's newest package.

use std::process::Command;

use anyhow::Result;
use crossdex_testkit::programs;

use crate::{cargo, run};

pub fn regenerate() -> Result<()> {
    let folder = std::path::absolute(programs::folder().join("litellm"))?;
    let _ = std::fs::remove_dir_all(&folder);
    run(Command::new("python3")
        .args(["-m", "venv"])
        .arg(folder.join("python")))?;
    // As a wheel, so that none of its code runs.
    let install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-compile",
        "--only-binary=:all:",
        "litellm",
        "--target",
    ];
    run(Command::new(folder.join("python/bin/pip"))
        .args(install)
        .arg(&folder))?;
    let list = folder.join("litellm/model_prices_and_context_window_backup.json");
    let mut update = cargo(&[
        "run",
        "--locked",
        "--package",
        "crossdex",
        "--",
        "models",
        "--update",
    ]);
    run(update.arg(list).env("CROSSDEX_HOME", &folder))?;
    std::fs::write(
        "crates/gateway/data/models.tsv",
        std::fs::read(folder.join("models.tsv"))?,
    )?;
    Ok(())
}
