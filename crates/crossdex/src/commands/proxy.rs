//! `crossdex proxy`: the facade alone, on loopback, for a session on another host.

use std::process::ExitCode;

use anyhow::Result;
use crossdex_facade::OneSession;
use crossdex_setup::own_token;
use crossdex_setup::variables::variable;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::ProxyArguments;
use crate::client::facade::serve_facade;
use crate::client::{DIGITALOCEAN_TOKEN, connect, lookup};
use crate::output::print;

const DIGITALOCEAN: &str = "https://api.digitalocean.com";
/// Runs the command.
pub async fn proxy(mut arguments: ProxyArguments) -> Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    if arguments.host.url().is_none()
        && (arguments.host.access_token.is_some() || variable(DIGITALOCEAN_TOKEN).is_some())
    {
        arguments.host.api_url = Some(DIGITALOCEAN.parse()?);
    }
    let serving = async {
        let host = connect(&arguments.host).await?;
        let session = lookup::find(&host, &arguments.session).await?;
        let token = (!arguments.no_auth).then(own_token::get).transpose()?;
        let address = serve_facade(
            host,
            Some(OneSession::new(session.session_id, arguments.replay)),
            arguments.port,
            token,
        )
        .await?;
        let name = own_token::VARIABLE;
        let command = match variable(name) {
            _ if arguments.no_auth => format!("codex --remote {address}"),
            Some(_) => format!("codex --remote {address} --remote-auth-token-env {name}"),
            None => {
                let file = own_token::file()?
                    .display()
                    .to_string()
                    .replace('\'', r"'\''");
                format!(
                    "{name}=$(cat '{file}') codex --remote {address} --remote-auth-token-env {name}"
                )
            }
        };
        print(&format!(
            "Serving {}. Open it with:\n  {command}",
            session.name
        ))?;
        std::future::pending().await
    };
    tokio::select! {
        failure = serving => failure,
        _ = interrupt.recv() => Ok(ExitCode::SUCCESS),
        _ = terminate.recv() => Ok(ExitCode::SUCCESS),
    }
}
