//! A session's events as server-sent events: live, replayed, or a page backwards.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use crossdex_session::{Error, Read, SessionId, Start, Time, cursor};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use super::requests::{Hosted, Outcome, query, session_id};
use crate::host::Host;
use crate::sessions::feed::Entry;

const KEEP_ALIVE: Duration = Duration::from_secs(15);
const DEFAULT_PAGE: u64 = 200;
const LARGEST_PAGE: u64 = 5000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct StreamQuery {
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
) -> Outcome<Response> {
    let id = session_id(&id)?;
    let options: StreamQuery = query(&uri)?;
    let opening = stream::iter([Ok::<_, Error>(state(id, json!({ "state": "catching_up" })))]);
    if let Some(before) = &options.before {
        if !options.replay_only {
            return Err(Error::Invalid("`before` needs replay_only=true".to_owned()).into());
        }
        let page = page_before(&host, id, before, &options).await?;
        return Ok(respond(opening.chain(stream::iter([Ok(page)]))));
    }
    let from_header = headers
        .get("last-event-id")
        .and_then(|cursor| cursor.to_str().ok())
        .map(str::to_owned);
    let cursor = [options.cursor, options.replay_from, from_header]
        .into_iter()
        .flatten()
        .find(|cursor| !cursor.is_empty());
    // Clients take every token on a cursorless live stream for the answer to their own input.
    let start = cursor.map_or(
        if options.replay_only {
            Start::Beginning
        } else {
            Start::OpenRun
        },
        Start::After,
    );
    let read = Read {
        start,
        follow: !options.replay_only,
        with_frames: options.include_raw,
        may_join: false,
    };
    let batches = host
        .node
        .feeds
        .read(host.store(), id, &read)
        .await?
        .map_ok(move |batch| {
            if batch.entries.is_empty() {
                return state(id, json!({ "state": "live" }));
            }
            let mut text = messages(&batch.entries, read.with_frames);
            if read.follow
                && batch
                    .entries
                    .iter()
                    .any(|entry| entry.event.body.is_a_rollback())
            {
                // DigitalOcean's clients then drop their cursor, and connect anew. Our log only grows, so ours need not.
                text += &state(id, json!({ "state": "rolled_back", "keeps_cursor": true }));
            }
            text
        });
    let kept_alive = stream::unfold(batches, |mut batches| async {
        let next = tokio::time::timeout(KEEP_ALIVE, batches.next()).await;
        Some((
            next.unwrap_or_else(|_| Some(Ok(": keepalive\n\n".to_owned())))?,
            batches,
        ))
    });
    Ok(respond(opening.chain(kept_alive)))
}

/// The events just before this one, and whether there are earlier ones.
async fn page_before(
    host: &Host,
    id: SessionId,
    before: &str,
    options: &StreamQuery,
) -> Result<String, Error> {
    let logs = &host.store().logs;
    let limit = options
        .limit
        .filter(|limit| *limit > 0)
        .unwrap_or(DEFAULT_PAGE);
    let end = logs.load(id).await?.head + 1;
    let end = cursor::seq_of(id, before).map_or(end, |seq| seq.min(end));
    let events = logs.events_before(id, end, limit.min(LARGEST_PAGE)).await?;
    let has_more = events.first().is_some_and(|first| first.seq > 1);
    let page = messages(
        &Vec::from_iter(events.into_iter().map(Entry::new)),
        options.include_raw,
    );
    Ok(format!("{page}: has_more={has_more}\n\n"))
}

fn respond(messages: impl Stream<Item = Result<String, Error>> + Send + 'static) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (
        headers,
        [("x-accel-buffering", "no")],
        Body::from_stream(messages),
    )
        .into_response()
}

/// Each is written once, however many read it.
fn messages(entries: &[Arc<Entry>], with_frames: bool) -> String {
    let written = entries.iter().map(|entry| {
        entry.written[usize::from(with_frames)].get_or_init(|| {
            let data = json!(entry.event(with_frames));
            format!(
                "id: {}\nevent: {}\ndata: {data}\n\n",
                entry.event.event_id,
                data["type"].as_str().unwrap_or_default()
            )
        })
    });
    written.map(String::as_str).collect::<Vec<_>>().concat()
}

fn state(session: SessionId, state: serde_json::Value) -> String {
    let data = json!({ "session_id": session, "timestamp": Time::now(), "type": "stream.state", "data": state });
    format!("event: stream.state\ndata: {data}\n\n")
}
