//! `crossdex status`.

use std::process::ExitCode;

use anyhow::Result;
use crossdex_session::{Activity, Query};
use crossdex_setup::presence::Note;
use crossdex_setup::{home, own_token, tell};
use serde_json::json;

use crate::client::local::find;
use crate::client::{lookup, remote};
use crate::output::print;

/// As `systemctl status` has it.
const NOT_RUNNING: u8 = 3;

pub async fn status(as_json: bool) -> Result<ExitCode> {
    let Some(note) = find(&home::state()?).await? else {
        let words = "No host is running. `crossdex attach` starts one.";
        print(&if as_json {
            json!({ "running": false }).to_string()
        } else {
            words.to_owned()
        })?;
        return Ok(NOT_RUNNING.into());
    };
    let host = remote(note.url.clone(), own_token::get()?).await?;
    let sessions = lookup::all(&host, Query::default()).await?;
    // A full disk must not hide the rest.
    let link = host
        .sign_in_link()
        .await
        .inspect_err(|error| tell(&format!("no link to the page: {error}")))
        .ok();
    let [working, waiting] = [Activity::Running, Activity::WaitingForApproval].map(|activity| {
        sessions
            .iter()
            .filter(|session| session.activity == activity)
            .count()
    });
    let (
        Note {
            url, pid, version, ..
        },
        count,
    ) = (note, sessions.len());
    let url = url.origin().ascii_serialization();
    print(&if as_json {
        let sessions =
            json!({ "total": count, "running": working, "waiting_for_approval": waiting });
        json!({ "running": true, "url": url, "pid": pid, "version": version, "sessions": sessions, "page": link })
            .to_string()
    } else {
        format!(
            "crossdex {version} is running at {url} (process {pid}).\n\
             Sessions: {count}, of which {working} working and {waiting} waiting for an approval.{}",
            link.map(|link| format!(
                "\nThis link signs one browser in, within 10 minutes:\n  {link}"
            ))
            .unwrap_or_default()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}
