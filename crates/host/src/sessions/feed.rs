//! Reading logs. A reader has only its place, so nothing falls between replay and live, and a slow
//! one slows nobody.
//! Those who keep up share the newest events in memory; the others read the store.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use crossdex_session::{Body, Error, Event, Read, Result, SessionId, Source, Start, cursor};
use crossdex_store::Store;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::watch;

const TAIL_EVENTS: usize = 4096;
const TAIL_BYTES: usize = 2 << 20;
/// More followers than this get their events together, once in each [`PACE`].
const CROWD: usize = 8;
const PACE: Duration = Duration::from_millis(50);
const STORE_RETRY: Duration = Duration::from_millis(250);

/// An event that several readers share, so that it is written out once.
pub(crate) struct Entry {
    pub event: Event,
    /// As a server-sent event, without its frame and with it.
    pub written: [OnceLock<String>; 2],
}

/// A followed stream has one empty batch, where it first reaches the end of the log.
pub(crate) type Entries = BoxStream<'static, Result<FeedBatch>>;

pub(crate) struct FeedBatch {
    pub entries: Vec<Arc<Entry>>,
    is_for_a_crowd: bool,
}

/// The feed of each session that has a reader.
#[derive(Default)]
pub(crate) struct Feeds(Mutex<HashMap<SessionId, Weak<Feed>>>);

/// The latest events of one log, shared by its readers.
struct Feed {
    id: SessionId,
    store: Arc<Store>,
    tail: watch::Sender<Tail>,
    filling: tokio::sync::Mutex<()>,
}

/// The events that a feed holds. It is current when `checked` has caught up with `nudges`.
#[derive(Default)]
struct Tail {
    /// They end at `head`.
    entries: VecDeque<Arc<Entry>>,
    bytes: usize,
    head: u64,
    /// The store may have more while these differ.
    nudges: u64,
    checked: u64,
    is_closed: bool,
}

impl Feeds {
    fn map(&self) -> MutexGuard<'_, HashMap<SessionId, Weak<Feed>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, id: SessionId, change: impl FnOnce(&mut Tail)) {
        if let Some(feed) = self.map().get(&id).and_then(Weak::upgrade) {
            feed.tail.send_modify(change);
        }
    }

    fn change_all(&self, change: impl Fn(&mut Tail)) {
        for feed in self.map().values().filter_map(Weak::upgrade) {
            feed.tail.send_modify(&change);
        }
    }

    /// Hands committed events to the session's readers.
    pub fn publish(&self, id: SessionId, events: impl Iterator<Item = Event>) {
        self.change(id, |tail| tail.extend(events));
    }

    /// The log may have changed in the store.
    pub fn nudge(&self, id: SessionId) {
        self.change(id, |tail| tail.nudges += 1);
    }

    /// Has all readers look in the store again.
    pub fn nudge_all(&self) {
        self.change_all(|tail| tail.nudges += 1);
    }

    /// Ends every stream once it has caught up.
    pub fn close(&self) {
        self.change_all(|tail| tail.is_closed = true);
    }

    /// How many readers are following a session.
    pub fn followers(&self) -> usize {
        self.map().values().map(Weak::strong_count).sum()
    }

    /// Reads a session's log, from the store and then as it is written.
    pub async fn read(&self, store: &Arc<Store>, id: SessionId, read: &Read) -> Result<Entries> {
        let stored = store.logs.load(id).await?;
        let seq = match &read.start {
            Start::Beginning => 0,
            Start::After(cursor) => cursor::seq_of(id, cursor)
                .filter(|seq| *seq <= stored.head)
                .unwrap_or(0),
            Start::OpenRun => stored.open_from.map_or(stored.head, |first| first - 1),
        };
        let mut feeds = self.map();
        let feed = feeds.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let tail = watch::Sender::new(Tail {
                head: stored.head,
                ..Tail::default()
            });
            let feed = Arc::new(Feed {
                id,
                store: store.clone(),
                tail,
                filling: Default::default(),
            });
            feeds.retain(|_, feed| feed.strong_count() > 0);
            feeds.insert(id, Arc::downgrade(&feed));
            feed
        });
        feed.tail.send_modify(|tail| tail.nudges += 1);
        let reader = FeedReader {
            changes: feed.tail.subscribe(),
            feed,
            seq,
            follows: read.follow,
            is_live: false,
        };
        let next = |mut reader: FeedReader| async {
            Ok(reader.next().await?.map(|batch| (batch, reader)))
        };
        Ok(stream::try_unfold(reader, next).boxed())
    }
}

impl Tail {
    fn extend(&mut self, events: impl Iterator<Item = Event>) {
        for event in events {
            if event.seq > self.head + 1 {
                self.nudges += 1;
            } else if event.seq > self.head {
                self.head = event.seq;
                self.bytes += weight(&event);
                self.entries.push_back(Entry::new(event));
            }
        }
        while (self.entries.len() > TAIL_EVENTS || self.bytes > TAIL_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= weight(&oldest.event);
        }
    }

