//! Waking up costs more than translating a token. So while providers' chunks come close together, the thread rests
//! for a moment before it looks for more, and finds several. A lone stream at any model's speed never waits.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

/// The most that this delays a token.
const REST: Duration = Duration::from_millis(1);

thread_local! {
    static LAST_CHUNK: Cell<Option<Instant>> = const { Cell::new(None) };
    static IS_DENSE: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn note_chunk(now: Instant) {
    IS_DENSE.set(LAST_CHUNK.replace(Some(now)).is_some_and(|last| now - last < REST / 2));
}

/// A stream has ended, and its client's next request must not wait.
pub(crate) fn note_end() {
    IS_DENSE.set(false);
}

/// For the runtime to call when it has nothing to do.
pub fn rest_if_busy() {
    if IS_DENSE.take() {
        std::thread::sleep(REST);
    }
}
