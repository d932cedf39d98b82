//! Sets up and starts the benchmarks in bench/.

use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use crossdex_testkit::programs;

use crate::{debug_build, install, release_build};

const CODEX_RELAY: &str = "codex-relay==0.5.8";
/// Later versions need a newer Node than Debian has.
const ROUTER: &str = "@musistudio/claude-code-router@2.0.0";

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    /// Needs nginx
    Gateway,
    Sessions,
    /// Needs PostgreSQL
    Cluster,
    /// Needs PostgreSQL
    Mixed,
    /// Checkpoints in a repository of 100,000 files
    Work,
    /// What a seal adds to the start of a program. Needs bubblewrap
    Seal,
    /// The host's CPU for a job, by the length of the queue. Needs bubblewrap
    Jobs,
    /// The web page with many jobs, and with a large diff. Needs bubblewrap
    Page,
    /// Small jobs on a real local model. Needs CMake and a C++ compiler
    Models,
}

pub fn run(suite: Suite, is_quick: bool, arguments: &[String]) -> Result<()> {
    let crossdex = match suite {
        // The model takes nearly all of the time.
        Suite::Models => debug_build()?,
        _ => release_build()?,
    };
    let mut python = Command::new("python3");
    match suite {
        Suite::Gateway => {
            let relay = programs::folder().join("codex-relay");
            crate::run(Command::new("python3").args(["-m", "venv"]).arg(&relay))?;
            crate::run(Command::new(relay.join("bin/pip")).args([
                "install",
                "--quiet",
                CODEX_RELAY,
            ]))?;
            install::npm_install(ROUTER)?;
            python
                .arg("bench/gateway.py")
                .arg("--claude-code-router")
                .arg(programs::npm_prefix(ROUTER).join("node_modules/.bin/ccr"))
                .arg(crossdex)
                .arg("--codex-relay")
                .arg(relay.join("bin/codex-relay"))
        }
        Suite::Sessions => python
            .arg("bench/sessions.py")
            .args([crossdex, install::newest_codex()?]),
        Suite::Mixed => python
            .arg("bench/mixed.py")
            .args([crossdex, install::newest_codex()?]),
        Suite::Work => python
            .arg("bench/work.py")
            .args([crossdex, install::newest_codex()?]),
        Suite::Seal => python
            .arg("bench/seal.py")
            .args([crossdex, install::newest_codex()?]),
        Suite::Jobs => python
            .arg("bench/backlog.py")
            .args([crossdex, install::newest_codex()?]),
        Suite::Page => python
            .arg("bench/page.py")
            .args([crossdex, install::newest_codex()?]),
        Suite::Models => python.arg("bench/models/compare.py").args([
            crossdex,
            install::newest_codex()?,
            programs::folder().join("models"),
        ]),
        Suite::Cluster => python
            .arg("bench/cluster.py")
            .args([crossdex, install::newest_codex()?]),
    };
    crate::run(python.args(is_quick.then_some("--quick")).args(arguments))
}
