//! The release archive and the npm package for this machine, and a check that each does the main
//! job.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use crossdex_testkit::{Fake, Process, Scratch};
use serde_json::json;

use crate::{cargo, host_triple, install};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Way {
    Npm,
    Archive,
    /// `cargo install --git`, of what is committed
    Git,
}

pub fn run(binary: &Path, checks: &[Way]) -> Result<()> {
    let dist = std::path::absolute("target/dist")?;
    let name = format!("crossdex-{VERSION}-{}", host_triple()?);
    let _ = fs::remove_dir_all(&dist);
    stage(binary, &dist.join(&name))?;
    let [archive, package] =
        ["tar.gz", "npm.tgz"].map(|ending| dist.join(format!("{name}.{ending}")));
    crate::run(
        Command::new("tar")
            .arg("-czf")
            .args([archive.as_os_str(), name.as_ref()])
            .current_dir(&dist),
    )?;
    fs::write(
        dist.join(&name).join("package.json"),
        format!("{:#}\n", manifest()),
    )?;
    crate::run(
        Command::new("npm")
            .args(["pack", "--silent", &format!("./{name}")])
            .current_dir(&dist),
    )?;
    fs::rename(dist.join(format!("crossdex-{VERSION}.tgz")), &package)?;
    fs::remove_dir_all(dist.join(&name))?;
    println!("{}\n{}", archive.display(), package.display());
    for way in checks {
        let scratch = Scratch::default();
        let prefix = scratch.path("home");
        match way {
            Way::Npm => crate::run(
                Command::new("npm")
                    .args(["install", "--global", "--offline", "--prefix"])
                    .args([&prefix, &package]),
            ),
            Way::Archive => crate::run(
                Command::new("tar")
                    .arg("--strip-components=1")
                    .arg("-xzf")
                    .arg(&archive)
                    .current_dir(&prefix),
            ),
            Way::Git => {
                let url = format!("file://{}", std::env::current_dir()?.display());
                crate::run(
                    cargo(&["install", "--locked", "--git", &url, "crossdex", "--root"])
                        .arg(&prefix),
                )
            }
        }?;
        does_the_main_job(&scratch, prefix.join("bin/crossdex"))?;
        println!("{way:?}: Codex ran through the installed program");
    }
    Ok(())
}

fn stage(binary: &Path, folder: &Path) -> Result<()> {
    ["bin", "completions"]
        .iter()
        .try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
    fs::copy(binary, folder.join("bin/crossdex"))?;
    crate::run(
        Command::new("cp")
            .args([
                "-R",
                "README.md",
                "LICENSE",
                "docs",
                "packaging/crossdex.service",
            ])
            .arg(folder),
    )?;
    for (shell, file) in [
        ("bash", "crossdex.bash"),
        ("zsh", "_crossdex"),
        ("fish", "crossdex.fish"),
    ] {
        crate::run(
            Command::new(binary)
                .args(["completions", shell])
                .stdout(fs::File::create(folder.join("completions").join(file))?),
        )?;
    }
    Ok(())
}

/// The command is the binary itself: no wrapper stands between it and its signals, and no script
/// runs at install.
fn manifest() -> serde_json::Value {
    json!({
        "name": "crossdex",
        "version": VERSION,
        "description": "Any model under the stock Codex CLI, and durable sessions behind it",
        "license": env!("CARGO_PKG_LICENSE"),
        "bin": { "crossdex": "bin/crossdex" },
        "os": [OS.replace("macos", "darwin")],
        "cpu": [ARCH.replace("x86_64", "x64").replace("aarch64", "arm64")],
    })
}

fn does_the_main_job(scratch: &Scratch, crossdex: PathBuf) -> Result<()> {
    let (fake, mut command) = (
        Fake::saying("the model has answered"),
        scratch.command(crossdex),
    );
    command.args([
        "run",
        "--base-url",
        &fake.url(),
        "--",
        "exec",
        "--skip-git-repo-check",
        "hi",
    ]);
    let finished = Process::run(command.env("CROSSDEX_CODEX", install::newest_codex()?));
    ensure!(
        finished.code == Some(0) && finished.stdout.contains("the model has answered"),
        "{finished:?}"
    );
    Ok(())
}
