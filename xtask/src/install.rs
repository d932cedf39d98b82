//! Installs the real programs that the tests drive, under target/.

use std::process::Command;

use anyhow::{Context, Result};
use crossdex_testkit::programs;

use crate::{run, tiny_model};

pub fn all(codex_versions: &str) -> Result<()> {
    std::fs::create_dir_all(programs::folder())?;
    if is_installed("npm") {
        codex_versions
            .split_whitespace()
            .try_for_each(|version| npm_install(&programs::codex_package(version)))?;
        [
            programs::MCP_SERVER_PACKAGE,
            programs::OPENCODE_PACKAGE,
            programs::GEMINI_PACKAGE,
            programs::NODE_PACKAGE,
            programs::CLAUDE_PACKAGE,
            programs::QWEN_PACKAGE,
            programs::CODEX_ACP_PACKAGE,
            programs::AXE_PACKAGE,
        ]
        .into_iter()
        .try_for_each(npm_install)?;
    }
    if let Err(error) = install_python_packages() {
        eprintln!("the Python SDKs could not be set up: {error:#}");
    }
    if programs::find_geckodriver().is_none()
        && let Err(error) = conda_install("geckodriver", "geckodriver")
    {
        eprintln!("geckodriver could not be set up: {error:#}");
    }
    // Without these one test is skipped, which it reports itself.
    if let Err(error) = install_llama_server() {
        eprintln!("llama-server or its model could not be set up: {error:#}");
    }
    Ok(())
}

fn is_installed(program: &str) -> bool {
    which::which(program)
        .inspect_err(|_| {
            eprintln!("{program} is missing, so the tests that depend on it cannot be set up")
        })
        .is_ok()
}

pub fn npm_install(package: &str) -> Result<()> {
    let prefix = programs::npm_prefix(package);
    // A tag such as `latest` moves.
    let is_pinned = package
        .rsplit('@')
        .next()
        .is_some_and(|version| version.starts_with(char::is_numeric));
    if is_pinned && prefix.join("package-lock.json").exists() {
        return Ok(());
    }
    run(Command::new("npm")
        .args(["install", "--no-audit", "--no-fund", "--prefix"])
        .arg(prefix)
        .arg(package))
}

pub fn newest_codex() -> Result<std::path::PathBuf> {
    let package = programs::codex_package(
        programs::TESTED_CODEX_VERSIONS
            .split_whitespace()
            .next()
            .unwrap_or_default(),
    );
    npm_install(&package)?;
    Ok(programs::npm_prefix(&package).join("node_modules/.bin/codex"))
}

fn install_python_packages() -> Result<()> {
    let (environment, wanted) = (
        programs::folder().join(programs::PYTHON_ENVIRONMENT),
        programs::PYTHON_PACKAGES.join(" "),
    );
    if std::fs::read_to_string(environment.join("installed"))
        .is_ok_and(|installed| installed == wanted)
    {
        return Ok(());
    }
    run(Command::new("python3")
        .args(["-m", "venv"])
        .arg(&environment))?;
    run(Command::new(environment.join("bin/python"))
        .args(["-m", "pip", "install", "--quiet"])
        .args(programs::PYTHON_PACKAGES))?;
    Ok(std::fs::write(environment.join("installed"), wanted)?)
}

fn conda_install(environment: &str, package: &str) -> Result<()> {
    let installer = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find(|installer| which::which(installer).is_ok());
    let mut create =
        Command::new(installer.context("put it on PATH, or micromamba to install it with")?);
    create.args([
        "create",
        "--yes",
        "--quiet",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    run(create
        .arg(programs::folder().join(environment))
        .arg(package))
}

fn install_llama_server() -> Result<()> {
    if programs::find_llama_server().is_none() {
        conda_install(programs::LLAMA_ENVIRONMENT, "llama.cpp=*=cpu*")?;
    }
    tiny_model::make(&programs::folder().join(programs::TINY_MODEL))
}
