//! `crossdex stop`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use crossdex_session::{Activity, Query};
use crossdex_setup::presence::{self, Note};
use crossdex_setup::{home, own_token, tell};
use rustix::process::{Pid, Signal, kill_process};

use crate::client::local::{POLL, find};
use crate::client::patience::saying_if_slow;
use crate::client::{lookup, remote};
use crate::output::print;

pub async fn stop() -> Result<ExitCode> {
    let state = home::state()?;
    let Some(note) = find(&state).await? else {
        return print("No host is running.").map(|()| ExitCode::SUCCESS);
    };
    let working = match ask_to_stop(&note).await {
        Err(error) if error.to_string().contains("at its limit of") => {
            let pid = Pid::from_raw(note.pid.cast_signed())
                .context("the host's note names no process")?;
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
        tell(&format!(
            "these were working, and were interrupted unless they finished in time: {}",
            working.join(", ")
        ));
    }
    print("The host has stopped. Its sessions are kept.").map(|()| ExitCode::SUCCESS)
}

/// Returns the names of the sessions that were working.
async fn ask_to_stop(note: &Note) -> Result<Vec<String>> {
    let host = remote(note.url.clone(), own_token::get()?).await?;
    // A store that is away must not keep the host from stopping.
    let listed =
        tokio::time::timeout(Duration::from_secs(2), lookup::all(&host, Query::default())).await;
    host.stop_host().await?;
    let sessions = listed.into_iter().flatten().flatten();
    Ok(sessions
        .filter(|session| session.activity != Activity::Idle)
        .map(|session| session.name)
        .collect())
}
