//! Installs the real programs that the tests drive, under target/.

use std::process::Command;

use anyhow::{Context, Result};
use crossdex_testkit::programs;

use crate::{run, tiny_model};

/// Installs all that the tests need. What cannot be installed is named by the tests that lack it.
pub fn all(codex_versions: &str) {
    let codexes: Vec<_> = codex_versions
        .split_whitespace()
        .map(programs::codex_package)
        .collect();
    let others = [
        programs::MCP_SERVER_PACKAGE,
        programs::OPENCODE_PACKAGE,
        programs::GEMINI_PACKAGE,
        programs::NODE_PACKAGE,
        programs::CLAUDE_PACKAGE,
        programs::QWEN_PACKAGE,
        programs::CODEX_ACP_PACKAGE,
        programs::AXE_PACKAGE,
        programs::PYTHON_ENVIRONMENT,
        programs::GECKODRIVER,
        programs::LLAMA_ENVIRONMENT,
    ];
    for name in codexes.iter().map(String::as_str).chain(others) {
        if let Err(error) = one(name) {
            eprintln!("{name} could not be set up: {error:#}");
        }
    }
}

/// Installs an npm package or one of the tests' environments, unless it is there.
pub fn one(name: &str) -> Result<()> {
    std::fs::create_dir_all(programs::folder())?;
    match name {
        programs::PYTHON_ENVIRONMENT => install_python_packages(),
        programs::GECKODRIVER if programs::find_geckodriver().is_some() => Ok(()),
        programs::GECKODRIVER => conda_install(name, name),
        programs::LLAMA_ENVIRONMENT => install_llama_server(),
        package => npm_install(package),
    }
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
