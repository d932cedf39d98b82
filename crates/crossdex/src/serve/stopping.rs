//! The signals that stop `serve`, and the grace period that open work then gets.

use std::time::Duration;

use anyhow::Result;
use crossdex_host::Host;
use crossdex_server::Connections;
use futures_util::FutureExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The signals that ask the process to stop.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// While this is caught, a file that may not grow is an error, as on a full disk, and not our
    /// end.
    _file_too_large: Signal,
}

impl Signals {
    /// Begins to catch them.
    pub fn catch() -> Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            _file_too_large: signal(SignalKind::from_raw(signal_hook::consts::SIGXFSZ))?,
        })
    }

    /// Waits for the next one.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

/// Lets open streams and turns finish, until the grace period ends or a second signal comes.
pub async fn wind_down(
    connections: &Connections,
    host: Option<&Host>,
    mut signals: Signals,
    grace: Duration,
) {
    tracing::info!(target: "server", "stopping once open streams and turns have finished");
    let deadline = async {
        if tokio::time::timeout(grace, signals.next()).await.is_err() {
            tracing::warn!(target: "server", "cutting the streams and turns that are still open");
        }
    };
    let deadline = deadline.shared();
    let streams = async {
        tokio::select! {
            () = connections.drain() => {}
            () = deadline.clone() => {}
        }
    };
    let turns = async {
        if let Some(host) = host {
            host.shut_down(deadline.clone()).await;
        }
    };
    tokio::join!(streams, turns);
    connections.cut().await;
}
