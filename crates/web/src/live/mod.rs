//! A session as a stream of updates, each a JSON object. The first holds the transcript and the
//! rest follow the log from that very point, so a page that connects again can miss nothing.
//!
//! A browser has only six plain connections for all its tabs, so the page asks for a WebSocket.
//! Where a proxy refuses that, it reads the same updates as lines.

mod view;

use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket};
use axum::extract::{Path, Query, State, WebSocketUpgrade};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use crossdex_session::{
    Body as Kind, EventStream, Excerpt, Read, Result, SessionId, Sessions, Snapshot, Start,
};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use std::sync::Arc;
use tokio::time::{sleep, timeout};

use self::view::LiveView;
use crate::state::{Hosted, Reply, off_thread};

const ITEMS_AT_ONCE: u64 = 200;
const PACE: Duration = Duration::from_millis(60);
/// The cost is in no event. The update also shows the page that the link is alive.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Wanted {
    /// The position of the first item that the page has.
    from: Option<u64>,
    /// And some before that.
    earlier: bool,
    whole: bool,
}

pub(crate) async fn follow(
    State(host): Hosted,
    Path(id): Path<SessionId>,
    Query(wanted): Query<Wanted>,
    upgrade: std::result::Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Reply<Response> {
    let updates = updates(host.sessions.clone(), id, wanted).await?;
    Ok(match upgrade {
        Ok(upgrade) => upgrade
            .protocols(["crossdex"])
            .max_message_size(1024)
            .on_upgrade(|socket| send(socket, updates)),
        Err(_) => {
            let headers = [
                (CONTENT_TYPE.as_str(), "application/x-ndjson"),
                ("x-accel-buffering", "no"),
            ];
            (
                headers,
                Body::from_stream(updates.map_ok(|update| update + "\n")),
            )
                .into_response()
        }
    })
}

async fn send(mut socket: WebSocket, mut updates: BoxStream<'static, Result<String>>) {
    loop {
        tokio::select! {
            update = updates.next() => {
                let Some(Ok(update)) = update else { return };
                if socket.send(update.into()).await.is_err() {
                    return;
                }
            }
            heard = socket.recv() => if matches!(heard, None | Some(Err(_) | Ok(Message::Close(_)))) {
                return;
            },
        }
    }
}

fn first_position(snapshot: &Snapshot) -> Option<u64> {
    snapshot
        .turns
        .iter()
        .flat_map(|turn| &turn.items)
        .map(|item| item.position)
        .min()
}

/// The last items, and any more that the page has or asks for. With it, where it starts if there are earlier ones.
async fn excerpt(
    sessions: &dyn Sessions,
    id: SessionId,
    wanted: Wanted,
) -> Result<(Snapshot, Option<u64>)> {
    let last = |items, before| {
        sessions.excerpt(
            id,
            Excerpt {
                items: Some(items),
                before,
                ..Excerpt::default()
            },
        )
    };
    let mut from = if wanted.whole { Some(0) } else { wanted.from };
    if wanted.earlier {
        from = first_position(&last(ITEMS_AT_ONCE, from).await?).or(from);
    }
    let mut snapshot = last(ITEMS_AT_ONCE, None).await?;
    if from.is_some() && from < first_position(&snapshot) {
        snapshot = sessions
            .excerpt(
                id,
                Excerpt {
                    from,
                    ..Excerpt::default()
                },
            )
            .await?;
    }
    let first = first_position(&snapshot);
    let has_earlier = first.is_some() && first_position(&last(1, first).await?).is_some();
    Ok((snapshot, if has_earlier { first } else { None }))
}

async fn updates(
    sessions: Arc<dyn Sessions>,
    id: SessionId,
    wanted: Wanted,
) -> Result<BoxStream<'static, Result<String>>> {
    let (snapshot, cut_at) = excerpt(&*sessions, id, wanted).await?;
    let read = Read {
        start: Start::After(snapshot.cursor.clone()),
        follow: true,
        with_frames: false,
        may_join: true,
    };
    let events = sessions.events(id, read).await?.fuse().boxed();
    let (view, first) = off_thread(move || LiveView::open(snapshot, cut_at)).await?;
    let follower = Follower {
        sessions,
        id,
        events,
        view,
        looked: Instant::now(),
        rest: PACE,
    };
    Ok(stream::iter([Ok(first)])
        .chain(stream::try_unfold(follower, Follower::next))
        .boxed())
}

/// Turns a session's events into updates, a few at a time.
struct Follower {
    sessions: Arc<dyn Sessions>,
    id: SessionId,
    events: EventStream,
    view: LiveView,
    looked: Instant,
    /// Longer while an update takes long to write.
    rest: Duration,
}

impl Follower {
    /// `None` when the page must begin again.
    async fn next(mut self) -> Result<Option<(String, Self)>> {
        sleep(self.rest).await;
        let Some(mut events) = timeout(LOOK_AGAIN, self.events.try_next())
            .await
            .unwrap_or(Ok(Some(Vec::new())))?
        else {
            return Ok(None);
        };
        events.extend(
            self.events
                .try_next()
                .now_or_never()
                .transpose()?
                .flatten()
                .unwrap_or_default(),
        );
        if events
            .iter()
            .any(|event| matches!(event.body, Kind::RolledBack { .. }))
        {
            return Ok(None);
        }
        // A job's stage, the cost and the limit that ended a turn are in its record.
        let moves_a_job = |body: &Kind| {
            matches!(
                body,
                Kind::RunStarted { .. } | Kind::RunCompleted { .. } | Kind::RunFailed { .. }
            ) || body.state_in_words().is_some()
        };
        if self.looked.elapsed() >= LOOK_AGAIN
            || events.iter().any(|event| moves_a_job(&event.body))
        {
            self.view.take_note_of(self.sessions.get(self.id).await?);
            self.looked = Instant::now();
        }
        off_thread(move || {
            let began = Instant::now();
            let update = self.view.update(&events);
            self.rest = PACE.max(began.elapsed() * 2);
            Some((update, self))
        })
        .await
    }
}
