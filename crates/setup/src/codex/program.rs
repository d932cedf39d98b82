//! Which Codex to start.

use std::path::PathBuf;

use anyhow::{Context, Result};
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

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments);
        command
    }
}
