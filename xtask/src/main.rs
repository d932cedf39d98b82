//! `cargo xtask`: tests, benchmarks, fuzzing and release packages, each with its own set-up.

mod bench;
mod dist;
mod failures;
mod fuzz;
mod install;
mod models;
mod tiny_model;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use crossdex_testkit::{LONG_VARIABLE, programs};

#[derive(Parser)]
enum Task {
    /// Install what the tests need under target/, and run them
    Test {
        /// Test with this Codex version from npm, in place of the tested ones
        #[arg(long, value_name = "VERSION")]
        codex: Option<String>,
        /// Run the fault tests at full length
        #[arg(long)]
        long: bool,
        /// Passed to `cargo test`
        #[arg(last = true)]
        arguments: Vec<String>,
    },
    /// Install one program for a test that needs it
    #[command(hide = true)]
    Install { name: String },
    /// Measure crossdex beside the programs that it is compared with
    Bench {
        suite: bench::Suite,
        /// One short pass
        #[arg(long)]
        quick: bool,
        /// Passed to the suite's script in bench/
        #[arg(last = true)]
        arguments: Vec<String>,
    },
    /// Fuzz the parsers
    Fuzz {
        /// For each target
        #[arg(long, default_value_t = 180)]
        seconds: u32,
        /// [default: all]
        #[arg(value_parser = fuzz::TARGETS)]
        targets: Vec<String>,
    },
    /// Make the built-in model table anew, from LiteLLM's package
    Models,
    /// Build the release archive and the npm package in target/dist
    Dist {
        /// Then install in these ways outside the checkout, and run Codex through the result
        #[arg(long, value_delimiter = ',')]
        check: Vec<dist::Way>,
        /// Pack the debug build, to check the packaging without waiting for a release build
        #[arg(long)]
        debug: bool,
    },
}

fn main() -> ExitCode {
    match perform(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: Task) -> Result<()> {
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    match task {
        Task::Test {
            codex,
            long,
            arguments,
        } => test(codex.as_deref(), long, &arguments),
        Task::Install { name } => install::one(&name),
        Task::Bench {
            suite,
            quick,
            arguments,
        } => bench::run(suite, quick, &arguments),
        Task::Fuzz { seconds, targets } => fuzz::run(seconds, &targets),
        Task::Models => models::regenerate(),
        Task::Dist { check, debug } => dist::run(
            &if debug {
                debug_build()
            } else {
                release_build()
            }?,
            &check,
        ),
    }
}

fn test(codex: Option<&str>, is_long: bool, arguments: &[String]) -> Result<()> {
    let versions = codex.unwrap_or(programs::TESTED_CODEX_VERSIONS);
    std::fs::create_dir_all(programs::folder())?;
    // `cargo test` builds this program anew, and the tests must still find it.
    let installer = programs::folder().join("installer");
    let _ = std::fs::remove_file(&installer);
    std::fs::copy(std::env::current_exe()?, &installer)?;
    // With a filter, each test installs what it needs.
    if arguments.is_empty() {
        install::all(versions);
    }
    let skipped_list = programs::folder().join("skipped.txt");
    std::fs::write(&skipped_list, "")?;

    let mut test = cargo(&["test", "--workspace", "--locked", "--no-fail-fast"]);
    let separator = (!arguments.iter().any(|argument| argument == "--")).then_some("--");
    test.args(arguments)
        .args(separator)
        .arg("--include-ignored")
        .env(programs::INSTALLER_VARIABLE, installer)
        .env(programs::CODEX_VERSIONS_VARIABLE, versions)
        .env(programs::SKIPPED_VARIABLE, &skipped_list);
    if std::env::var_os("CROSSDEX_TEST_RELEASE").is_none() {
        test.args(["--skip", "write_fixtures"]);
    }
    if is_long {
        test.env(LONG_VARIABLE, "1");
    }
    let outcome = failures::run_tests(&mut test);

    let skipped = std::fs::read_to_string(&skipped_list)?;
    let skipped: BTreeSet<_> = skipped.lines().collect();
    if skipped.is_empty() {
        eprintln!("No test was skipped for a missing program.");
    } else {
        eprintln!(
            "These tests were skipped; docs/contributing.md says how to install what they need:"
        );
        skipped.iter().for_each(|line| eprintln!("  {line}"));
    }
    outcome
}

fn cargo(arguments: &[&str]) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(arguments);
    // `cargo run` describes this package in variables that build scripts watch, so they would force
    // a rebuild.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    cargo
}

fn debug_build() -> Result<std::path::PathBuf> {
    run(&mut cargo(&[
        "build",
        "--workspace",
        "--locked",
        "--all-targets",
        "--target-dir",
        "target",
    ]))?;
    Ok(std::path::absolute("target/debug/crossdex")?)
}

fn release_build() -> Result<std::path::PathBuf> {
    run(&mut cargo(&[
        "build",
        "--release",
        "--locked",
        "--target-dir",
        "target",
    ]))?;
    Ok(std::path::absolute("target/release/crossdex")?)
}

/// The target that this machine builds for.
fn host_triple() -> Result<String> {
    let about = String::from_utf8(Command::new("rustc").arg("-vV").output()?.stdout)?;
    Ok(about
        .lines()
        .find_map(|line| line.strip_prefix("host: "))
        .context("rustc names no host")?
        .to_owned())
}

fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
