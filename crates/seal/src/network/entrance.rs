//! The way into a seal's own network, for a user who wants to reach a server there.
//!
//! Only a process with one thread can enter a namespace. So for each connection a child enters, dials,
//! and hands the socket back.

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpStream, UnixStream};
use tokio::process::Command;

use super::gate::Gate;
use super::handover::{self, Handed};
use crate::{namespace, own_program};

/// The first argument of that child. The one option is the port.
pub(crate) const WORD: &str = "--dial-in-a-seal";
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);

/// What the host knows of one seal's network.
pub(crate) struct Inside {
    /// The seal's first process, once it has been handed over.
    pub process: OnceLock<OwnedFd>,
    /// These lead out of the seal.
    ways_out: Vec<u16>,
}

impl Inside {
    /// That of a seal with this gate.
    pub fn behind(gate: &Gate) -> Arc<Self> {
        Arc::new(Self {
            process: OnceLock::new(),
            ways_out: gate.ports().iter().map(|address| address.port()).collect(),
        })
    }
}

/// The way into one seal, for as long as that lives.
#[derive(Clone, Default)]
pub struct Entrance(Weak<Inside>);

impl Entrance {
    pub(crate) fn to(inside: &Arc<Inside>) -> Self {
        Self(Arc::downgrade(inside))
    }

    /// Whether the seal is still there.
    pub fn is_open(&self) -> bool {
        self.0.strong_count() > 0
    }

    /// Connects to a port of the seal's loopback. `None` if nothing of the seal's own listens there.
    pub async fn dial(&self, port: u16) -> Result<Option<TcpStream>> {
        let inside = self
            .0
            .upgrade()
            .filter(|inside| !inside.ways_out.contains(&port));
        let Some(process) = inside.as_ref().and_then(|inside| inside.process.get()) else {
            return Ok(None);
        };
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let child = Command::new(own_program::path()?)
            .args([WORD, &port.to_string()])
            .env_clear()
            .stdin(process.try_clone()?)
            .stdout(OwnedFd::from(theirs))
            .stderr(std::process::Stdio::piped())
            .spawn()?;
        let ended = child.wait_with_output().await?;
        let said = String::from_utf8_lossy(&ended.stderr);
        anyhow::ensure!(
            ended.status.success(),
            "{}",
            said.trim().trim_start_matches("crossdex: ")
        );
        ours.set_nonblocking(true)?;
        let Some((_, socket)) = handover::receive(&UnixStream::from_std(ours)?).await? else {
            return Ok(None);
        };
        let socket = std::net::TcpStream::from(socket);
        socket.set_nonblocking(true)?;
        Ok(Some(TcpStream::from_std(socket)?))
    }
}

/// The child's work. Its stdin is the seal's process, and its stdout takes the socket.
pub(crate) fn enter(options: &[OsString]) -> Result<()> {
    let port: u16 = options
        .first()
        .and_then(|port| port.to_str()?.parse().ok())
        .context("give a port")?;
    namespace::enter_network_of(io::stdin().as_fd()).context("cannot enter the seal's network")?;
    let connect = |address: IpAddr| {
        std::net::TcpStream::connect_timeout(&(address, port).into(), TIME_TO_CONNECT)
    };
    if let Ok(socket) =
        connect(Ipv4Addr::LOCALHOST.into()).or_else(|_| connect(Ipv6Addr::LOCALHOST.into()))
    {
        handover::send(&io::stdout(), Handed::Socket, &socket)?;
    }
    Ok(())
}
