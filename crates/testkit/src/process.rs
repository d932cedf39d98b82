//! Child processes that end with their test.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::NamedTempFile;

/// Only ends a test that hangs.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for `found`, and shows `state` if it never comes.
#[track_caller]
pub fn eventually<T>(mut found: impl FnMut() -> Option<T>, state: impl FnOnce() -> String) -> T {
    let began = Instant::now();
    let patience = std::env::var("CROSSDEX_TEST_PATIENCE").map_or(PATIENCE, |seconds| {
        Duration::from_secs(seconds.parse().unwrap())
    });
    while began.elapsed() < patience {
        if let Some(value) = found() {
            return value;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("gave up waiting:\n{}", state());
}

/// The ids of the processes that work in this folder and have this argument.
pub fn processes_in(folder: &Path, argument: &str) -> Vec<u32> {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let fits = |process: &std::fs::DirEntry| {
        let line = std::fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        process
            .path()
            .join("cwd")
            .read_link()
            .is_ok_and(|cwd| cwd == folder)
            && line.split('\0').any(|word| word == argument)
    };
    processes
        .filter(fits)
        .filter_map(|process| process.file_name().to_str()?.parse().ok())
        .collect()
}

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .process_group(0);
        Self {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    pub fn run(command: &mut Command) -> Finished {
        Self::spawn(command).finish()
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// The first line of stdout that holds `text`, once there is one.
    pub fn line_with(&self, text: &str) -> String {
        let whole_line = || {
            self.stdout()
                .split_inclusive('\n')
                .find(|line| line.contains(text) && line.ends_with('\n'))
                .map(str::to_owned)
        };
        eventually(whole_line, || self.stdout() + &read(&self.stderr))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn resident_mb(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status
            .split("VmRSS:")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok())
            .unwrap()
            / 1024
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.id()))
            .unwrap()
            .count()
    }

    /// By number.
    pub fn signal(&self, signal: i32) {
        kill_process(
            Pid::from_child(&self.child),
            Signal::from_named_raw(signal).unwrap(),
        )
        .unwrap();
    }

    pub fn finish(mut self) -> Finished {
        let status = eventually(
            || self.child.try_wait().unwrap(),
            || read(&self.stdout) + &read(&self.stderr),
        );
        Finished {
            code: status.code(),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }
}

fn read(file: &NamedTempFile) -> String {
    let (mut file, mut bytes) = (file.as_file(), Vec::new());
    file.rewind()
        .and_then(|()| file.read_to_end(&mut bytes))
        .unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The one line on stderr with which a command refuses.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let Finished {
        code,
        stdout,
        stderr,
    } = Process::run(command);
    assert_eq!(
        (code, &*stdout, stderr.lines().count()),
        (Some(1), "", 1),
        "{stderr}"
    );
    stderr
}
