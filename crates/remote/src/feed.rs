//! A host's event stream, made whole: it reconnects from its cursor, and gives each event once.

use std::io;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use indexmap::IndexSet;
use reqwest::{Method, Response};
use serde_json::Value;
use sse_stream::SseStream;

use crate::link::{Link, Repeat};
use crossdex_session::{Error, Result, SessionId};

/// Three of the host's keep-alives.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
const WAITS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];
const MOST_REMEMBERED: usize = 100_000;
const PAGE: usize = 1000;

type Messages = BoxStream<'static, std::result::Result<Value, sse_stream::Error>>;

/// The events that have been given out. Ids are opaque and in no order, so only a set can tell a repeat.
#[derive(Clone, Default)]
pub struct Seen(IndexSet<String>);

impl Seen {
    fn is_new(&mut self, event: &Value) -> bool {
        if self.0.len() == MOST_REMEMBERED {
            self.0.drain(..MOST_REMEMBERED / 2);
        }
        event["event_id"]
            .as_str()
            .is_some_and(|id| self.0.insert(id.to_owned()))
    }
}

/// A reader of one session's events, as JSON.
pub struct RemoteFeed {
    pub link: Link,
    pub session: SessionId,
    pub cursor: Option<String>,
    pub follow: bool,
    pub with_frames: bool,
    pub seen: Seen,
}

impl RemoteFeed {
    /// Connects, and gives the events from the cursor on.
    pub async fn open(mut self) -> Result<BoxStream<'static, Result<Value>>> {
        // A host may allow one live stream for each device, and two clients here must not evict
        // each other.
        let device = uuid::Uuid::new_v4().to_string();
        let messages = self.connect(&device).await?;
        self.link.patience = Duration::ZERO;
        let events = stream::try_unfold(
            (self, device, messages),
            async |(mut feed, device, mut messages)| {
                Ok(feed
                    .next(&device, &mut messages)
                    .await?
                    .map(|event| (event, (feed, device, messages))))
            },
        );
        Ok(events.boxed())
    }

    async fn connect(&self, device: &str) -> Result<Messages> {
        let request = self.link.on_session(Method::GET, self.session, &["events"]);
        let flags = [
            ("include_raw", self.with_frames),
            ("replay_only", !self.follow),
        ];
        let request = request.query(
            &flags
                .into_iter()
                .filter(|(_, is_set)| *is_set)
                .collect::<Vec<_>>(),
        );
        let request = request.query(&[(
            if self.follow { "cursor" } else { "replay_from" },
            &self.cursor,
        )]);
        let request = request
            .header("accept", "text/event-stream")
            .header("x-device-uuid", device);
        let response = tokio::time::timeout(
            self.link.patience + LONGEST_SILENCE,
            self.link.send(request, Repeat::Freely),
        );
        Ok(messages(response.await.map_err(|_| {
            Error::Unavailable("the host does not answer".to_owned())
        })??))
    }

    async fn next(&mut self, device: &str, messages: &mut Messages) -> Result<Option<Value>> {
        let mut wait = WAITS[0];
        loop {
            match messages.next().await {
                Some(Ok(event)) if event["type"] == "stream.state" => {
                    match event["data"]["state"].as_str() {
                        Some("superseded") => {
                            return Err(Error::Conflict(
                                "another client has taken this stream over".to_owned(),
                            ));
                        }
                        Some("rolled_back") if event["data"]["keeps_cursor"] != true => {
                            self.cursor = None;
                            *messages = stream::empty().boxed();
                        }
                        _ if event["data"]["truncated"] == true => return Ok(Some(event)),
                        _ => {}
                    }
                }
                Some(Ok(event)) if self.seen.is_new(&event) => {
                    self.cursor = event["event_id"].as_str().map(str::to_owned);
                    return Ok(Some(event));
                }
                Some(Ok(_)) => {}
                None if !self.follow => return Ok(None),
                Some(Err(_)) | None => {
                    tokio::time::sleep(wait).await;
                    wait = (wait * 2).min(WAITS[1]);
                    *messages = match self.connect(device).await {
                        Err(Error::Unavailable(_)) if self.follow => stream::empty().boxed(),
                        Err(Error::NotFound(_)) if self.follow => return Ok(None),
                        connected => connected?,
                    };
                }
            }
        }
    }
}

/// The JSON of each server-sent event in a response.
pub fn messages(response: Response) -> Messages {
    let chunks = stream::try_unfold(response, async |mut response| {
        let chunk = tokio::time::timeout(LONGEST_SILENCE, response.chunk())
            .await?
            .map_err(io::Error::other)?;
        io::Result::Ok(chunk.map(|chunk| (chunk, response)))
    });
    let messages = SseStream::from_bytes_stream(chunks);
    messages
        .try_filter_map(async |message| {
            Ok(message
                .data
                .and_then(|data| serde_json::from_str(&data).ok()))
        })
        .boxed()
}

/// Reads up to about `most` of the newest events, oldest first, from a host that replays only a window at
/// a time.
pub async fn history(link: &Link, session: SessionId, most: usize) -> Result<(Vec<Value>, Seen)> {
    let mut all = Vec::<Value>::new();
    let mut seen = Seen::default();
    while all.len() < most {
        let mut request = link
            .on_session(Method::GET, session, &["events"])
            .query(&[("replay_only", true)]);
        if let Some(oldest) = all.first() {
            request = request
                .query(&[("before", oldest["event_id"].as_str())])
                .query(&[("limit", PAGE)]);
        }
        let body = link
            .exchange(request, Repeat::Freely, Response::bytes)
            .await?;
        let page = SseStream::from_bytes_stream(stream::iter([io::Result::Ok(body)]));
        let page: Vec<_> = page.try_collect().await.map_err(crate::link::unreadable)?;
        let page = page
            .into_iter()
            .filter_map(|message| serde_json::from_str(&message.data?).ok());
        let older: Vec<Value> = page.filter(|event| seen.is_new(event)).collect();
        if older.is_empty() {
            break;
        }
        all.splice(..0, older);
    }
    Ok((all, seen))
}
