//! Which Codex to start.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use crossdex_session::Version;
use tokio::process::Command;

use crate::messages::tell;
use crate::variables::variable;

const TIME_TO_TELL: Duration = Duration::from_secs(3);
const TIME_TO_FETCH: Duration = Duration::from_secs(120);
/// The versions of Codex that the tests run, the newest first.
pub const TESTED_VERSIONS: &str = include_str!("../../codex-versions.txt");

/// A program, and the arguments that it always gets.
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<String>,
}

impl Program {
    /// Finds Codex.
    pub fn codex() -> Result<Self> {
        Self::codex_in(
            variable("CROSSDEX_CODEX").as_deref(),
            std::env::var_os("PATH").as_deref(),
        )
    }

    /// The same by this value of `CROSSDEX_CODEX`, and on this search path.
    pub fn codex_in(named: Option<&str>, search: Option<&OsStr>) -> Result<Self> {
        let find =
            |name: &str| which::which_in(name, search, std::env::current_dir().unwrap_or_default());
        if let Some(named) = named {
            let path = find(named.trim()).ok().with_context(|| {
                format!("CROSSDEX_CODEX names {named}, which is not a program; correct or unset it")
            })?;
            return Ok(Self {
                path,
                arguments: Vec::new(),
            });
        }
        if let Ok(path) = find("codex") {
            return Ok(Self {
                path,
                arguments: Vec::new(),
            });
        }
        let package = format!(
            "@openai/codex@{}",
            TESTED_VERSIONS.lines().next().unwrap_or("latest")
        );
        let path = find("npx").ok().with_context(|| {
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

    /// Refuses a Codex that says that it is too old. Even for this it writes in its home.
    pub async fn check_version(&self, codex_home: &Path) -> Result<()> {
        let mut command = self.command();
        command
            .arg("--version")
            .env("CODEX_HOME", codex_home)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        // One that npx has yet to fetch is new.
        let Ok(said) = tokio::time::timeout(TIME_TO_TELL, command.output()).await else {
            return Ok(());
        };
        let said = said.with_context(|| format!("cannot start {}", self.path.display()))?;
        let version = String::from_utf8_lossy(&said.stdout)
            .split_whitespace()
            .find_map(Version::parse);
        version
            .map_or(Ok(()), Version::check_is_supported)
            .map_err(anyhow::Error::msg)
    }

    /// Has npx fetch it, if it runs through that. A seal has npm's cache, and no way to the registry.
    pub async fn fetch(&self) {
        if self.arguments.first().is_some_and(|word| word == "--yes") {
            let mut command = self.command();
            command
                .arg("--version")
                .current_dir("/")
                .stdin(Stdio::null())
                .kill_on_drop(true);
            let _ = tokio::time::timeout(TIME_TO_FETCH, command.output()).await;
        }
    }

    /// A command that starts it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments);
        command
    }
}
