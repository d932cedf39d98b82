//! A session's events as server-sent events: live, replayed, or a page backwards.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Uri};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use crossdex_session::{Error, Event, Read, SessionId, Sessions, Start, Time};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use super::{Hosted, Reply, query, session_id};

const DEFAULT_PAGE: u64 = 200;
const LARGEST_PAGE: u64 = 5000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    cursor: Option<String>,
    replay_from: Option<String>,
    replay_only: bool,
    include_raw: bool,
    before: Option<String>,
    limit: Option<u64>,
}

pub(super) async fn events(
    State(host): Hosted,
    Path(id): Path<String>,
    headers: HeaderMap,
    uri: Uri,
) -> Reply<Response> {
    let (id, options): (_, Options) = (session_id(&id)?, query(&uri)?);
    let opening = stream::iter([Ok::<_, Error>(state(id, "catching_up"))]);
    if let Some(before) = &options.before {
        if !options.replay_only {
            return Err(Error::Invalid("`before` needs replay_only=true".to_owned()).into());
        }
        let limit = options.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
        let (events, has_more) = host.events_before(id, before, limit, options.include_raw).await?;
        let page: Vec<_> =
            events.iter().map(message).chain([sse::Event::default().comment(format!("has_more={has_more}"))]).collect();
        return Ok(Sse::new(opening.chain(stream::iter(page).map(Ok))).into_response());
    }
    let from_header = headers.get("last-event-id").and_then(|cursor| cursor.to_str().ok()).map(str::to_owned);
    let cursor =
        [options.cursor, options.replay_from, from_header].into_iter().flatten().find(|cursor| !cursor.is_empty());
    // Clients take every token on a cursorless live stream for the answer to their own input.
    let start = cursor.map_or(if options.replay_only { Start::Beginning } else { Start::OpenRun }, Start::After);
    let batches =
        host.events(id, Read { start, follow: !options.replay_only, with_frames: options.include_raw }).await?;
    let messages =
        batches.map_ok(
            move |batch| if batch.is_empty() { vec![state(id, "live")] } else { batch.iter().map(message).collect() },
        );
    let messages = messages.map_ok(|batch| stream::iter(batch).map(Ok)).try_flatten();
    Ok(Sse::new(opening.chain(messages)).keep_alive(KeepAlive::new().text("keepalive")).into_response())
}

fn message(event: &Event) -> sse::Event {
    let data = json!(event);
    sse::Event::default().id(&event.event_id).event(data["type"].as_str().unwrap_or_default()).data(data.to_string())
}

fn state(session: SessionId, state: &str) -> sse::Event {
    let data =
        json!({ "session_id": session, "timestamp": Time::now(), "type": "stream.state", "data": { "state": state } });
    sse::Event::default().event("stream.state").data(data.to_string())
}
