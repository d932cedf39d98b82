//! Waiting for a session's turn or its job to end, and showing how it goes meanwhile.

use std::time::Duration;

use anyhow::{Context, Result};
use crossdex_session::{
    Activity, Change, Content, Error, Event, EventStream, Excerpt, Fold, Item, Read, Session,
    SessionId, Sessions, Start, State, Tool, ToolStatus, change_verb,
};
use crossdex_setup::tell;
use futures_util::TryStreamExt;
use tokio::time::timeout;

use super::audience::{Audience, settle};
use super::ending::Ending;
use super::show;
use crate::client::AnyHost;
use crate::output::progress;

/// Each follower has a connection. Jobs run in their order, so the later ones can wait for theirs.
pub const FOLLOWED_AT_ONCE: usize = 64;
const LOOK_FOR_THE_HOST: Duration = Duration::from_secs(3);

/// Reads one session's events from the moment that it starts.
pub struct Follower<'f> {
    host: &'f AnyHost,
    audience: &'f Audience,
    session: Session,
    open: Fold,
    events: EventStream,
    /// Where the events that it has not taken begin.
    next: Start,
    /// Put before each line of progress. With none, there is no progress.
    pub label: Option<String>,
    /// The agent's last message.
    pub answer: Option<String>,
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
            start: start.clone(),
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
            next: start,
            events,
            label: None,
            answer: None,
            is_answer_held: false,
        })
    }

    /// Waits until the host has nothing more to do for it, and gives the session then.
    pub async fn finish(&mut self) -> Result<(Ending, Session)> {
        let audience = self.audience;
        let id = self.session.session_id;
        loop {
            if self.open.activity() == Activity::Idle {
                match self.host.get(id).await {
                    Ok(stored) if !stored.is_under_way() || stored.damage.is_some() => {
                        let stored = self.host.looked_at(stored).await;
                        if Ending::of(&stored) != Ending::Running {
                            self.catch_up().await;
                            return Ok((Ending::of(&stored), stored));
                        }
                    }
                    // The host was stopped, and this was its last word.
                    Err(Error::Unavailable(_)) if !self.session.is_under_way() => {
                        return Ok((Ending::of(&self.session), self.session.clone()));
                    }
                    Ok(_) | Err(Error::Unavailable(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            let ending = tokio::select! {
                batch = self.next_events() => batch?.ok_or(Ending::NeedsApproval),
                () = audience.out_of_time() => Err(Ending::Timeout),
            };
            match ending {
                Ok(batch) => self.take(batch),
                Err(ending) => return Ok((ending, self.host.get(id).await?)),
            }
        }
    }

    /// Shows what happens while the host does something that was asked of it.
    pub async fn show_during<T>(&mut self, deed: impl Future<Output = T>) -> T {
        tokio::pin!(deed);
        let outcome = loop {
            tokio::select! {
                outcome = &mut deed => break outcome,
                Ok(Some(batch)) = self.events.try_next() => self.take(batch),
            }
        };
        self.catch_up().await;
        outcome
    }

    /// Takes the events that the store has, and the stream has not brought yet. Nothing may be read after that.
    async fn catch_up(&mut self) {
        let read = Read {
            start: self.next.clone(),
            follow: false,
            with_frames: false,
            may_join: true,
        };
        let id = self.session.session_id;
        let Ok(mut rest) = self.host.events(id, read).await else {
            return;
        };
        while let Ok(Some(batch)) = rest.try_next().await {
            self.take(batch);
        }
    }

    fn take(&mut self, batch: Vec<Event>) {
        for event in batch {
            for change in self.open.apply(&event) {
                self.show(change);
            }
            // Every job is queued for a moment.
            let is_news = |state: &&str| {
                *state != State::Queued.word() || self.session.state() == State::Queued
            };
            let text = event
                .body
                .output_text()
                .or(event.body.passing_state().filter(is_news));
            for line in text.into_iter().flat_map(str::lines) {
                self.label
                    .iter()
                    .for_each(|label| progress(&format!("{label}{line}")));
            }
            self.session.apply(&event, &self.open);
            self.next = Start::After(event.event_id);
        }
    }

    /// `None` if an approval waits and nobody can be asked.
    async fn next_events(&mut self) -> Result<Option<Vec<Event>>> {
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
        let name = &self.session.name;
        match self.session.job {
            Some(_) => anyhow::anyhow!(
                "the host has stopped; the job goes on when it is back, and `crossdex sessions wait {name}` starts it"
            ),
            None => anyhow::anyhow!(
                "the host has stopped, which interrupts the turn; `crossdex sessions send {name} \"go on\"` goes on"
            ),
        }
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
            }) => call_in_words(&tool),
            Change::ItemFinished {
                item:
                    Item {
                        content: Content::Tool(tool),
                        ..
                    },
                ..
            } if tool.status == ToolStatus::Declined => {
                format!("refused: {}", call_in_words(&tool))
            }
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

fn call_in_words(tool: &Tool) -> String {
    match (tool.changes(), tool.input["command"].as_str()) {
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
        (None, None) => tool.name.clone(),
    }
}
