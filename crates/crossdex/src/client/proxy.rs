//! `crossdex proxy`: the facade alone, on loopback, for a session on another host.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crossdex_facade::{Facade, Pin};
use crossdex_listener::Connections;
use crossdex_session::Remote;
use tokio::signal::unix::{SignalKind, signal};

use super::{DIGITALOCEAN_TOKEN, connect, lookup};
use crate::cli::ProxyArguments;
use crate::environment::{raw_frames, variable};
use crate::guard::{Area, Guard, Site};
use crate::listener;
use crate::output::print;
use crate::token::{self, Token};

const DIGITALOCEAN: &str = "https://api.digitalocean.com";
/// How long a TUI's request waits for a broken link. Streams wait for ever.
const PATIENCE: Duration = Duration::from_secs(60);

/// Serves until the process ends, and returns the address for `codex --remote`.
pub async fn serve_facade(host: Remote, pin: Option<Pin>, port: u16, token: Option<Token>) -> Result<String> {
    let socket = listener::bind("127.0.0.1", port).await?;
    let address = format!("ws://{}", socket.local_addr()?);
    let facade =
        Facade { sessions: Arc::new(host.with_patience(PATIENCE)), raw_frames: raw_frames()?, pin: pin.map(Arc::new) };
    let routes = token
        .into_iter()
        .fold(crossdex_facade::router(facade), |routes, token| Guard::of(token, Area::Driving).around(routes));
    tokio::spawn(listener::serve(Connections::default(), socket, None, routes, Site::LOOPBACK));
    Ok(address)
}

pub async fn proxy(mut arguments: ProxyArguments) -> Result<ExitCode> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    if arguments.host.url().is_none()
        && (arguments.host.access_token.is_some() || variable(DIGITALOCEAN_TOKEN).is_some())
    {
        arguments.host.api_url = Some(DIGITALOCEAN.parse()?);
    }
    let serving = async {
        let host = connect(&arguments.host).await?;
        let session = lookup::find(&host, &arguments.session).await?;
        let token = (!arguments.no_auth).then(Token::local).transpose()?;
        let address =
            serve_facade(host, Some(Pin::new(session.session_id, arguments.replay)), arguments.port, token).await?;
        let name = token::VARIABLE;
        let command = match variable(name) {
            _ if arguments.no_auth => format!("codex --remote {address}"),
            Some(_) => format!("codex --remote {address} --remote-auth-token-env {name}"),
            None => {
                let file = token::file()?.display().to_string().replace('\'', r"'\''");
                format!("{name}=$(cat '{file}') codex --remote {address} --remote-auth-token-env {name}")
            }
        };
        print(&format!("Serving {}. Open it with:\n  {command}", session.name))?;
        std::future::pending().await
    };
    tokio::select! {
        failure = serving => failure,
        _ = interrupt.recv() => Ok(ExitCode::SUCCESS),
        _ = terminate.recv() => Ok(ExitCode::SUCCESS),
    }
}
