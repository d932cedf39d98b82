//! Namespaces for this process alone: a new one in which it may mount, or the network of a seal. All of it needs Linux.

use std::ffi::OsStr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::Result;

/// Whose mount namespace it is.
#[derive(PartialEq)]
pub(crate) enum Owner {
    /// The process had the right to make one.
    TheSystem,
    /// It took a user namespace, where other users have no name and setuid programs do not work.
    TheUser,
}

/// Moves this process, which must have one thread, into a new one.
#[cfg(target_os = "linux")]
pub(crate) fn enter() -> Result<Owner> {
    use nix::mount::MsFlags;
    use nix::sched::{CloneFlags, unshare};

    const NONE: Option<&str> = None;

    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    let mut owner = Owner::TheSystem;
    if unshare(CloneFlags::CLONE_NEWNS).is_err() {
        owner = Owner::TheUser;
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // So that nothing which is mounted here shows outside.
    nix::mount::mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    Ok(owner)
}

/// Mounts a new file system of this kind. With no kind, it mounts /dev/null.
#[cfg(target_os = "linux")]
pub(crate) fn mount(kind: Option<&str>, place: &Path, options: Option<&OsStr>) -> Result<()> {
    use anyhow::Context;
    use nix::mount::MsFlags;

    let flags = kind.map_or(MsFlags::MS_BIND, |_| MsFlags::empty());
    nix::mount::mount(kind.or(Some("/dev/null")), place, kind, flags, options)
        .with_context(|| format!("cannot mount on {}", place.display()))
}

/// The first process of this one's seal, unless the kernel is too old to give it.
#[cfg(target_os = "linux")]
pub(crate) fn first_process() -> Option<OwnedFd> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    pidfd_open(Pid::INIT, PidfdFlags::empty()).ok()
}

/// Moves this process, which must have one thread, into another's network.
#[cfg(target_os = "linux")]
pub(crate) fn enter_network_of(process: BorrowedFd<'_>) -> Result<()> {
    use rustix::thread::{ThreadNameSpaceType as Kind, move_into_thread_name_spaces as enter};

    // Its user namespace gives the right to, unless it has none of its own.
    Ok(enter(process, Kind::USER | Kind::NETWORK).or_else(|_| enter(process, Kind::NETWORK))?)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn first_process() -> Option<OwnedFd> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn enter_network_of(_: BorrowedFd<'_>) -> Result<()> {
    enter().map(drop)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn enter() -> Result<Owner> {
    anyhow::bail!("a mount namespace needs Linux")
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn mount(_: Option<&str>, _: &Path, _: Option<&OsStr>) -> Result<()> {
    enter().map(drop)
}
