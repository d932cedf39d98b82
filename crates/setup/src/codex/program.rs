//! Which Codex to start.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result};
use crossdex_session::Version;
use tokio::process::Command;

use crate::messages::tell;
use crate::variables::variable;

/// Newest first.
pub const TESTED_VERSIONS: &str = include_str!("../../codex-versions.txt");

pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<String>,
}

impl Program {
    pub fn codex() -> Result<Self> {
        if let Some(named) = variable("CROSSDEX_CODEX") {
            let path = which::which(&named).ok().with_context(|| {
                format!("CROSSDEX_CODEX names {named}, which is not a program; correct or unset it")
            })?;
            return Ok(Self {
                path,
                arguments: Vec::new(),
            });
        }
        if let Ok(path) = which::which("codex") {
            return Ok(Self {
                path,
                arguments: Vec::new(),
            });
        }
        let package = format!(
            "@openai/codex@{}",
            TESTED_VERSIONS.lines().next().unwrap_or("latest")
        );
        let path = which::which("npx").ok().with_context(|| {
            format!(
                "neither codex nor npx is on PATH; install Node.js, then `npm install -g {package}`"
            )
        })?;
        tell(&format!(
            "Codex is not installed, so {package} runs through npx"
        ));
        Ok(Self {
            path,
            arguments: vec!["--yes".to_owned(), package],
        })
    }

    /// Refuses a Codex that says that it is too old.
    pub async fn check_version(&self) -> Result<()> {
        let said = self
            .command()
            .arg("--version")
            .stdin(Stdio::null())
            .output()
            .await;
        let said = said.with_context(|| format!("cannot start {}", self.path.display()))?;
        let version = String::from_utf8_lossy(&said.stdout)
            .split_whitespace()
            .find_map(Version::parse);
        version
            .map_or(Ok(()), Version::check_is_supported)
            .map_err(anyhow::Error::msg)
    }

    /// A command that starts it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments);
        command
    }
}
