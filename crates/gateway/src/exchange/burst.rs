//! Reads the chunks that arrived together in one go, so that they leave in one write.
//!
//! It never waits for the network, so it delays no token. Without it a burst costs over twice the CPU.

use std::future::poll_fn;
use std::task::Poll;

use super::upstream::Upstream;

const MOST_CHUNKS: usize = 256;
/// hyper polls a body more than once before it lets the provider's connection run.
const POLLS_TO_WAIT: usize = 4;

/// Waits for one chunk, and takes those that are right behind it.
pub(super) async fn read(upstream: &mut Upstream) {
    upstream.read().await;
    for _ in 0..MOST_CHUNKS {
        if !upstream.is_bursting() || if_ready(upstream.read()).await.is_none() {
            break;
        }
    }
}

/// The future's output, if it has one once the other tasks have had a turn.
async fn if_ready<T>(future: impl Future<Output = T>) -> Option<T> {
    let mut future = std::pin::pin!(future);
    let mut polls = 0..POLLS_TO_WAIT;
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
