//! Waking up costs more than translating a token. So while providers' chunks come close together,
//! the thread rests for a moment before it looks for more, and finds several. A lone stream at any
//! model's speed never waits.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

const REST: Duration = Duration::from_millis(2);
/// For each stream that has spoken since the last rest. So rests grow above 2,000 tokens a second,
/// and shrink below.
const REST_PER_STREAM: Duration = Duration::from_micros(500);
/// Half a frame of a screen.
const LONGEST_REST: Duration = Duration::from_millis(8);

/// Chunks closer together than this arrived together, or nearly.
pub(crate) const CLOSE: Duration = Duration::from_micros(500);
/// hyper polls a body more than once before it lets another task run.
const POLLS_TO_WAIT: usize = 4;

thread_local! {
    static LAST_CHUNK: Cell<Option<Instant>> = const { Cell::new(None) };
    static IS_DENSE: Cell<bool> = const { Cell::new(false) };
    static STREAMS_HEARD: Cell<u32> = const { Cell::new(0) };
}

/// `is_bursting`: it is close behind another of its own stream.
pub(crate) fn note_chunk(now: Instant, is_bursting: bool) {
    IS_DENSE.set(
        LAST_CHUNK
            .replace(Some(now))
            .is_some_and(|last| now - last < CLOSE),
    );
    STREAMS_HEARD.set(STREAMS_HEARD.get().saturating_add((!is_bursting).into()));
}

/// A stream has ended. Outside a crowd, its client's next request must not wait.
pub(crate) fn note_end() {
    IS_DENSE.set(false);
}

/// For the runtime to call when it has nothing to do.
pub(crate) fn rest_if_busy() {
    take_rest().into_iter().for_each(std::thread::sleep);
}

fn take_rest() -> Option<Duration> {
    let of_crowd = REST_PER_STREAM * STREAMS_HEARD.take();
    (IS_DENSE.take() || of_crowd > REST).then(|| of_crowd.clamp(REST, LONGEST_REST))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_token_never_waits_and_only_a_crowd_waits_long() {
        let mut now = Instant::now();
        let mut rest_after = |chunks: usize, is_one_stream: bool| {
            now += Duration::from_millis(5);
            (0..chunks).for_each(|chunk| note_chunk(now, is_one_stream && chunk > 0));
            take_rest().map(|rest| rest.as_millis())
        };
        let rounds = [
            (1, true),
            (1, true),
            (500, true),
            (4, false),
            (8, false),
            (200, false),
            (0, false),
            (1, true),
        ];
        let rests = rounds.map(|(chunks, is_one_stream)| rest_after(chunks, is_one_stream));
        assert_eq!(
            rests,
            [None, None, Some(2), Some(2), Some(4), Some(8), None, None]
        );
    }
}
