//! Finding this user's own host, and starting it in the background.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use crossdex_setup::presence::{self, Note};
use crossdex_setup::{home, tell};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::patience::saying_if_slow;

const STARTING: &str = "the host to start; an api_key_command may be slow, or be waiting for you";
pub const POLL: Duration = Duration::from_millis(20);
/// One command at a time may start a host. The turn lasts as long as the file is open.
pub async fn turn_to_start(state: &Path) -> Result<File> {
    let lock = home::open_lock(&state.join("start.lock"))?;
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        tokio::time::sleep(POLL).await;
    }
    Ok(lock)
}

/// One that is just starting is waited for.
pub async fn find(state: &Path) -> Result<Option<Note>> {
    let _turn = saying_if_slow(STARTING, turn_to_start(state)).await?;
    presence::running(state)
}

/// Finds this user's host, or starts one in the background.
pub async fn find_or_start() -> Result<Note> {
    saying_if_slow(STARTING, start_unless_running()).await
}

async fn start_unless_running() -> Result<Note> {
    let state = home::state()?;
    let _turn = turn_to_start(&state).await?;
    if let Some(note) = presence::running(&state)? {
        return Ok(note);
    }
    let mut host = Command::new(std::env::current_exe()?)
        .args(["serve", "--background"])
        .current_dir(
            dirs::home_dir()
                .filter(|home| home.is_dir())
                .unwrap_or_else(|| "/".into()),
        )
        .envs(std::env::var_os(home::VARIABLE).map(|_| (home::VARIABLE, &state)))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    while host.try_wait()?.is_none() {
        if let Some(note) = presence::running(&state)? {
            // What it had to say as it started, such as a provider that it left out.
            let mut said = Vec::new();
            if let Some(stderr) = &mut host.stderr {
                let _ = tokio::time::timeout(POLL, stderr.read_to_end(&mut said)).await;
            }
            for line in String::from_utf8_lossy(&said).lines() {
                tell(line.trim_start_matches("crossdex: "));
            }
            tell("started a host in the background; `crossdex stop` ends it");
            return Ok(note);
        }
        tokio::time::sleep(POLL).await;
    }
    let mut reason = String::new();
    if let Some(mut stderr) = host.stderr.take() {
        stderr.read_to_string(&mut reason).await?;
    }
    bail!(
        "the host did not start: {}",
        reason.trim().trim_start_matches("crossdex: ")
    )
}
