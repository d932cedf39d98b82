//! Writes what a session's agent went without into that session's log.

use std::sync::{Arc, Weak};

use crossdex_gateway::{Origin, Witness};
use crossdex_host::Host;
use tokio::runtime::Handle;

/// The gateway's witness under `serve`. It watches the sessions, and no other client.
pub(super) struct SessionLogs {
    host: Weak<Host>,
    /// Sessions are used there, and not on the gateway's thread.
    runtime: Handle,
}

impl SessionLogs {
    pub fn of(host: &Arc<Host>) -> Self {
        Self {
            host: Arc::downgrade(host),
            runtime: Handle::current(),
        }
    }
}

impl Witness for SessionLogs {
    fn watches(&self, origin: &Origin) -> bool {
        origin.session.is_some()
    }

    fn tell_of_loss(&self, origin: &Origin, words: &str) {
        let session = origin.session.as_ref().and_then(|id| id.parse().ok());
        if let (Some(host), Some(id)) = (self.host.upgrade(), session) {
            let text = format!("crossdex changed a request to the model: {words}.");
            self.runtime.spawn(async move { host.note(id, text).await });
        }
    }
}
