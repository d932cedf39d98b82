//! Writes what a session's agent went without into that session's log.

use std::sync::Arc;

use crossdex_gateway::{Origin, StepEnd, Witness};
use crossdex_host::{Host, RunNote};
use crossdex_session::Trouble;
use tokio::runtime::Handle;

/// The gateway's witness under `serve`. It watches the sessions, and no other client.
pub struct SessionLogs {
    host: Arc<Host>,
    /// Sessions are used there, and not on the gateway's thread.
    runtime: Handle,
}

impl SessionLogs {
    /// Makes the writer for this host's sessions. It must be called on their thread.
    pub fn of(host: Arc<Host>) -> Self {
        Self {
            host,
            runtime: Handle::current(),
        }
    }
}

impl Witness for SessionLogs {
    fn watches(&self, origin: &Origin) -> bool {
        origin.session.is_some()
    }

    fn note_step(&self, origin: &Origin, end: StepEnd) {
        let trouble = match end {
            StepEnd::Plain => None,
            StepEnd::Unfinished(reason) => Some(Trouble::CutShort(reason)),
            StepEnd::Outage { reason, until } => Some(Trouble::Outage {
                reason,
                until: until.map(Into::into),
            }),
        };
        if let Some(id) = origin.session.as_ref().and_then(|id| id.parse().ok()) {
            self.host.note_step(id, trouble);
        }
    }

    fn tell_of_loss(&self, origin: &Origin, words: &str) {
        if let Some(id) = origin.session.as_ref().and_then(|id| id.parse().ok()) {
            let host = self.host.clone();
            let note = RunNote::ChangedRequest(words.to_owned());
            self.runtime.spawn(async move { host.note(id, note).await });
        }
    }
}
