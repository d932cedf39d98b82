//! `crossdex stop` and `crossdex restart`.

use crate::asking;
use crate::client::local::find_or_start;
use anyhow::ensure;
use crossdex_setup::config::Config;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use crossdex_session::{Activity, Error, Query};
use crossdex_setup::presence::{self, Note};
use crossdex_setup::{home, tell};
use rustix::process::{Pid, Signal, kill_process};

use crate::client::local::{POLL, find};
use crate::client::patience::saying_if_slow;
use crate::client::{lookup, own_host};
use crate::output::print;

/// Runs `stop`.
pub async fn stop(force: bool) -> Result<ExitCode> {
    let Some(note) = find(&home::state()?).await? else {
        return print("No host is running.").map(|()| ExitCode::SUCCESS);
    };
    end(&note, force).await?;
    print("The host has stopped. Its sessions are kept.").map(|()| ExitCode::SUCCESS)
}

/// Runs `restart`.
pub async fn restart(force: bool) -> Result<ExitCode> {
    // A host that could not start again must not be stopped.
    Config::load(None)?;
    if let Some(note) = find(&home::state()?).await? {
        end_to_replace(&note, force).await?;
    }
    let note = find_or_start().await?;
    print(&format!(
        "A new host is running (process {}). The sessions are kept.",
        note.pid
    ))
    .map(|()| ExitCode::SUCCESS)
}

/// Stops a background host, for another to take its place.
pub async fn end_to_replace(note: &Note, force: bool) -> Result<()> {
    ensure!(
        note.is_in_background,
        "process {} is a `crossdex serve` with flags of its own; restart it where it was started",
        note.pid
    );
    end(note, force).await
}

async fn end(note: &Note, force: bool) -> Result<()> {
    let state = home::state()?;
    match ask_to_stop(note, force).await {
        // It may have no room for one more connection.
        Err(error) if matches!(error.downcast_ref(), Some(Error::Unavailable(_))) => {
            let pid = Pid::from_raw(note.pid.cast_signed())
                .context("the host's note names no process")?;
            kill_process(pid, Signal::TERM)?
        }
        outcome => outcome.with_context(|| format!("process {} was not stopped", note.pid))?,
    };
    let gone = async {
        while presence::running(&state)?.is_some_and(|running| running.pid == note.pid) {
            tokio::time::sleep(POLL).await;
        }
        anyhow::Ok(())
    };
    saying_if_slow("the host to finish its work", gone).await
}

async fn ask_to_stop(note: &Note, force: bool) -> Result<()> {
    let host = own_host(note.url.clone()).await?;
    // A store that is away must not keep the host from stopping.
    let listed =
        tokio::time::timeout(Duration::from_secs(2), lookup::all(&host, Query::default())).await;
    let sessions = listed.into_iter().flatten().flatten();
    let working: Vec<_> = sessions
        .filter(|session| session.activity != Activity::Idle)
        .map(|session| session.record.name)
        .collect();
    if !working.is_empty() {
        tell(&format!(
            "these are working, and will be interrupted unless they finish in time: {}",
            working.join(", ")
        ));
        ensure!(
            force || !asking::has_terminal() || asking::yes_or_no("Go on?")?,
            "you chose to leave it"
        );
    }
    Ok(host.stop_host().await?)
}
