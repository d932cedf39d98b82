//! Waiting for a session's turn to end, and asking its approvals on the terminal meanwhile.

use std::cell::OnceCell;
use std::time::Duration;

use crate::client::AnyHost;
use anyhow::{Context, Result};
use crossdex_session::Excerpt;
use crossdex_session::{
    Activity, ApprovalKind, Change, Content, DueCheck, Error, EventStream, Fold, Item, Outcome,
    Pending, Read, Session, SessionId, Sessions, Start, State, change_verb,
};
use crossdex_setup::tell;
use futures_util::TryStreamExt;
use serde::Serialize;
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;
use tokio::time::{Instant, sleep, sleep_until};

use super::show;
use crate::asking;
use crate::cli::HostArguments;
use crate::output::progress;

const LOOK_EVERY: Duration = Duration::from_millis(500);

const LOOK_FOR_THE_CHECK: Duration = Duration::from_millis(100);
const LOOK_FOR_THE_HOST: Duration = Duration::from_secs(3);

/// How a wait ended.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Done,
    #[default]
    Failed,
    Interrupted,
    NeedsApproval,
    Limit,
    Timeout,
    /// Nobody waited.
    Running,
}

impl Ending {
    /// The word for it in a table.
    pub fn word(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::NeedsApproval => "needs approval",
            Self::Limit => "limit",
            Self::Timeout => "timeout",
            Self::Running => "running",
        }
    }

    /// The exit code of a command that waited.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done | Self::Running => 0,
            Self::Failed | Self::Interrupted => 1,
            Self::NeedsApproval => 4,
            Self::Limit => 5,
            Self::Timeout => 124,
        }
    }

    fn of(session: &Session) -> Self {
        match session.state() {
            State::AtLimit(_) => Self::Limit,
            State::Failed | State::Damaged => Self::Failed,
            State::Interrupted => Self::Interrupted,
            State::NeedsApproval | State::Working => Self::Running,
            State::Idle | State::Paused => Self::Done,
        }
    }
}

/// What is wrong with the check of the session's last turn, if anything is.
pub fn check_trouble(session: &Session) -> Option<String> {
    match (&session.due_check, session.failed_check()) {
        (Some(DueCheck::NotRun(reason)), _) => Some(format!("the check did not run: {reason}")),
        (_, Some(check)) => Some(format!("the check failed with code {}", check.exit_code)),
        _ => None,
    }
}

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
        let error = session
            .last_turn_error
            .as_ref()
            .or(session.damage.as_ref())
            .map_or("", String::as_str);
        match ending {
            Ending::Done => "done".to_owned(),
            Ending::Failed => match check_trouble(session) {
                Some(trouble) if error.is_empty() => trouble,
                _ => format!("failed: {error}"),
            },
            Ending::Interrupted => "interrupted".to_owned(),
            Ending::Limit => error.to_owned(),
            Ending::NeedsApproval => format!(
                "an approval waits; see `crossdex sessions show {name}{place}`, then `crossdex sessions approve {name}{place}`"
            ),
            Ending::Timeout | Ending::Running => format!(
                "it goes on; `crossdex attach {name}{place}` opens it, and `crossdex sessions cancel {name}{place}` stops it"
            ),
        }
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

/// Reads one session's events from the moment that it starts.
pub struct Follower<'f> {
    host: &'f AnyHost,
    audience: &'f Audience,
    session: Session,
    open: Fold,
    events: EventStream,
    /// Put before each line of progress. With none, there is no progress.
    pub label: Option<String>,
    /// The agent's last message.
    pub answer: Option<String>,
    /// How long the last run that it saw end had taken.
    pub seconds_worked: f64,
    /// Not shown yet, since it may be the answer.
    is_answer_held: bool,
}

impl<'f> Follower<'f> {
    /// Follows from now on.
    pub async fn start(host: &'f AnyHost, id: SessionId, audience: &'f Audience) -> Result<Self> {
        let snapshot = host.excerpt(id, Excerpt::tip()).await?;
        let mut follower = Self::reading(
            host,
            snapshot.session,
            Start::After(snapshot.cursor),
            audience,
        )
        .await?;
        follower.open = snapshot.open;
        Ok(follower)
    }

    /// Follows a session that has just been made, from its first event.
    pub async fn from_the_beginning(
        host: &'f AnyHost,
        session: Session,
        audience: &'f Audience,
    ) -> Result<Self> {
        Self::reading(host, session, Start::Beginning, audience).await
    }

    async fn reading(
        host: &'f AnyHost,
        session: Session,
        start: Start,
        audience: &'f Audience,
    ) -> Result<Self> {
        let read = Read {
            start,
            follow: true,
            with_frames: false,
            may_join: true,
        };
        let events = host.events(session.session_id, read).await?;
        Ok(Self {
            host,
            audience,
            session,
            open: Fold::default(),
            seconds_worked: 0.0,
            events,
            label: None,
            answer: None,
            is_answer_held: false,
        })
    }

