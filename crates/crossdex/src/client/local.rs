//! This user's own host: starting it in the background, `crossdex status` and `crossdex stop`.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use crossdex_session::{Activity, Query};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::{lookup, remote, saying_if_slow};
use crate::output::print;
use crate::presence::{self, Note};
use crate::token::Token;
use crate::{home, logging, tell};

const STARTING: &str = "the host to start; an api_key_command may be slow, or be waiting for you";
const POLL: Duration = Duration::from_millis(20);
/// As `systemctl status` has it.
const NOT_RUNNING: u8 = 3;

/// One command at a time may start a host. The turn lasts as long as the file is open.
async fn turn_to_start(state: &Path) -> Result<File> {
    let lock = home::open_lock(&state.join("start.lock"))?;
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        tokio::time::sleep(POLL).await;
    }
    Ok(lock)
}

/// One that is just starting is waited for.
async fn find(state: &Path) -> Result<Option<Note>> {
    let _turn = saying_if_slow(STARTING, turn_to_start(state)).await?;
    presence::running(state)
}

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
        .current_dir(dirs::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into()))
        .envs(std::env::var_os(home::VARIABLE).map(|_| (home::VARIABLE, &state)))
        .stdin(Stdio::null())
        .stdout(logging::open_file(&state.join("host.log"))?)
        .stderr(Stdio::piped())
        .spawn()?;
    while host.try_wait()?.is_none() {
        if let Some(note) = presence::running(&state)? {
            // What it had to say as it started, such as a provider that it left out.
            let mut said = Vec::new();
            if let Some(stderr) = &mut host.stderr {
                let _ = tokio::time::timeout(POLL, stderr.read_to_end(&mut said)).await;
            }
            String::from_utf8_lossy(&said).lines().for_each(|line| tell(line.trim_start_matches("crossdex: ")));
            tell("started a host in the background; `crossdex stop` ends it");
            return Ok(note);
        }
        tokio::time::sleep(POLL).await;
    }
    let mut reason = String::new();
    if let Some(mut stderr) = host.stderr.take() {
        stderr.read_to_string(&mut reason).await?;
    }
    bail!("the host did not start: {}", reason.trim().trim_start_matches("crossdex: "))
}

pub async fn status(as_json: bool) -> Result<ExitCode> {
    let Some(note) = find(&home::state()?).await? else {
        let words = "No host is running. `crossdex attach` starts one.";
        print(&if as_json { json!({ "running": false }).to_string() } else { words.to_owned() })?;
        return Ok(NOT_RUNNING.into());
    };
    let host = remote(note.url.clone(), Token::local()?).await?;
    let sessions = lookup::all(&host, Query::default()).await?;
    // A full disk must not hide the rest.
    let link = host.sign_in_link().await.inspect_err(|error| tell(&format!("no link to the page: {error}"))).ok();
    let [working, waiting] = [Activity::Running, Activity::WaitingForApproval]
        .map(|activity| sessions.iter().filter(|session| session.activity == activity).count());
    let (Note { url, pid, version, .. }, count) = (note, sessions.len());
    let url = url.origin().ascii_serialization();
    print(&if as_json {
        let sessions = json!({ "total": count, "running": working, "waiting_for_approval": waiting });
        json!({ "running": true, "url": url, "pid": pid, "version": version, "sessions": sessions, "page": link })
            .to_string()
    } else {
        format!(
            "crossdex {version} is running at {url} (process {pid}).\n\
             Sessions: {count}, of which {working} working and {waiting} waiting for an approval.{}",
            link.map(|link| format!("\nThis link signs one browser in, within 10 minutes:\n  {link}"))
                .unwrap_or_default()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

pub async fn stop() -> Result<ExitCode> {
    let state = home::state()?;
    let Some(note) = find(&state).await? else {
        return print("No host is running.").map(|()| ExitCode::SUCCESS);
    };
    let working = match ask_to_stop(&note).await {
        Err(error) if error.to_string().contains("at its limit of") => {
            let pid = Pid::from_raw(note.pid.cast_signed()).context("the host's note names no process")?;
            kill_process(pid, Signal::TERM).map(|()| Vec::new())?
        }
        outcome => outcome.with_context(|| format!("process {} was not stopped", note.pid))?,
    };
    let gone = async {
        while presence::running(&state)?.is_some_and(|running| running.pid == note.pid) {
            tokio::time::sleep(POLL).await;
        }
        anyhow::Ok(())
    };
    saying_if_slow("the host to finish its work", gone).await?;
    if !working.is_empty() {
        tell(&format!("these were working, and were interrupted unless they finished in time: {}", working.join(", ")));
    }
    print("The host has stopped. Its sessions are kept.").map(|()| ExitCode::SUCCESS)
}

/// Returns the names of the sessions that were working.
async fn ask_to_stop(note: &Note) -> Result<Vec<String>> {
    let host = remote(note.url.clone(), Token::local()?).await?;
    // A store that is away must not keep the host from stopping.
    let listed = tokio::time::timeout(Duration::from_secs(2), lookup::all(&host, Query::default())).await;
    host.stop_host().await?;
    let sessions = listed.into_iter().flatten().flatten();
    Ok(sessions.filter(|session| session.activity != Activity::Idle).map(|session| session.name).collect())
}
