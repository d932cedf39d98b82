//! Passing open files from inside a seal to the host.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;
use tokio::net::UnixStream;

/// So that no program which the host starts inherits a port.
#[cfg(target_os = "linux")]
const FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const FLAGS: RecvFlags = RecvFlags::empty();

/// What a file is. It goes with the file as one byte.
#[derive(Clone, Copy)]
pub(crate) enum Handed {
    Socket,
    Process,
}

/// Sends one file.
pub(crate) fn send(door: &impl AsFd, kind: Handed, file: &impl AsFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let sent = [file.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&sent));
    sendmsg(
        door,
        &[IoSlice::new(&[kind as u8])],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}

/// The next file. `None` after the last.
pub(super) async fn receive(door: &UnixStream) -> io::Result<Option<(Handed, OwnedFd)>> {
    door.async_io(Interest::READABLE, || take(door)).await
}

fn take(door: &UnixStream) -> io::Result<Option<(Handed, OwnedFd)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    recvmsg(door, &mut [IoSliceMut::new(&mut byte)], &mut control, FLAGS)?;
    let kind = if byte[0] == Handed::Process as u8 {
        Handed::Process
    } else {
        Handed::Socket
    };
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next().map(|file| (kind, file)),
        _ => None,
    }))
}