    /// Waits for this run, or else for whatever is under way.
    pub async fn finish(&mut self, run: Option<&str>) -> Result<Ending> {
        let audience = self.audience;
        let mut has_begun = run.is_none();
        loop {
            if has_begun && self.open.activity() == Activity::Idle {
                // Another run may have begun since.
                let stored = match self.host.get(self.session.session_id).await {
                    // It was stopped, and this was its last word.
                    Err(Error::Unavailable(_)) if self.session.activity == Activity::Idle => {
                        self.session.clone()
                    }
                    stored => stored?,
                };
                match Ending::of(&stored) {
                    Ending::Running => {}
                    ending => return Ok(ending),
                }
            }
            let batch = tokio::select! {
                batch = self.next_events() => batch?,
                () = audience.out_of_time() => return Ok(Ending::Timeout),
            };
            let Some(batch) = batch else {
                return Ok(Ending::NeedsApproval);
            };
            for event in batch {
                has_begun |= event.run_id.as_deref() == run;
                for change in self.open.apply(&event) {
                    if let Change::RunEnded(turn) = &change {
                        self.seconds_worked =
                            event.timestamp.0.saturating_sub(turn.started_at.0) as f64 / 1000.0;
                    }
                    self.show(change);
                }
                self.session.apply(&event, &self.open);
            }
        }
    }

    /// Waits until no check is due, and gives the session then. `None` if the time ran out.
    pub async fn once_checked(&self) -> Result<Option<Session>> {
        loop {
            let session = self.host.get(self.session.session_id).await?;
            if session.awaited_check().is_none() {
                return Ok(Some(session));
            }
            tokio::select! {
                () = sleep(LOOK_FOR_THE_CHECK) => {}
                () = self.audience.out_of_time() => return Ok(None),
            }
        }
    }

    /// Waits for whatever is under way, and then for its check. A failed check is a failure.
    pub async fn finish_with_check(&mut self) -> Result<Ending> {
        let ending = self.finish(None).await?;
        if ending != Ending::Done {
            return Ok(ending);
        }
        let Some(session) = self.once_checked().await? else {
            return Ok(Ending::Timeout);
        };
        Ok(if check_trouble(&session).is_some() {
            Ending::Failed
        } else {
            Ending::Done
        })
    }

    /// `None` if an approval waits and nobody can be asked.
    async fn next_events(&mut self) -> Result<Option<Vec<crossdex_session::Event>>> {
        if let Some(pending) = self.open.approvals.first().cloned()
            && !settle(
                self.host,
                self.audience,
                &self.session,
                &pending,
                &self.open.items,
            )
            .await?
        {
            return Ok(None);
        }
        let mut has_said = false;
        loop {
            if let Ok(batch) = timeout(LOOK_FOR_THE_HOST, self.events.try_next()).await {
                return batch?.context("the session is gone").map(Some);
            }
            match self.host.get(self.session.session_id).await {
                // Nothing starts the local one again.
                Err(Error::Unavailable(_)) if self.audience.place.is_empty() && has_said => {
                    return Err(self.host_has_stopped());
                }
                Err(Error::Unavailable(error)) if !std::mem::replace(&mut has_said, true) => {
                    tell(&format!("waiting for the host: {error}"))
                }
                Ok(_) => has_said = false,
                Err(_) => {}
            }
        }
    }

    fn host_has_stopped(&self) -> anyhow::Error {
        anyhow::anyhow!(
            "the host has stopped, which interrupts the turn; `crossdex sessions send {} \"go on\"` goes on",
            self.session.name
        )
    }

    fn show(&mut self, change: Change) {
        let line = match change {
            Change::ItemFinished {
                item:
                    Item {
                        content: Content::Message { text },
                        ..
                    },
                ..
            } if !text.trim().is_empty() => {
                self.show_held_message();
                self.answer = Some(text);
                self.is_answer_held = true;
                return;
            }
            Change::ItemFinished {
                item:
                    Item {
                        content: Content::Notice { text },
                        ..
                    },
                ..
            } => text,
            Change::ItemOpened(Item {
                content: Content::Tool(tool),
                ..
            }) => match (tool.changes(), tool.input["command"].as_str()) {
                (Some(changes), _) => {
                    let files = changes.iter().map(|change| {
                        format!(
                            "{} {}",
                            change_verb(change),
                            change["path"].as_str().unwrap_or_default()
                        )
                    });
                    files.collect::<Vec<_>>().join(", ")
                }
                (None, Some(command)) => format!("$ {}", show::command(command)),
                (None, None) => tool.name,
            },
            _ => return,
        };
        self.show_held_message();
        self.print(&line);
    }

    fn show_held_message(&mut self) {
        if let (true, Some(message)) = (std::mem::take(&mut self.is_answer_held), &self.answer) {
            self.print(message);
        }
    }

    fn print(&self, text: &str) {
        if let Some(label) = &self.label {
            progress(&format!("{label}{:.300}", crossdex_setup::one_line(text)));
        }
    }
}

/// Returns once the approval is answered, here or elsewhere. False if nobody can be asked.
async fn settle(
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
