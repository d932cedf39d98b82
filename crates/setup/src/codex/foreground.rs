//! Runs a child as if the user had started it: their terminal, their signals, its exit code.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use tokio::process::Command;
use tokio::sync::mpsc;

/// Runs the command on this terminal, and gives its exit code.
pub async fn run(mut command: Command) -> Result<ExitCode> {
    let mut signals =
        SignalsInfo::<WithOrigin>::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2])?;
    let (forward, mut to_forward) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        // The terminal sends Ctrl-C to the child itself, and a second one would mean "quit".
        let not_typed = signals.forever().filter(|origin| {
            origin.process.is_some() || ![SIGINT, SIGQUIT].contains(&origin.signal)
        });
        not_typed
            .filter_map(|origin| Signal::from_named_raw(origin.signal))
            .try_for_each(|signal| forward.send(signal))
    });
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
    let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    loop {
        tokio::select! {
            status = child.wait() => {
                let status = status?;
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from));
            }
            Some(signal) = to_forward.recv() => drop(pid.map(|pid| kill_process(pid, signal))),
        }
    }
}
