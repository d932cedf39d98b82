//! Waking up costs more than translating a token. So while providers' chunks come close together, the thread rests
//! for a moment before it looks for more, and finds several. A lone stream at any model's speed never waits.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

/// The most that this delays a token.
const REST: Duration = Duration::from_millis(2);

/// Chunks closer together than this arrived together, or nearly.
pub(crate) const CLOSE: Duration = Duration::from_micros(500);
/// hyper polls a body more than once before it lets another task run.
const POLLS_TO_WAIT: usize = 4;

thread_local! {
    static LAST_CHUNK: Cell<Option<Instant>> = const { Cell::new(None) };
    static IS_DENSE: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn note_chunk(now: Instant) {
    IS_DENSE.set(LAST_CHUNK.replace(Some(now)).is_some_and(|last| now - last < CLOSE));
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

/// Gives the provider's connection its turn, but does not wait for the network.
pub(crate) async fn if_ready<T>(future: impl Future<Output = T>) -> Option<T> {
    let (mut future, mut polls) = (std::pin::pin!(future), 0..POLLS_TO_WAIT);
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(value) => Poll::Ready(Some(value)),
        Poll::Pending if polls.next().is_none() => Poll::Ready(None),
        Poll::Pending => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}
