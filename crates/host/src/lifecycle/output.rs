//! A check's output: into the log as it comes, and cut down for the agent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{Body, Draft, Environment, Result, Tip};
use tokio::sync::mpsc;

use crate::sessions::log::Log;

const LOG_EVERY: Duration = Duration::from_millis(200);
/// The log gets so much as it comes, and then only the last lines.
const MOST_LOGGED: usize = 1 << 20;
const LONGEST_LINE: usize = 16 << 10;
const LAST_LINES: usize = 200;
/// The agent gets so many characters of the end, and as many of earlier lines that name a failure.
const LONGEST_PART: usize = 3500;
const LONGEST_LINE_TOLD: usize = 300;
const SIGNS_OF_FAILURE: [&str; 6] = ["error", "fail", "panic", "assert", "exception", "not ok"];

/// The output of one check.
pub(super) struct CheckOutput {
    log: Arc<Log>,
    environment: Environment,
    /// The start of a line whose end has not come.
    open: Vec<u8>,
    lines: Lines,
    /// What the log has, and from `logged` on what it is yet to get.
    whole: String,
    logged: usize,
    /// How many lines have come since the log had enough.
    skipped: usize,
}

/// The lines that may matter to the agent.
#[derive(Default)]
struct Lines {
    count: usize,
    last: VecDeque<String>,
    /// The first that name a failure, each with its number.
    telling: Vec<(usize, String)>,
}

impl CheckOutput {
    pub fn new(log: Arc<Log>, environment: Environment) -> Self {
        Self {
            log,
            environment,
            open: Vec::new(),
            lines: Lines::default(),
            whole: String::new(),
            logged: 0,
            skipped: 0,
        }
    }

    /// Logs that the check begins.
    pub async fn begin(&self, command: &str) -> Result<()> {
        let start = Body::start_of_check(&self.environment.without_secrets(command.to_owned()));
        self.log
            .update(|tip| tip.push(Draft::new(None, start)))
            .await
    }

    /// Takes all that the check prints.
    pub async fn take(&mut self, mut pieces: mpsc::Receiver<Vec<u8>>) {
        let mut ticks = tokio::time::interval(LOG_EVERY);
        loop {
            tokio::select! {
                piece = pieces.recv() => match piece {
                    Some(piece) => self.add(&piece),
                    None => return,
                },
                _ = ticks.tick(), if self.logged < self.whole.len() => self.log_the_new().await,
            }
        }
    }

    fn add(&mut self, piece: &[u8]) {
        for part in piece.split_inclusive(|byte| *byte == b'\n') {
            self.open.extend(part);
            if part.ends_with(b"\n") || self.open.len() > LONGEST_LINE {
                self.close_line();
            }
        }
    }

    fn close_line(&mut self) {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.open))
            .trim_end()
            .to_owned();
        let line = self
            .environment
            .without_secrets(anstream::adapter::strip_str(&line).to_string());
        if self.whole.len() < MOST_LOGGED {
            self.whole += &line;
            self.whole.push('\n');
        } else {
            self.skipped += 1;
        }
        self.lines.add(line);
    }

    /// In a task of its own, since a commit must not be dropped halfway. A full store costs only these lines.
    async fn log_the_new(&mut self) {
        let text = self.whole[self.logged..].trim_end().to_owned();
        self.logged = self.whole.len();
        let log = self.log.clone();
        let _ = tokio::spawn(async move { log.update(|tip| tip.note_output(text)).await }).await;
    }

    /// Logs the rest, and gives all that was logged and the part that matters.
    pub async fn end(mut self, exit_code: i64, warnings: Vec<String>) -> Result<(String, String)> {
        if !self.open.is_empty() {
            self.close_line();
        }
        let last = &self.lines.last;
        if self.skipped > last.len() {
            self.whole += &format!("[{} lines are left out]\n", self.skipped - last.len());
        }
        for line in last.iter().skip(last.len().saturating_sub(self.skipped)) {
            self.whole += &format!("{line}\n");
        }
        let rest = self.whole[self.logged..].trim_end().to_owned();
        let verdict = match exit_code {
            0 => Body::output("The check passed.".to_owned()),
            code => Body::end_of_failed_check(code),
        };
        let notes = warnings
            .into_iter()
            .map(|warning| format!("crossdex: {warning}."));
        let finish = |tip: &mut Tip| {
            if !rest.is_empty() {
                tip.note_output(rest);
            }
            tip.push(Draft::new(None, verdict));
            notes.for_each(|note| tip.note_output(note));
        };
        self.log.update(finish).await?;
        Ok((self.whole, self.lines.gist()))
    }
}

impl Lines {
    fn add(&mut self, line: String) {
        self.count += 1;
        if self.telling.len() < LAST_LINES && names_a_failure(&line) {
            self.telling
                .push((self.count, format!("{line:.LONGEST_LINE_TOLD$}")));
        }
        self.last.push_back(line);
        self.last
            .drain(..self.last.len().saturating_sub(LAST_LINES));
    }

    /// The end of the output, after those earlier lines that name a failure.
    fn gist(&self) -> String {
        let last = self
            .last
            .iter()
            .rev()
            .map(|line| format!("{line:.LONGEST_LINE_TOLD$}"));
        let mut end = up_to_a_part(last);
        end.reverse();
        let before = self.count - end.len();
        let earlier = self.telling.iter().filter(|(number, _)| *number <= before);
        let mut lines = up_to_a_part(earlier.map(|(_, line)| line.clone()));
        if before > lines.len() {
            lines.push(format!("[{} lines are left out]", before - lines.len()));
        }
        lines.extend(end);
        // Indented, so that no line of it passes for an instruction of ours.
        lines.iter().map(|line| format!("| {line}\n")).collect()
    }
}

/// Whether a line of output seems to say what went wrong.
pub(super) fn names_a_failure(line: &str) -> bool {
    let lower = line.to_lowercase();
    SIGNS_OF_FAILURE.iter().any(|sign| lower.contains(sign))
        && !lower.ends_with("ok")
        && !lower.contains("passed")
}

fn up_to_a_part(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut length = 0;
    let fits = |line: &String| {
        length += line.len() + 3;
        length <= LONGEST_PART
    };
    lines.take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_gets_an_early_failure_and_the_end_of_a_long_output() {
        let mut lines = Lines::default();
        for number in 0..50_000 {
            lines.add(match number {
                7000 => "FAILED tests/a.py::wrong - assert 1 == 2".to_owned(),
                _ => format!("test errors::case_{number} ... ok"),
            });
        }
        let gist = lines.gist();
        assert!(
            gist.starts_with("| FAILED tests/a.py") && gist.ends_with("case_49999 ... ok\n"),
            "{gist}"
        );
        assert!(gist.len() < 2 * LONGEST_PART + 100);
    }
}
