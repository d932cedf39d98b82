//! Whoever waits for a session: how long, what they are told, and the approvals that they are asked.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::Result;
use crossdex_session::{ApprovalKind, Error, Excerpt, Item, Outcome, Pending, Session, Sessions};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep, sleep_until};

use super::ending::Ending;
use super::show;
use crate::asking;
use crate::cli::HostArguments;
use crate::client::AnyHost;
use crate::output::progress;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Whoever waits. All followers of one command share it.
pub struct Audience {
    /// What a command needs in order to reach the same host.
    pub place: String,
    deadline: Option<Instant>,
    /// The lines typed on the terminal. Whoever holds them may ask a question.
    typed: OnceCell<Mutex<mpsc::UnboundedReceiver<String>>>,
}

impl Audience {
    /// Somebody who waits at most this long.
    pub fn new(host: &HostArguments, timeout: Option<Duration>) -> Self {
        Self {
            place: host
                .url()
                .map(|url| format!(" --url {url}"))
                .unwrap_or_default(),
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            typed: OnceCell::new(),
        }
    }

    /// Ends when the time to wait is up.
    pub async fn out_of_time(&self) {
        match self.deadline {
            Some(deadline) => sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }

    /// Says how a wait ended, and what to do next.
    pub fn explain(&self, ending: Ending, session: &Session) -> String {
        let name = &session.name;
        let place = &self.place;
        match ending {
            Ending::Done if session.job.is_none() => "done".to_owned(),
            Ending::Done => {
                let changes = session.job.as_ref().and_then(|job| job.changes.as_ref());
                let tests = changes
                    .map(|changes| changes.tests.join(", "))
                    .filter(|tests| !tests.is_empty());
                let parts = [
                    Some(session.state_in_words()),
                    session.verdict().map(|_| "the check passed".to_owned()),
                    tests.map(|tests| format!("it changed tests: {tests}")),
                ];
                Vec::from_iter(parts.into_iter().flatten()).join("; ")
            }
            Ending::Limit => session.reason().unwrap_or_default(),
            Ending::Failed | Ending::Interrupted => session.state_in_words(),
            Ending::NeedsApproval => format!(
                "an approval waits; see `crossdex sessions show {name}{place}`, then `crossdex sessions approve {name}{place}`"
            ),
            Ending::Timeout | Ending::Running => format!(
                "it goes on; `crossdex attach {name}{place}` opens it, and `crossdex sessions cancel {name}{place}` stops it"
            ),
        }
    }

    /// The commands that read a job's work and merge it.
    pub fn way_to_merge(&self, name: &str) -> String {
        format!(
            "`crossdex sessions diff {name}{0}`, then `crossdex sessions merge {name}{0}`",
            self.place
        )
    }

    /// `None` once the terminal has no more to say.
    async fn ask(&self, question: &str) -> Option<bool> {
        let mut typed = self.typed.get_or_init(listen).lock().await;
        // What was typed before the question is no answer to it.
        while typed.try_recv().is_ok() {}
        progress(&format!("{question}\nAllow it? [y/N]"));
        let answer = typed.recv().await?;
        Some(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
    }
}

/// On a thread of its own, since a question may be answered elsewhere and then needs no line.
fn listen() -> Mutex<mpsc::UnboundedReceiver<String>> {
    let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
    let (lines, typed) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| lines.send(line))
    });
    Mutex::new(typed)
}

/// Returns once the approval is answered, here or elsewhere. False if nobody can be asked.
pub(super) async fn settle(
    host: &AnyHost,
    audience: &Audience,
    session: &Session,
    pending: &Pending,
    open: &[Item],
) -> Result<bool> {
    let is_waiting = async || {
        anyhow::Ok(
            host.excerpt(session.session_id, Excerpt::tip())
                .await?
                .open
                .approvals
                .iter()
                .any(|other| other.hitl_id == pending.hitl_id),
        )
    };
    if !is_waiting().await? {
        return Ok(true);
    }
    let question = format!(
        "{}: {}",
        session.name,
        show::approval(pending, open).trim_end()
    );
    if !asking::has_terminal() || pending.payload.kind == ApprovalKind::Question {
        progress(&question);
        return Ok(false);
    }
    let answered_elsewhere = async {
        while is_waiting().await.unwrap_or(true) {
            sleep(LOOK_EVERY).await;
        }
    };
    let approves = tokio::select! {
        approves = audience.ask(&question) => approves,
        () = answered_elsewhere => return Ok(true),
    };
    let Some(approves) = approves else {
        return Ok(false);
    };
    let outcome = if approves {
        Outcome::Approve
    } else {
        Outcome::Reject
    };
    match host
        .answer(session.session_id, pending.hitl_id.clone(), outcome.into())
        .await
    {
        Ok(()) | Err(Error::NotFound(_)) => Ok(true),
        Err(error) => Err(error.into()),
    }
}
