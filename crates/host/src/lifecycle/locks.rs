//! A lock for each session id.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crossdex_session::SessionId;
use tokio::sync::OwnedMutexGuard;

/// Locks that exist only while somebody holds or awaits them.
#[derive(Default)]
pub(crate) struct LocksById(Mutex<HashMap<SessionId, Weak<tokio::sync::Mutex<()>>>>);

impl LocksById {
    /// Waits for whoever holds this id, and for nobody else.
    pub async fn lock(&self, id: SessionId) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&id).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(id, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_slow_session_holds_up_only_its_own_repeats() {
        let locks = LocksById::default();
        let [slow, other] = [1, 2].map(SessionId::from_u128);
        let held = locks.lock(slow).now_or_never();
        assert!(held.is_some());
        assert!(locks.lock(other).now_or_never().is_some());
        assert!(locks.lock(slow).now_or_never().is_none());
        drop(held);
        assert!(locks.lock(slow).now_or_never().is_some());
    }
}
