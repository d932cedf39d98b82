//! A facade that serves one session and no other.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossdex_session::{SessionId, Snapshot, TurnStatus};

/// The session that a proxy is limited to.
pub struct OneSession {
    pub(crate) session: SessionId,
    replays: bool,
    /// Turns from before the client came. One that reconnects must still be shown the later ones.
    earlier: Mutex<Option<HashSet<String>>>,
}

impl OneSession {
    /// `replays`: clients are shown the turns from before they came.
    pub fn new(session: SessionId, replays: bool) -> Self {
        Self {
            session,
            replays,
            earlier: Mutex::default(),
        }
    }

    fn earlier(&self) -> MutexGuard<'_, Option<HashSet<String>>> {
        self.earlier.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn start_afresh(&self) {
        *self.earlier() = None;
    }

    pub(crate) fn hide_earlier_turns(&self, snapshot: &mut Snapshot) {
        let ended = snapshot
            .turns
            .iter()
            .filter(|turn| turn.status != TurnStatus::Running && !self.replays);
        let mut earlier = self.earlier();
        let earlier = earlier.get_or_insert_with(|| ended.map(|turn| turn.id.clone()).collect());
        snapshot.turns.retain(|turn| !earlier.contains(&turn.id));
    }
}
