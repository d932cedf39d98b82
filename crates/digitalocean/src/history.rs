//! Snapshots and streams of a session, folded from the service's events.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossdex_remote::Link;
use crossdex_remote::feed::{self, RemoteFeed, Seen};
use crossdex_session::rpc::{self, Message};
use crossdex_session::{
    Answer, Body, Change, Event, EventStream, Read, Result, Session, SessionId, Snapshot, Start,
    Turn,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::normalizer::{Folded, Normalizer};

const MOST_HISTORY: usize = 50_000;

/// Where a snapshot left off, for the stream that follows it.
#[derive(Clone)]
struct Bookmark {
    cursor: Option<String>,
    normalizer: Normalizer,
    seen: Seen,
}

#[derive(Default)]
struct Notes {
    places: HashMap<SessionId, Bookmark>,
    /// The agent's own id for each approval that came with its frame.
    request_ids: HashMap<String, Value>,
    /// The host takes no idempotency key.
    runs_by_key: HashMap<String, String>,
}

/// What the client keeps for a host that is not crossdex, and offers less.
#[derive(Clone, Default)]
pub(crate) struct Memory(Arc<Mutex<Notes>>);

impl Memory {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn history(&self, link: &Link, id: SessionId) -> Result<(Folded, Bookmark)> {
        let (raw, seen) = feed::history(link, id, MOST_HISTORY).await?;
        let mut normalizer = Normalizer::new(id);
        let folded = raw
            .iter()
            .flat_map(|event| normalizer.take(event))
            .collect();
        let cursor = raw
            .last()
            .and_then(|last| last["event_id"].as_str())
            .map(str::to_owned);
        Ok((
            folded,
            Bookmark {
                cursor,
                normalizer,
                seen,
            },
        ))
    }

    /// Reads the session's events, and folds them into its history.
    pub async fn snapshot(&self, link: &Link, mut session: Session) -> Result<Snapshot> {
        let (folded, place) = self.history(link, session.session_id).await?;
        let mut turns = Vec::<Turn>::new();
        let mut items = BTreeMap::new();
        let status = session.status;
        for (event, changes) in folded {
            session.apply(&event, &place.normalizer.fold);
            for change in changes {
                match change {
                    Change::RunBegan(turn) => turns.push(turn),
                    Change::RunEnded(turn) => {
                        if let Some(last) = turns.last_mut() {
                            *last = turn;
                        }
                    }
                    Change::ItemFinished { item, .. } => drop(items.insert(item.position, item)),
                    Change::ItemOpened(_) => {}
                }
            }
        }
        for item in items.into_values() {
            if let Some(turn) = turns.iter_mut().rfind(|turn| turn.id == item.run_id) {
                turn.items.push(item);
            }
        }
        session.status = status;
        let open = place.normalizer.fold.clone();
        let cursor = place.cursor.clone().unwrap_or_default();
        self.notes().places.insert(session.session_id, place);
        Ok(Snapshot {
            turn_count: turns.len() as u64,
            session,
            turns,
            open,
            cursor,
        })
    }

    /// Reads the session's events as ours.
    pub async fn events(&self, link: &Link, session: &Session, read: Read) -> Result<EventStream> {
        let id = session.session_id;
        let known = self.notes().places.get(&id).cloned();
        let (backlog, place) = match (&read.start, known) {
            (Start::After(cursor), Some(place))
                if place.cursor.as_deref().unwrap_or_default() == cursor =>
            {
                (Vec::new(), place)
            }
            (start, _) => {
                let (folded, place) = self.history(link, id).await?;
                let mut events: Vec<_> = folded.into_iter().map(|(event, _)| event).collect();
                let open = place.normalizer.fold.run_id();
                let first = match start {
                    Start::Beginning => 0,
                    Start::After(cursor) => events
                        .iter()
                        .rposition(|event| event.event_id == *cursor)
                        .map_or(0, |at| at + 1),
                    Start::OpenRun => events
                        .iter()
                        .position(|event| open.is_some() && event.run_id.as_deref() == open)
                        .unwrap_or(events.len()),
                };
                (events.split_off(first), place)
            }
        };
        let Bookmark {
            cursor,
            mut normalizer,
            seen,
        } = place;
        let with_frames = read.with_frames && session.abilities.speaks_to_the_tui;
        let feed = RemoteFeed {
            link: link.clone(),
            session: id,
            cursor,
            follow: read.follow,
            with_frames,
            seen,
        };
        let memory = self.clone();
        let live = feed.open().await?.map_ok(move |raw| {
            normalizer
                .take(&raw)
                .into_iter()
                .map(|(event, _)| event)
                .inspect(|event| memory.note_request(event))
                .collect()
        });
        Ok(stream::iter([Ok(backlog)]).chain(live).boxed())
    }

    fn note_request(&self, event: &Event) {
        if let (Body::ApprovalRequested { hitl_id, .. }, Some(frame)) =
            (&event.body, &event.source.frame)
            && let Ok(Message::Request { id, .. }) = Message::parse(&frame.0)
        {
            self.notes().request_ids.insert(hitl_id.clone(), id);
        }
    }

    /// A native answer must bear the agent's own request id.
    pub fn readdressed(&self, approval: &str, answer: Answer) -> Answer {
        let id = self.notes().request_ids.get(approval).cloned();
        let frame = match (
            id,
            answer.frame.as_ref().map(|frame| Message::parse(&frame.0)),
        ) {
            (Some(id), Some(Ok(Message::Response { reply, .. }))) => {
                Some(rpc::response(&id, &reply).into())
            }
            _ => None,
        };
        Answer {
            frame,
            by: None,
            ..answer
        }
    }

    /// The run that an earlier input with this key began.
    pub fn run_of(&self, key: &str) -> Option<String> {
        self.notes().runs_by_key.get(key).cloned()
    }

    /// Remembers the run that an input with this key began.
    pub fn note_run(&self, key: String, run: String) {
        self.notes().runs_by_key.insert(key, run);
    }
}
