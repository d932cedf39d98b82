//! Running a program with a time limit.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossdex_session::{Error, Result};
use rustix::process::{Pid, Signal, kill_process_group};

/// For one command.
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// For git to remove its lock files.
const TIME_TO_END: Duration = Duration::from_secs(2);

/// Ends a program and its children when their time is up.
pub(super) struct Deadline {
    finished: mpsc::Sender<()>,
    timer: JoinHandle<bool>,
}

impl Deadline {
    fn of(child: &Child, limit: Duration) -> io::Result<Self> {
        let group = Pid::from_child(child);
        let (finished, waiting) = mpsc::channel();
        let timer = thread::Builder::new().spawn(move || {
            let runs_for = |time| waiting.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if !runs_for(limit) {
                return false;
            }
            let _ = kill_process_group(group, Signal::TERM);
            if runs_for(TIME_TO_END) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            true
        })?;
        Ok(Self { finished, timer })
    }

    fn has_passed(self) -> bool {
        drop(self.finished);
        self.timer.join().unwrap_or(false)
    }
}

/// Starts it in a group of its own, so that it finishes its step when the host is killed, and leaves no lock.
pub(super) fn start(command: &mut Command) -> Result<(Child, Deadline)> {
    start_for(command, TIME_LIMIT)
}

fn start_for(command: &mut Command, limit: Duration) -> Result<(Child, Deadline)> {
    let started = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .and_then(|child| Deadline::of(&child, limit).map(|deadline| (child, deadline)));
    started.map_err(|error| cannot_run(command, &error))
}

/// Runs it with this input, and gives all that it printed.
pub(crate) fn run_to_its_end(command: &mut Command, input: &[u8]) -> Result<Output> {
    run_up_to(command, input, u64::MAX)
}

/// The same, but its output is closed after this many bytes.
pub(super) fn run_up_to(command: &mut Command, input: &[u8], most_bytes: u64) -> Result<Output> {
    run(command, input, most_bytes, TIME_LIMIT)
}

fn run(command: &mut Command, input: &[u8], most_bytes: u64, limit: Duration) -> Result<Output> {
    let (mut child, deadline) = start_for(command, limit)?;
    let stdin = child.stdin.take();
    let stdout = child.stdout.take();
    let output = thread::scope(|scope| {
        if let Some(mut stdin) = stdin
            && !input.is_empty()
        {
            thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input))?;
        }
        let ending = thread::Builder::new().spawn_scoped(scope, || child.wait_with_output())?;
        let mut printed = Vec::new();
        if let Some(stdout) = stdout {
            stdout.take(most_bytes).read_to_end(&mut printed)?;
        }
        let ended = ending.join().map_err(|_| io::ErrorKind::Other)??;
        Ok(Output {
            stdout: printed,
            ..ended
        })
    });
    if deadline.has_passed() {
        return Err(Error::Unavailable(format!(
            "{} {} was stopped after {} s",
            command.get_program().display(),
            command.get_args().next().unwrap_or_default().display(),
            limit.as_secs()
        )));
    }
    output.map_err(|error| cannot_run(command, &error))
}

fn cannot_run(command: &Command, error: &io::Error) -> Error {
    let program = command.get_program().display();
    Error::Unavailable(format!("the host cannot run {program}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn program_whose_child_hangs_is_ended_at_the_limit() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "sleep 600 & wait"]);
        let stopped = run(&mut command, b"", u64::MAX, Duration::from_millis(50));
        assert!(matches!(stopped, Err(Error::Unavailable(said)) if said.contains("was stopped")));
    }
}
