//! What one client has open, and which code answers each of its requests.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{Error, SessionId, Sessions, Snapshot, Version};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;

use crate::{Facade, Pin, RawFrames, render};

pub(crate) struct Connection {
    pub sessions: Arc<dyn Sessions>,
    pub raw_frames: RawFrames,
    pub pin: Option<Arc<Pin>>,
    out: mpsc::Sender<String>,
    /// Requests whose reply must go out before the notifications that they cause.
    pub unanswered: watch::Sender<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Known only for Codex's own clients, whose enums are closed.
    pub client_version: Option<Version>,
    pub is_tui: bool,
    /// The methods of the notifications that it does not want.
    pub muted: HashSet<String>,
    pub overview: Option<AbortHandle>,
    /// The latest last. It takes the requests that name no thread.
    pub subscriptions: Vec<(SessionId, AbortHandle)>,
    /// Sub-agents' threads and this client's side threads, with the session whose agent has them.
    pub inner_threads: HashMap<String, SessionId>,
    pub approvals: HashMap<String, SessionId>,
    /// A TUI reads the thread that it will resume before it asks for the models.
    pub last_read: Option<SessionId>,
    /// The older TUI leaves a thread before it asks for a new one.
    pub last_attached: Option<SessionId>,
    /// The run that this client is going back to, and the sessions in which another client has gone back.
    pub going_back_to: Option<String>,
    pub outdated: HashSet<SessionId>,
}

/// A result, and what must follow it.
pub(crate) enum Handled {
    Reply(Value),
    /// With warnings for the client.
    Attach(Value, Box<Snapshot>, Vec<String>),
    Notify(Value, Vec<String>),
}

pub(crate) type Outcome = Result<Handled, rpc::Error>;

struct Unanswered<'c>(&'c watch::Sender<usize>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Connection {
    pub fn new(facade: Facade, out: mpsc::Sender<String>) -> Arc<Self> {
        Arc::new(Self {
            sessions: facade.sessions,
            raw_frames: facade.raw_frames,
            pin: facade.pin,
            out,
            unanswered: watch::Sender::new(0),
            state: Mutex::default(),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn send(&self, frame: String) {
        if !self.is_muted(&frame) {
            let _ = self.out.send(frame).await;
        }
    }

    fn is_muted(&self, frame: &str) -> bool {
        let muted = &self.state().muted;
        !muted.is_empty()
            && matches!(Message::parse(frame), Ok(Message::Notification { method, .. }) if muted.contains(&method))
    }

    pub async fn reply(&self, id: &Value, reply: &Reply) {
        self.send(rpc::response(id, reply)).await;
    }

    /// The sessions do not notice.
    pub fn close(&self) {
        let mut state = self.state();
        state.subscriptions.drain(..).for_each(|(_, reader)| reader.abort());
        state.overview.iter().for_each(AbortHandle::abort);
    }

    pub fn current(&self) -> Option<SessionId> {
        self.state().subscriptions.last().map(|(id, _)| *id)
    }

    pub async fn snapshot(&self, id: SessionId) -> Result<Snapshot, rpc::Error> {
        let mut snapshot = self.sessions.snapshot(id).await.map_err(refusal)?;
        self.pin.iter().for_each(|pin| pin.hide_earlier_turns(&mut snapshot));
        Ok(snapshot)
    }

    pub async fn handle(self: Arc<Self>, id: Value, method: String, params: Value) {
        let only_reads = ["/list", "/read", "/get"].iter().any(|verb| method.ends_with(verb));
        let causes_events =
            !only_reads && ["thread/", "turn/", "review/"].iter().any(|subject| method.starts_with(subject));
        let _unanswered = causes_events.then(|| {
            self.unanswered.send_modify(|count| *count += 1);
            Unanswered(&self.unanswered)
        });
        match self.dispatch(&method, params).await {
            Ok(Handled::Reply(result)) => self.reply(&id, &Ok(result)).await,
            Ok(Handled::Attach(result, snapshot, warnings)) => {
                self.unsubscribe(snapshot.session.session_id);
                self.reply(&id, &Ok(result)).await;
                let session = snapshot.session.session_id;
                self.subscribe(*snapshot);
                for warning in warnings {
                    self.send(render::warning(session, &warning)).await;
                }
            }
            Ok(Handled::Notify(result, notifications)) => {
                self.reply(&id, &Ok(result)).await;
                for notification in notifications {
                    self.send(notification).await;
                }
            }
            Err(error) => self.reply(&id, &Err(error)).await,
        }
    }

    async fn dispatch(self: &Arc<Self>, method: &str, params: Value) -> Outcome {
        if !params.is_object() && !params.is_null() {
            return Err(rpc::Error::new(rpc::INVALID_PARAMS, "params must be an object"));
        }
        let Some(thread) = params["threadId"].as_str() else { return self.without_thread(method, params).await };
        let holder = self.state().inner_threads.get(thread).copied();
        if let Some(session) = holder {
            return self.relay_in_thread(session, method, params).await;
        }
        let id: SessionId = thread
            .parse()
            .ok()
            .filter(|id| self.pin.as_ref().is_none_or(|pin| pin.session == *id))
            .ok_or_else(|| rpc::Error::new(rpc::INVALID_REQUEST, format!("there is no session {thread:.80}")))?;
        let done = |outcome: crossdex_session::Result<()>| outcome.map(|()| Handled::Reply(json!({}))).map_err(refusal);
        if ["turn/start", "thread/settings/update"].contains(&method) {
            self.check_choices(id, &params).await?;
        }
        match method {
            "thread/resume" => self.resume(id, &params).await,
            "thread/fork" if params["ephemeral"] != true => self.fork(id, &params).await,
            "thread/read" => self.read(id, params).await,
            "thread/turns/list" => self.list_turns(id, &params).await,
            "thread/items/list" => self.list_items(id, &params).await,
            "thread/rollback" | "thread/revert" => self.go_back(id, &params).await,
            "thread/name/set" => self.rename(id, &params).await,
            "thread/archive" | "thread/unarchive" => self.archive(id, method == "thread/archive").await,
            "thread/delete" => done(self.sessions.destroy(id).await),
            "thread/unsubscribe" => Ok(Handled::Reply(
                json!({ "status": if self.unsubscribe(id) { "unsubscribed" } else { "notSubscribed" } }),
            )),
            "turn/start" => self.start_turn(id, params).await,
            "turn/steer" if self.sessions.get(id).await.is_ok_and(|session| !session.is_codex()) => {
                self.steer(id, params).await
            }
            "turn/interrupt" => self.interrupt(id, &params).await,
            _ => self.relay_in_thread(id, method, params).await,
        }
    }

    async fn without_thread(self: &Arc<Self>, method: &str, params: Value) -> Outcome {
        match method {
            "thread/start" if params["ephemeral"] != true => self.start_thread(&params).await,
            "thread/list" => self.list_threads(&params).await.map(Handled::Reply),
            _ => self.about_the_server(method, params).await.map(Handled::Reply),
        }
    }
}

pub(crate) fn refusal(error: Error) -> rpc::Error {
    let code = if matches!(error, Error::Unavailable(_)) { rpc::INTERNAL_ERROR } else { rpc::INVALID_REQUEST };
    rpc::Error::new(code, error.to_string())
}
