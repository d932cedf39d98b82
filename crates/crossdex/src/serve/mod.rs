//! `crossdex serve`: the gateway on a port of the user's choice.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use crossdex_gateway::Gateway;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::ServeArguments;
use crate::config::Config;
use crate::environment::{flag_or_variable, variable};
use crate::guard::Site;
use crate::logging::{self, Format};
use crate::selection::{self, Command};
use crate::token::Token;
use crate::{home, listener};

pub async fn serve(arguments: ServeArguments) -> Result<ExitCode> {
    let mut flags = arguments.provider;
    if flags.provider.is_none() {
        flags.base_url = flag_or_variable(flags.base_url, "BASE_URL")?;
    }
    flags.models = flag_or_variable(flags.models, "MODELS_PATH")?;
    let host = flag_or_variable(arguments.host, "HOST")?.unwrap_or_else(|| "127.0.0.1".to_owned());
    let port = flag_or_variable(arguments.port, "PORT")?.unwrap_or(4444);
    let format = if std::io::stdout().is_terminal() { Format::Text } else { Format::Json };
    logging::start(flag_or_variable(arguments.log_level, "LOG_LEVEL")?, format, std::io::stdout);

    let config = Config::load(flags.config.as_deref())?;
    let gateway = Gateway::new(selection::settings(&flags, &config, Command::Serve)?)?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut stop = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let socket = listener::bind(&host, port).await?;
    let address = socket.local_addr()?;
    let site = Site { is_loopback: address.ip().to_canonical().is_loopback(), public_url: arguments.public_url };
    let token = if arguments.no_auth { None } else { gateway_token(&site)? };
    tracing::info!(target: "server", upstream = %gateway.provider().base_url, "listening on http://{address}");

    let connections = GracefulShutdown::new();
    tokio::select! {
        () = stop() => {}
        _ = listener::accept(socket, listener::routes(gateway, token, site), &connections) => {}
    }
    tracing::info!(target: "server", "stopping once open streams have finished");
    tokio::select! {
        () = connections.shutdown() => {}
        () = stop() => {}
        () = tokio::time::sleep(Duration::from_millis(arguments.graceful_shutdown_timeout)) => {
            tracing::warn!(target: "server", "cutting the streams that are still open");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The token that the gateway's routes need, if they need one.
fn gateway_token(site: &Site) -> Result<Option<Token>> {
    if let Some(token) = variable("CROSSDEX_TOKEN") {
        return Ok(Some(Token::new(&token)));
    }
    let stored = home::state().map(|state| state.join("token")).and_then(|path| Ok((Token::stored_at(&path)?, path)));
    // On loopback nothing needs it yet, so a read-only home is no reason to stop.
    if site.is_loopback {
        return Ok(None);
    }
    let (token, path) = stored?;
    tracing::info!(target: "server", "clients need the token in {}", path.display());
    Ok(Some(token))
}
