//! A facade on loopback for a host that is somewhere else.

use std::sync::Arc;
use std::time::Duration;

use crate::client::AnyHost;
use anyhow::Result;
use crossdex_facade::{Facade, OneSession, RawFrames};
use crossdex_server::token::Token;
use crossdex_server::{Area, Connections, Guard, Site, port};
use crossdex_setup::variables::flag_or_variable;

/// How long a TUI's request waits for a broken link. Streams wait for ever.
const PATIENCE: Duration = Duration::from_secs(60);

/// Serves until the process ends, and returns the address for `codex --remote`.
pub async fn serve_facade(
    host: AnyHost,
    pin: Option<OneSession>,
    port: u16,
    token: Option<Token>,
) -> Result<String> {
    let socket = port::bind("127.0.0.1", port).await?;
    let address = format!("ws://{}", socket.local_addr()?);
    let facade = Facade {
        sessions: Arc::new(host.with_patience(PATIENCE)),
        raw_frames: raw_frames()?,
        pin: pin.map(Arc::new),
    };
    let routes = token
        .into_iter()
        .fold(crossdex_facade::router(facade), |routes, token| {
            Guard::of(token, Area::Driving).around(routes)
        });
    tokio::spawn(port::serve(
        Connections::default(),
        socket,
        None,
        routes,
        Site::LOOPBACK,
    ));
    Ok(address)
}

/// Which of an agent's own frames the facade may pass on.
pub fn raw_frames() -> Result<RawFrames> {
    Ok(flag_or_variable(None, "CROSSDEX_WITHHOLD_RAW")?.unwrap_or_default())
}
