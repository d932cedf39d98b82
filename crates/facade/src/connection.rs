//! One client: who it is, what it follows, and the way to send it frames.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossdex_session::Excerpt;
use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{ApprovalKind, Error, SessionId, Sessions, Snapshot, Version};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;

use crate::one_session::OneSession;
use crate::{Facade, RawFrames};

/// One client's WebSocket. Every handler takes it.
pub(crate) struct Connection {
    pub sessions: Arc<dyn Sessions>,
    pub raw_frames: RawFrames,
    pub pin: Option<Arc<OneSession>>,
    out: mpsc::Sender<String>,
    /// Requests whose reply must go out before the notifications that they cause.
    pub unanswered: watch::Sender<usize>,
    client: Mutex<ClientInfo>,
    following: Mutex<Following>,
}

/// What the client said of itself in `initialize`.
#[derive(Default)]
pub(crate) struct ClientInfo {
    /// Known only for Codex's own clients, whose enums are closed.
    pub version: Option<Version>,
    pub is_tui: bool,
    /// The methods of the notifications that it does not want.
    pub muted: HashSet<String>,
}

/// The sessions and threads that the client has to do with.
#[derive(Default)]
pub(crate) struct Following {
    pub overview: Option<AbortHandle>,
    /// The latest last. It takes the requests that name no thread.
    pub subscriptions: Vec<(SessionId, AbortHandle)>,
    /// Sub-agents' threads and this client's side threads, with the session whose agent has them.
    pub inner_threads: HashMap<String, SessionId>,
    /// The requests that it may answer, each with its session and its kind.
    pub approvals: HashMap<String, (SessionId, ApprovalKind)>,
    /// Sessions that end with the connection.
    pub ephemeral: Vec<SessionId>,
    /// A TUI reads the thread that it will resume before it asks for the models.
    pub last_read: Option<SessionId>,
    /// A new thread is made like this one, which the TUI may have left by then.
    pub last_attached: Option<SessionId>,
}

/// A result, and what must follow it.
pub(crate) enum Handled {
    Reply(Value),
    /// With warnings for the client.
    Attach(Value, Box<Snapshot>, Vec<String>),
    Notify(Value, Vec<String>),
}

impl Handled {
    /// A result with nothing after it.
    pub fn reply(result: impl Serialize) -> Self {
        Self::Reply(json!(result))
    }

    /// A result, and notifications to send after it.
    pub fn then_notify(result: impl Serialize, notifications: Vec<String>) -> Self {
        Self::Notify(json!(result), notifications)
    }
}

pub(crate) type Outcome = Result<Handled, rpc::Error>;

impl Connection {
    /// A connection whose frames go to `out`.
    pub fn new(facade: Facade, out: mpsc::Sender<String>) -> Arc<Self> {
        Arc::new(Self {
            sessions: facade.sessions,
            raw_frames: facade.raw_frames,
            pin: facade.pin,
            out,
            unanswered: watch::Sender::new(0),
            client: Mutex::default(),
            following: Mutex::default(),
        })
    }

    /// Locks what the client has said of itself.
    pub fn client(&self) -> MutexGuard<'_, ClientInfo> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks what the client is attached to.
    pub fn following(&self) -> MutexGuard<'_, Following> {
        self.following
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends a frame to the client.
    pub async fn send(&self, frame: String) {
        if !self.is_muted(&frame) {
            // A large frame waits for an emptier queue, which bounds that in bytes.
            let room = self
                .out
                .reserve_many((frame.len() >> 10).clamp(1, self.out.max_capacity()))
                .await;
            if let Some(place) = room.ok().and_then(|mut room| room.next()) {
                place.send(frame);
            }
        }
    }

    fn is_muted(&self, frame: &str) -> bool {
        let muted = &self.client().muted;
        !muted.is_empty()
            && matches!(Message::parse(frame), Ok(Message::Notification { method, .. }) if muted.contains(&method))
    }

    /// Sends the response to a request.
    pub async fn reply(&self, id: &Value, reply: &Reply) {
        self.send(rpc::response(id, reply)).await;
    }

    /// The sessions do not notice, unless they are ephemeral.
    pub async fn close(&self) {
        let ephemeral = {
            let mut following = self.following();
            for (_, reader) in following.subscriptions.drain(..) {
                reader.abort();
            }
            following.overview.iter().for_each(AbortHandle::abort);
            std::mem::take(&mut following.ephemeral)
        };
        for id in ephemeral {
            let _ = self.sessions.destroy(id).await;
        }
    }

    /// The session that the client is attached to.
    pub fn current(&self) -> Option<SessionId> {
        self.following().subscriptions.last().map(|(id, _)| *id)
    }

    /// The session's history, as far as this client may see it.
    pub async fn snapshot(&self, id: SessionId) -> Result<Snapshot, rpc::Error> {
        self.excerpt(id, Excerpt::default()).await
    }

    /// Reads a part of a session's history. It may have more than was asked for.
    pub async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot, rpc::Error> {
        // A proxy must see all earlier turns in order to hide them.
        let wanted = if self.pin.is_some() {
            Excerpt::default()
        } else {
            wanted
        };
        let mut snapshot = self.sessions.excerpt(id, wanted).await.map_err(refusal)?;
        if let Some(pin) = &self.pin {
            pin.hide_earlier_turns(&mut snapshot);
        }
        Ok(snapshot)
    }
}

pub(crate) fn refusal(error: Error) -> rpc::Error {
    let code = if matches!(error, Error::Unavailable(_)) {
        rpc::INTERNAL_ERROR
    } else {
        rpc::INVALID_REQUEST
    };
    rpc::Error::new(code, error.to_string())
}