    /// `None` if some have left it.
    fn after(&self, seq: u64) -> Option<Vec<Arc<Entry>>> {
        let skipped = self
            .entries
            .len()
            .checked_sub(self.head.saturating_sub(seq) as usize)?;
        Some(self.entries.range(skipped..).cloned().collect())
    }
}

fn weight(event: &Event) -> usize {
    match (&event.source.frame, &event.body) {
        (Some(frame), _) => frame.0.len(),
        (None, body) => serde_json::to_string(body).map_or(0, |body| body.len()),
    }
}

impl Feed {
    /// None at the end of the log.
    async fn after(&self, seq: u64) -> Result<Vec<Arc<Entry>>> {
        loop {
            let (shared, is_current) = {
                let tail = self.tail.borrow();
                (tail.after(seq), tail.checked == tail.nudges)
            };
            match shared {
                None => {
                    return Ok(self
                        .store
                        .logs
                        .events_after(self.id, seq)
                        .await?
                        .into_iter()
                        .map(Entry::new)
                        .collect());
                }
                Some(entries) if is_current || !entries.is_empty() => return Ok(entries),
                Some(_) => self.fill().await?,
            }
        }
    }

    /// One reader asks the store for all. Whoever gets the turn must ask unless another has, or two
    /// would pass it on for ever.
    async fn fill(&self) -> Result<()> {
        let progress = || {
            let tail = self.tail.borrow();
            (tail.head, tail.checked)
        };
        let before = progress();
        let _turn = self.filling.lock().await;
        if progress() != before {
            return Ok(());
        }
        let head = before.0;
        let nudges = self.tail.borrow().nudges;
        let events = self.store.logs.events_after(self.id, head).await?;
        self.tail.send_modify(|tail| {
            if events.is_empty() {
                tail.checked = nudges
            } else {
                tail.extend(events.into_iter())
            }
        });
        Ok(())
    }
}

struct FeedReader {
    feed: Arc<Feed>,
    changes: watch::Receiver<Tail>,
    seq: u64,
    follows: bool,
    is_live: bool,
}

impl FeedReader {
    async fn next(&mut self) -> Result<Option<FeedBatch>> {
        loop {
            let is_for_a_crowd = self.is_live && Arc::strong_count(&self.feed) > CROWD;
            let is_closed = self.changes.borrow_and_update().is_closed;
            let entries = match self.feed.after(self.seq).await {
                Err(Error::NotFound(_)) => return Ok(None),
                Err(Error::Unavailable(_)) if self.follows && !is_closed => {
                    tokio::time::sleep(STORE_RETRY).await;
                    continue;
                }
                read => read?,
            };
            match entries.last() {
                Some(last) => self.seq = last.event.seq,
                None if is_closed || !self.follows => return Ok(None),
                None if !self.is_live => self.is_live = true,
                None => {
                    drop(self.changes.changed().await);
                    if is_for_a_crowd {
                        tokio::time::sleep(PACE).await;
                    }
                    continue;
                }
            }
            return Ok(Some(FeedBatch {
                entries,
                is_for_a_crowd,
            }));
        }
    }
}

impl Entry {
    /// An event that readers can share.
    pub fn new(event: Event) -> Arc<Self> {
        Arc::new(Self {
            event,
            written: Default::default(),
        })
    }

    /// A copy of the event, with or without its frame.
    pub fn event(&self, with_frame: bool) -> Event {
        let event = self.event.clone();
        if with_frame {
            event
        } else {
            Event {
                source: Source {
                    method: event.source.method,
                    ..Source::default()
                },
                ..event
            }
        }
    }
}

pub(crate) fn events(entries: Entries, read: Read) -> crossdex_session::EventStream {
    let events = move |batch: FeedBatch| {
        let joins = batch.is_for_a_crowd && read.may_join;
        let runs = batch.entries.chunk_by(|one, next| {
            joins
                && delta_of(one)
                    .zip(delta_of(next))
                    .is_some_and(|(one, next)| one.0 == next.0)
        });
        let joined = |run: &[Arc<Entry>]| {
            let mut event = run.last()?.event(read.with_frames && run.len() == 1);
            if let (Body::TokenDelta { text, .. }, 2..) = (&mut event.body, run.len()) {
                *text = run
                    .iter()
                    .filter_map(|entry| Some(delta_of(entry)?.1))
                    .collect();
            }
            Some(event)
        };
        runs.filter_map(joined).collect()
    };
    entries.map_ok(events).boxed()
}

/// The item and the text of a delta.
fn delta_of(entry: &Entry) -> Option<(&str, &str)> {
    match &entry.event.body {
        Body::TokenDelta { item_id, text, .. } => Some((item_id, text)),
        _ => None,
    }
}
