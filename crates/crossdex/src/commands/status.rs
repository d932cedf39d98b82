//! `crossdex status`.

use crate::client::setup::missing_keys;
use crate::output::print_json;
use crossdex_session::HostSetup;
use crossdex_setup::one_line;
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use crossdex_session::{Activity, Query};
use crossdex_setup::presence::Note;
use crossdex_setup::{home, tell};
use serde_json::json;

use crate::client::local::find;
use crate::client::{lookup, own_host};
use crate::output::print;

/// As `systemctl status` has it.
const NOT_RUNNING: u8 = 3;

/// Runs the command.
pub async fn status(as_json: bool) -> Result<ExitCode> {
    let Some(note) = find(&home::state()?).await? else {
        let config = home::config_file();
        print(&if as_json {
            json!({ "running": false, "config": config }).to_string()
        } else {
            format!(
                "No host is running. `crossdex attach` starts one.\n{}",
                config_line(config.as_deref())
            )
        })?;
        return Ok(NOT_RUNNING.into());
    };
    let host = own_host(note.url.clone()).await?;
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
    let setup = host.setup().await?;
    let is_older = note.is_older();
    let Note {
        url, pid, version, ..
    } = note;
    let count = sessions.len();
    let url = url.origin().ascii_serialization();
    if as_json {
        let sessions =
            json!({ "total": count, "running": working, "waiting_for_approval": waiting });
        print_json(&json!({
            "running": true, "url": url, "pid": pid, "version": version, "sessions": sessions, "page": link,
            "config": setup.config, "config_error": setup.error, "providers": setup.providers, "is_older": is_older,
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut lines = vec![format!(
        "crossdex {version} is running at {url} (process {pid})."
    )];
    lines.extend(
        is_older
            .then(|| "It is older than this command. `crossdex restart` replaces it.".to_owned()),
    );
    lines.extend(describe(&setup));
    lines.push(format!(
        "Sessions: {count}, of which {working} working and {waiting} waiting for an approval."
    ));
    if let Some(link) = link {
        lines.push(format!(
            "This link signs one browser in, within 10 minutes:\n  {link}"
        ));
        lines.extend(qr_code(&link));
    }
    print(&lines.join("\n")).map(|()| ExitCode::SUCCESS)
}

/// For a phone, if one could reach the address. It is drawn for a dark terminal, and phones read it either way.
fn qr_code(link: &str) -> Option<String> {
    url::Url::parse(link)
        .ok()?
        .host_str()
        .filter(|host| !crossdex_server::is_loopback(host))?;
    let code = QrCode::with_error_correction_level(link, EcLevel::L).ok()?;
    Some(
        code.render()
            .dark_color(Dense1x2::Light)
            .light_color(Dense1x2::Dark)
            .build(),
    )
}

fn config_line(file: Option<&Path>) -> String {
    let file = file.unwrap_or(Path::new("none"));
    format!(
        "Config: {}{}",
        file.display(),
        if file.exists() {
            ""
        } else {
            " (not written yet)"
        }
    )
}

pub(super) fn describe(setup: &HostSetup) -> Vec<String> {
    let mut lines = vec![config_line(setup.config.as_deref())];
    lines.extend(
        setup
            .error
            .iter()
            .map(|error| format!("The host keeps an older config: {error}")),
    );
    if !setup.needs_restart.is_empty() {
        lines.push(format!(
            "The change to {} needs `crossdex restart`.",
            setup.needs_restart.join(" and ")
        ));
    }
    lines.push(
        if setup.providers.is_empty() {
            "Providers: none, so Codex runs on its own login."
        } else {
            "Providers:"
        }
        .to_owned(),
    );
    for provider in &setup.providers {
        let facts: Vec<_> = [&provider.name, &provider.url, &provider.problem]
            .into_iter()
            .flatten()
            .map(|fact| one_line(fact))
            .collect();
        lines.push(format!("  {}", facts.join("  ")));
    }
    let missing = missing_keys(setup).keys.into_keys();
    lines.extend(missing.map(|name| {
        format!("This shell has {name}, and the host does not. `crossdex reload` hands it over.")
    }));
    lines
}
