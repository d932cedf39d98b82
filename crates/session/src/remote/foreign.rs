//! A host that has only DigitalOcean's routes. What it lacks is folded here, or refused by name.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use super::feed::{self, RemoteFeed, Seen};
use super::http::{Http, Repeat};
use super::normalizer::{Folded, Normalizer};
use crate::rpc::{self, Message};
use crate::{
    Answer, Body, Change, Error, Event, EventStream, Input, NewSession, Read, Result, Session,
    SessionId, Settings, Snapshot, Start, Turn,
};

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
pub(super) struct Foreign(Arc<Mutex<Notes>>);

pub(super) fn lacks<T>(ability: &str) -> Result<T> {
    Err(Error::Invalid(format!("this host cannot {ability}")))
}

/// Fills in what our own host would have said.
pub(super) fn completed(mut session: Session) -> Session {
    if session.agent.is_empty() {
        session.agent = session
            .agent_kind
            .trim_start_matches("AGENT_KIND_")
            .to_lowercase();
        (session.title, session.workspace) = (Some(session.name.clone()), "/workspace".into());
        session.last_run_at = Some(session.last_event_at);
        session.settings.model_provider = Some("remote".to_owned());
    }
    session
}

/// JSON is YAML too.
pub(super) fn manifest(spec: &NewSession) -> Result<String> {
    if spec.fork.is_some() || spec.like.is_some() {
        return lacks("make a session from another");
    }
    if !spec.instructions.is_empty() {
        return lacks("take instructions for a session");
    }
    if spec.settings.has_policies() {
        return lacks("take a sandbox or an approval policy");
    }
    if spec.workspace.is_some() {
        return lacks("put a session in a folder of your choice");
    }
    let mut manifest = json!({ "harness": spec.agent.as_deref().unwrap_or("codex") });
    spec.name
        .iter()
        .for_each(|name| manifest["name"] = json!(name));
    let model = spec
        .settings
        .model
        .iter()
        .filter(|model| *model != Settings::UNKNOWN_MODEL);
    model.for_each(|model| manifest["model"] = json!({ "default": model }));
    Ok(manifest.to_string())
}

impl Foreign {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn history(&self, http: &Http, id: SessionId) -> Result<(Folded, Bookmark)> {
        let (raw, seen) = feed::history(http, id, MOST_HISTORY).await?;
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

    pub async fn snapshot(&self, http: &Http, mut session: Session) -> Result<Snapshot> {
        let (folded, place) = self.history(http, session.session_id).await?;
        let (mut turns, mut items, status) = (Vec::<Turn>::new(), BTreeMap::new(), session.status);
        for (event, changes) in folded {
            session.apply(&event, &place.normalizer.fold);
            for change in changes {
                match change {
                    Change::RunBegan(turn) => turns.push(turn),
                    Change::RunEnded(turn) => turns
                        .last_mut()
                        .into_iter()
                        .for_each(|last| *last = turn.clone()),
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
        let (open, cursor) = (
            place.normalizer.fold.clone(),
            place.cursor.clone().unwrap_or_default(),
        );
        self.notes().places.insert(session.session_id, place);
        Ok(Snapshot {
            turn_count: 0,
            session,
            turns,
            open,
            cursor,
        })
    }

    pub async fn events(&self, http: &Http, session: &Session, read: Read) -> Result<EventStream> {
        let id = session.session_id;
        let known = self.notes().places.get(&id).cloned();
        let (backlog, place) = match (&read.start, known) {
            (Start::After(cursor), Some(place))
                if place.cursor.as_deref().unwrap_or_default() == cursor =>
            {
                (Vec::new(), place)
            }
            (start, _) => {
                let (folded, place) = self.history(http, id).await?;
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
        let with_frames = read.with_frames && session.is_codex();
        let feed = RemoteFeed {
            http: http.clone(),
            session: id,
            cursor,
            follow: read.follow,
            with_frames,
            seen,
        };
        let foreign = self.clone();
        let live = feed.open().await?.map_ok(move |raw| {
            normalizer
                .take(&raw)
                .into_iter()
                .map(|(event, _)| event)
                .inspect(|event| foreign.note_request(event))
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
        Answer { frame, ..answer }
    }

    pub async fn input(&self, http: &Http, session: &Session, mut input: Input) -> Result<String> {
        if let Some(run) = input
            .key
            .as_ref()
            .and_then(|key| self.notes().runs_by_key.get(key).cloned())
        {
            return Ok(run);
        }
        if let Some(Ok(Message::Notification { method, mut params })) =
            input.frame.take().map(|frame| Message::parse(&frame.0))
        {
            let has_image = params["input"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|part| part["text"].is_null());
            if has_image && !session.is_codex() {
                return lacks("pass an image to this agent");
            }
            if has_image && input.text.trim().is_empty() {
                "[image]".clone_into(&mut input.text);
            }
            // The TUI was told no true settings, so it must not hand ours on as the session's.
            let names_a_model = params["model"]
                .as_str()
                .is_some_and(|model| model != Settings::UNKNOWN_MODEL);
            params.as_object_mut().into_iter().for_each(|params| {
                params.retain(|name, _| match name.as_str() {
                    "model" | "effort" | "collaborationMode" => names_a_model,
                    name => {
                        ["threadId", "input", "clientUserMessageId", "outputSchema"].contains(&name)
                    }
                });
            });
            input.frame = session
                .is_codex()
                .then(|| rpc::notification(&method, &params).into());
        }
        let request = http
            .on_session(Method::POST, session.session_id, &["input"])
            .json(&input);
        let run: Option<String> = http.fetch(request, Repeat::Never, "/run_id").await?;
        let run = run
            .filter(|run| !run.is_empty())
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        self.notes()
            .runs_by_key
            .extend(input.key.map(|key| (key, run.clone())));
        Ok(run)
    }
}
