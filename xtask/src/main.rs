//! `cargo xtask`: installs the real programs that the tests drive, then runs the tests.

mod tiny_model;

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use crossdex_testkit::programs;

#[derive(Parser)]
enum Task {
    /// Install what the tests need under target/, and run them
    Test {
        /// Test with this Codex version from npm, in place of the tested ones
        #[arg(long, value_name = "VERSION")]
        codex: Option<String>,
        /// Passed to `cargo test`
        #[arg(last = true)]
        arguments: Vec<String>,
    },
}

fn main() -> Result<ExitCode> {
    let Task::Test { codex, arguments } = Task::parse();
    let versions = codex.as_deref().unwrap_or(programs::TESTED_CODEX_VERSIONS);
    std::fs::create_dir_all(programs::folder())?;
    if is_installed("npm") {
        versions.split_whitespace().try_for_each(|version| npm_install(&programs::codex_package(version)))?;
        [programs::MCP_SERVER_PACKAGE, programs::OPENCODE_PACKAGE, programs::GEMINI_PACKAGE]
            .into_iter()
            .try_for_each(npm_install)?;
    }
    if let Err(error) = install_python_packages() {
        eprintln!("the Python SDKs could not be set up: {error:#}");
    }
    // Without these one test is skipped, which it reports itself.
    if let Err(error) = install_llama_server() {
        eprintln!("llama-server or its model could not be set up: {error:#}");
    }
    let mut test = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    test.args(["test", "--workspace", "--locked"]).args(arguments).env(programs::CODEX_VERSIONS_VARIABLE, versions);
    Ok(if test.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn is_installed(program: &str) -> bool {
    which::which(program)
        .inspect_err(|_| eprintln!("{program} is missing, so the tests that depend on it cannot be set up"))
        .is_ok()
}

fn npm_install(package: &str) -> Result<()> {
    let prefix = programs::npm_prefix(package);
    // A tag such as `latest` moves.
    let is_pinned = package.rsplit('@').next().is_some_and(|version| version.starts_with(char::is_numeric));
    if is_pinned && prefix.join("package-lock.json").exists() {
        return Ok(());
    }
    run(Command::new("npm").args(["install", "--no-audit", "--no-fund", "--prefix"]).arg(prefix).arg(package))
}

fn install_python_packages() -> Result<()> {
    let (environment, wanted) =
        (programs::folder().join(programs::PYTHON_ENVIRONMENT), programs::PYTHON_PACKAGES.join(" "));
    if std::fs::read_to_string(environment.join("installed")).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
    run(Command::new(environment.join("bin/python"))
        .args(["-m", "pip", "install", "--quiet"])
        .args(programs::PYTHON_PACKAGES))?;
    Ok(std::fs::write(environment.join("installed"), wanted)?)
}

fn install_llama_server() -> Result<()> {
    if programs::find_llama_server().is_none() {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find(|installer| which::which(installer).is_ok());
        let mut create = Command::new(installer.context("put llama-server on PATH, or micromamba to install it with")?);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        run(create.arg(programs::folder().join(programs::LLAMA_ENVIRONMENT)).arg("llama.cpp=*=cpu*"))?;
    }
    tiny_model::make(&programs::folder().join(programs::TINY_MODEL))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
