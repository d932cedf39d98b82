//! An agent's process: lines in, lines out, and its last words.
//!
//! Only the host holds the child's stdin, so it closes however the host dies, and the agent then
//! exits.

mod lines;
pub(crate) mod strays;

use std::collections::HashSet;
use std::collections::VecDeque;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use crossdex_seal::{Confined, Entrance, Refusals};
use crossdex_session::rpc::{Message, Reply};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub(crate) use self::lines::Line;
use self::lines::next_line;
use self::strays::Mark;

/// When these are not taken, the agent is held back and nothing is lost.
const WAITING_LINES: usize = 1024;
const LAST_LINES: usize = 10;
const LONGEST_LAST_LINE: usize = 500;
const TIME_TO_EXIT: Duration = Duration::from_secs(3);

/// `None` closes the child's stdin, which asks it to exit.
pub(crate) type Input = mpsc::UnboundedSender<Option<String>>;

/// A child that speaks in lines, as channels.
pub(crate) struct Process {
    pub input: Input,
    pub lines: mpsc::Receiver<Line>,
    /// For its whole process group.
    pub signals: mpsc::UnboundedSender<Signal>,
    /// How it ended, with the end of its stderr.
    pub exit: JoinHandle<String>,
    pub mark: Mark,
    /// The names of the variables that it was given a value for.
    pub set_variables: HashSet<String>,
    pub group: Option<Pid>,
    /// The connections that its seal refuses, if it has one.
    pub refusals: Option<Refusals>,
    pub entrance: Option<Entrance>,
}

/// The names of the variables that a command is given a value for.
fn set_variables(command: &Command) -> HashSet<String> {
    command
        .as_std()
        .get_envs()
        .filter(|(_, value)| value.is_some_and(|value| !value.is_empty()))
        .map(|(name, _)| name.to_string_lossy().into_owned())
        .collect()
}

impl Process {
    /// Starts the command in this folder, in a process group of its own.
    pub fn spawn(confined: Confined, workspace: &Path) -> Result<Self, String> {
        let Confined {
            mut command,
            keeper,
        } = confined;
        let refusals = keeper.as_ref().map(|keeper| keeper.refusals.clone());
        let entrance = keeper.as_ref().map(|keeper| keeper.entrance.clone());
        if !workspace.is_dir() {
            return Err(format!(
                "the session's folder {} does not exist",
                workspace.display()
            ));
        }
        command
            .current_dir(workspace)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let mark = Mark::put_on(&mut command);
        let set_variables = set_variables(&command);
        let mut child = command.spawn().map_err(|error| {
            format!(
                "cannot start {}: {error}",
                command.as_std().get_program().display()
            )
        })?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("the agent has no stdio".to_owned());
        };
        let (input, mut to_write) = mpsc::unbounded_channel::<Option<String>>();
        let (read, lines) = mpsc::channel(WAITING_LINES);
        let reading = tokio::spawn(lines::forward(stdout, read));
        let (signals, mut to_signal) = mpsc::unbounded_channel();
        let last_words = tokio::spawn(last_lines(stderr));
        let strays = mark.clone();
        let exit = tokio::spawn(async move {
            let writing = async move {
                while let Some(Some(line)) = to_write.recv().await
                    && stdin.write_all((line + "\n").as_bytes()).await.is_ok()
                {}
            };
            let signalling = async {
                while let Some(signal) = to_signal.recv().await {
                    group.map(|group| kill_process_group(group, signal));
                }
                std::future::pending::<()>().await;
            };
            let unreadable = tokio::select! {
                // A failed read closes the pipe, which may end the agent. The cause must win.
                biased;
                read = reading => read.ok().and_then(Result::err),
                () = writing => None,
                () = signalling => None,
                _ = child.wait() => None,
            };
            let _ = timeout(TIME_TO_EXIT, child.wait()).await;
            // npm's `codex` is a wrapper, and the real program outlives it.
            group.map(|group| kill_process_group(group, Signal::KILL));
            let status = child.wait().await;
            let _ = tokio::task::spawn_blocking(move || strays.end_strays()).await;
            let ending = ending(status, unreadable, last_words).await;
            drop(keeper);
            ending
        });
        Ok(Self {
            input,
            lines,
            signals,
            exit,
            mark,
            set_variables,
            group,
            refusals,
            entrance,
        })
    }

    /// Sends a request to a process that no log listens to, and gives the next reply or how the
    /// process ended.
    pub async fn ask(&mut self, request: String) -> Result<Reply, String> {
        let _ = self.input.send(Some(request));
        while let Some(line) = self.lines.recv().await {
            if let Ok(Message::Response { reply, .. }) = Message::parse(&line.text) {
                return Ok(reply);
            }
        }
        Err((&mut self.exit).await.unwrap_or_default())
    }
}

/// How a process ended, in words.
async fn ending(
    status: std::io::Result<ExitStatus>,
    unreadable: Option<std::io::Error>,
    last_words: JoinHandle<String>,
) -> String {
    let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
    let said = timeout(TIME_TO_EXIT, last_words).await;
    let said = said.ok().and_then(Result::ok).unwrap_or_default();
    let ending = match unreadable {
        Some(error) => format!("the agent was stopped, as its output cannot be read ({error})"),
        None => format!("the agent ended ({status})"),
    };
    format!("{ending}{}{said}", if said.is_empty() { "" } else { ":\n" })
}

async fn last_lines(stderr: impl AsyncRead + Unpin) -> String {
    let mut stderr = BufReader::new(stderr);
    let mut last = VecDeque::new();
    while let Ok(Some(line)) = next_line(&mut stderr).await {
        last.push_back(
            anstream::adapter::strip_str(&line)
                .to_string()
                .chars()
                .take(LONGEST_LAST_LINE)
                .collect::<String>(),
        );
        last.drain(..last.len().saturating_sub(LAST_LINES));
    }
    Vec::from(last).join("\n")
}
