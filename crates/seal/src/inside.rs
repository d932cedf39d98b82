//! The first program in a seal. It opens the ports that lead out, hands them to the host, and gives up
//! the system calls that no namespace holds in.

use std::ffi::OsString;
use std::net::TcpListener;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGQUIT};

use crate::network::PROXY;
use crate::network::handover::{self, Handed};

/// The first argument of such a process. Each option is an address to listen on, or the most processes.
pub(crate) const WORD: &str = "--inside-a-seal";
/// Where a seal has crossdex.
pub(crate) const PROGRAM: &str = "/run/crossdex/crossdex";
/// Where a seal has the socket that takes its ports.
pub(crate) const DOOR: &str = "/run/crossdex/door";

pub(crate) fn enter(options: &[OsString]) -> Result<()> {
    let mut ports = Vec::new();
    for option in options.iter().filter_map(|option| option.to_str()) {
        if let Ok(most) = option.parse() {
            let limit = Rlimit {
                current: Some(most),
                maximum: Some(most),
            };
            setrlimit(Resource::Nproc, limit).context("cannot limit the seal's processes")?;
            continue;
        }
        match TcpListener::bind(option) {
            Ok(port) => ports.push(port),
            Err(error) if option.parse() == Ok(PROXY) => {
                return Err(error).context("cannot open the seal's proxy");
            }
            // The proxy still leads there.
            Err(_) => {}
        }
    }
    if !ports.is_empty() {
        UnixStream::connect(DOOR)
            .and_then(|door| hand_over(&door, &ports))
            .context("cannot reach the host from the seal")?;
    }
    // They may be ignored outside. One that has a handler is as usual again in the next program.
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Default::default())?;
    }
    give_up_system_calls().context("cannot filter the seal's system calls")
}

fn hand_over(door: &UnixStream, ports: &[TcpListener]) -> std::io::Result<()> {
    if let Some(process) = crate::namespace::first_process() {
        handover::send(door, Handed::Process, &process)?;
    }
    ports
        .iter()
        .try_for_each(|port| handover::send(door, Handed::Socket, port))
}

/// They would reach the user's kernel keyring, type on the user's terminal, or call a virtual machine's host.
#[cfg(target_os = "linux")]
fn give_up_system_calls() -> Result<()> {
    use nix::libc;
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    /// x86-64 has each call a second time, for programs with short pointers.
    const OF_X32: i64 = 0x4000_0000;
    const IOCTL_OF_X32: i64 = 514;

    let with = |place: u8, value: u64| {
        SeccompCondition::new(place, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)
            .and_then(|condition| SeccompRule::new(vec![condition]))
    };
    let typing = vec![with(1, libc::TIOCSTI as _)?, with(1, libc::TIOCLINUX as _)?];
    let mut refused = vec![
        (libc::SYS_add_key, Vec::new()),
        (libc::SYS_keyctl, Vec::new()),
        (libc::SYS_request_key, Vec::new()),
        // It can open sockets past this filter.
        (libc::SYS_io_uring_setup, Vec::new()),
        (libc::SYS_socket, vec![with(0, libc::AF_VSOCK as _)?]),
        (libc::SYS_ioctl, typing.clone()),
    ];
    if cfg!(target_arch = "x86_64") {
        let twins = refused.clone().into_iter().chain([(IOCTL_OF_X32, typing)]);
        refused.extend(twins.map(|(call, rules)| (call | OF_X32, rules)));
    }
    let filter = SeccompFilter::new(
        refused.into_iter().collect(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as _),
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(not(target_os = "linux"))]
fn give_up_system_calls() -> Result<()> {
    anyhow::bail!("a seal needs Linux")
}
