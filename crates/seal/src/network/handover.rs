//! Passing open ports from inside a seal to the host.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;
use tokio::net::{TcpListener, UnixStream};

/// So that no program which the host starts inherits a port.
#[cfg(target_os = "linux")]
const FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const FLAGS: RecvFlags = RecvFlags::empty();

/// Sends each port with one byte.
pub(crate) fn send(door: &impl AsFd, ports: &[std::net::TcpListener]) -> io::Result<()> {
    for port in ports {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let sent = [port.as_fd()];
        control.push(SendAncillaryMessage::ScmRights(&sent));
        sendmsg(
            door,
            &[IoSlice::new(b".")],
            &mut control,
            SendFlags::empty(),
        )?;
    }
    Ok(())
}

/// The next port. `None` after the last.
pub(super) async fn receive(door: &UnixStream) -> io::Result<Option<TcpListener>> {
    let Some(port) = door.async_io(Interest::READABLE, || take(door)).await? else {
        return Ok(None);
    };
    let port = std::net::TcpListener::from(port);
    port.set_nonblocking(true)?;
    TcpListener::from_std(port).map(Some)
}

fn take(door: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(door, &mut [IoSliceMut::new(&mut [0])], &mut control, FLAGS)?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut ports) => ports.next(),
        _ => None,
    }))
}
