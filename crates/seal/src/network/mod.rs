//! A seal's one way out. Its ports are opened in its own network and served by the host, which
//! dials each connection anew, if the [`Gate`] lets it.

pub(crate) mod entrance;
mod gate;
pub(crate) mod handover;
mod proxy;
mod refusals;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

pub use self::entrance::Entrance;
use self::entrance::Inside;
pub use self::gate::Gate;
use self::handover::Handed;
pub use self::refusals::Refusals;

/// The proxy's address inside. The kernel gives out no port this high, and few servers want it.
pub(crate) const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 61080);
/// For each port. More would use up the host's own files, so they wait their turn.
const MOST_CONNECTIONS: usize = 128;
const PAUSE_AFTER_AN_ERROR: Duration = Duration::from_millis(100);

/// The socket on which a new seal hands over its ports. It is gone before the seal's program can use it.
pub(crate) struct Door {
    listener: UnixListener,
    folder: TempDir,
}

impl Door {
    /// It is in /tmp, since a socket's path must be short.
    pub fn open() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("crossdex-seal-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in("/tmp")?;
        Ok(Self {
            listener: UnixListener::bind(folder.path().join("door"))?,
            folder,
        })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("door")
    }

    /// Waits for the seal's ports, and serves them for ever.
    pub async fn serve(self, gate: Gate, refusals: Refusals, inside: Arc<Inside>) {
        let accepted = self.listener.accept().await;
        drop(self);
        let Ok((door, _)) = accepted else { return };
        let gate = Arc::new(gate);
        let mut ports = JoinSet::new();
        while let Ok(Some((kind, file))) = handover::receive(&door).await {
            match kind {
                Handed::Process => drop(inside.process.set(file)),
                Handed::Socket => {
                    drop(ports.spawn(serve_port(file, gate.clone(), refusals.clone())))
                }
            }
        }
        ports.join_all().await;
    }
}

async fn serve_port(port: OwnedFd, gate: Arc<Gate>, refusals: Refusals) {
    let port = std::net::TcpListener::from(port);
    let Ok(port) = port
        .set_nonblocking(true)
        .and_then(|()| TcpListener::from_std(port))
    else {
        return;
    };
    let Ok(address) = port.local_addr() else {
        return;
    };
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let mut connections = JoinSet::new();
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((inner, _)) = port.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_AN_ERROR).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let gate = gate.clone();
        let refusals = refusals.clone();
        connections.spawn(async move {
            let _place = place;
            if address == PROXY {
                proxy::serve(inner, &gate, &refusals).await
            } else {
                forward(inner, address, &gate).await
            }
        });
    }
}

/// Leads a port of the seal's loopback to the same port of the host's.
async fn forward(inner: TcpStream, address: SocketAddr, gate: &Gate) -> io::Result<()> {
    if !gate.ports().contains(&address) {
        return Ok(());
    }
    proxy::join(inner, TcpStream::connect(address).await?).await
}
