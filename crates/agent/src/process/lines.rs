//! Reads a process's output by lines. Waking up and committing cost more than a line does, so a
//! flood is left to gather.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdex_session::rpc::Message;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

const LONGEST_LINE: u64 = 128 << 20;
const MOST_FALSE_STARTS: usize = 4;
const PIPE_SIZE: usize = 64 << 10;
/// This many reads, each close behind the last, are a flood.
const FLOOD: u64 = 32;
const CLOSE_BEHIND: Duration = Duration::from_millis(1);
const GATHER_FOR: Duration = Duration::from_millis(8);

/// Past this the agent is held back. A longer line waits alone.
const WAITING_BYTES: usize = 1 << 20;

/// A line that has been read and not yet dealt with.
pub(crate) struct Line {
    pub text: String,
    _room: OwnedSemaphorePermit,
}

/// Until the output ends, or nobody takes the lines.
pub(crate) async fn forward(stdout: ChildStdout, lines: mpsc::Sender<Line>) -> io::Result<()> {
    let room = Arc::new(Semaphore::new(WAITING_BYTES));
    let watch =
        |pipe| Receiver::from_owned_fd(pipe).map(|pipe| BufReader::with_capacity(PIPE_SIZE, pipe));
    let mut pipe = watch(stdout.into_owned_fd()?)?;
    let mut streak = 0;
    loop {
        let asked = Instant::now();
        let arrived @ 1.. = pipe.fill_buf().await?.len() else {
            return Ok(());
        };
        streak = if asked.elapsed() < CLOSE_BEHIND {
            streak + 1
        } else {
            0
        };
        while !pipe.buffer().is_empty()
            && let Some(line) = next_line(&mut pipe).await?
        {
            let _room = room
                .clone()
                .acquire_many_owned(line.len().min(WAITING_BYTES) as u32)
                .await
                .map_err(io::Error::other)?;
            let Ok(()) = lines
                .send(Line {
                    text: without_noise(line),
                    _room,
                })
                .await
            else {
                return Ok(());
            };
        }
        // A pipe fills by whole pages, so above half of its size the writer may be waiting.
        if streak >= FLOOD && arrived <= PIPE_SIZE / 2 {
            // A pipe that is watched wakes the thread for each write, even if nobody reads it.
            let unwatched = pipe.into_inner().into_nonblocking_fd()?;
            tokio::time::sleep(GATHER_FOR).await;
            pipe = watch(unwatched)?;
        }
    }
}

/// Some agents write a window's title, or other text for a terminal, in front of a frame.
fn without_noise(line: String) -> String {
    if line.starts_with('{') {
        return line;
    }
    let mut frames = line
        .match_indices(r#"{""#)
        .take(MOST_FALSE_STARTS)
        .map(|(start, _)| &line[start..]);
    frames
        .find(|frame| Message::parse(frame).is_ok())
        .map(str::to_owned)
        .unwrap_or(line)
}

/// `None` at the end.
pub(crate) async fn next_line(
    reader: &mut BufReader<impl AsyncRead + Unpin>,
) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    match reader
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)
        .await? as u64
    {
        0 => Ok(None),
        LONGEST_LINE => Err(io::Error::other(format!(
            "a frame is over the limit of {} MiB",
            LONGEST_LINE >> 20
        ))),
        length if length <= PIPE_SIZE as u64 => Ok(Some(text_of(line))),
        // Copying megabytes must not hold up other sessions.
        _ => Ok(Some(spawn_blocking(|| text_of(line)).await?)),
    }
}

fn text_of(line: Vec<u8>) -> String {
    String::from_utf8_lossy(line.trim_ascii_end()).into_owned()
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use super::*;

    async fn lines_of(script: &str) -> Vec<String> {
        let mut shell = tokio::process::Command::new("/bin/sh");
        let mut child = shell
            .args(["-c", script])
            .stdout(Stdio::piped())
            .spawn()
            .expect("sh starts");
        let (sender, mut receiver) = mpsc::channel(16);
        tokio::spawn(forward(child.stdout.take().expect("it is piped"), sender));
        futures_util::StreamExt::collect(futures_util::stream::poll_fn(|task| {
            receiver
                .poll_recv(task)
                .map(|line| line.map(|line| line.text))
        }))
        .await
    }

    #[tokio::test]
    async fn a_flood_of_lines_written_in_halves_comes_whole_and_in_order() {
        let script = "n=0; while [ $n -lt 20000 ]; do printf $n; echo ' é'; n=$((n + 1)); done";
        assert_eq!(
            lines_of(script).await,
            (0..20_000)
                .map(|number| format!("{number} é"))
                .collect::<Vec<_>>()
        );
    }

    #[tokio::test]
    async fn a_line_may_outgrow_the_pipe_or_lack_its_end() {
        let long = format!("{}x", " ".repeat(199_999));
        assert_eq!(
            lines_of(r"printf 'a\r\n\n%200000s\n\377z' x").await,
            ["a", "", &long, "\u{fffd}z"]
        );
    }
}
