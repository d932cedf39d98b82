//! Reads a process's output by lines. Waking up and committing cost more than a line does, so a flood is left to gather.

use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::ChildStdout;
use tokio::sync::mpsc;

const LONGEST_LINE: u64 = 128 << 20;
const PIPE_SIZE: usize = 64 << 10;
/// This many reads, each close behind the last, are a flood.
const FLOOD: u64 = 32;
const CLOSE_BEHIND: Duration = Duration::from_millis(1);
const GATHER_FOR: Duration = Duration::from_millis(8);

/// Until the output ends, or nobody takes the lines.
pub(crate) async fn forward(stdout: ChildStdout, lines: mpsc::Sender<String>) -> Option<()> {
    let watch = |pipe| Some(BufReader::with_capacity(PIPE_SIZE, Receiver::from_owned_fd(pipe).ok()?));
    let (mut pipe, mut streak) = (watch(stdout.into_owned_fd().ok()?)?, 0);
    loop {
        let asked = Instant::now();
        let arrived = Some(pipe.fill_buf().await.ok()?.len()).filter(|length| *length > 0)?;
        streak = if asked.elapsed() < CLOSE_BEHIND { streak + 1 } else { 0 };
        while !pipe.buffer().is_empty() {
            lines.send(next_line(&mut pipe).await?).await.ok()?;
        }
        // A writer that nearly fills the pipe would have to wait.
        if streak >= FLOOD && arrived < PIPE_SIZE / 4 * 3 {
            // A pipe that is watched wakes the thread for each write, even if nobody reads it.
            let unwatched = pipe.into_inner().into_nonblocking_fd().ok()?;
            tokio::time::sleep(GATHER_FOR).await;
            pipe = watch(unwatched)?;
        }
    }
}

/// `None` at the end, and at a line that is too long to hold.
pub(crate) async fn next_line(reader: &mut BufReader<impl AsyncRead + Unpin>) -> Option<String> {
    let mut line = Vec::new();
    let length = reader.take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()?;
    (1..LONGEST_LINE).contains(&(length as u64)).then(|| String::from_utf8_lossy(line.trim_ascii_end()).into_owned())
}
