//! An exchange's events as the body of a response.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};

use crate::exchange::Exchange;

/// A fast client would otherwise keep the thread to itself until it had read all.
const LARGEST_WRITE: usize = 1 << 20;

struct Sender {
    exchange: Exchange,
    /// The rest of events that were too large for one write.
    unsent: Bytes,
}

pub(super) fn of(exchange: Exchange) -> impl Stream<Item = Bytes> {
    let unsent = Bytes::new();
    stream::unfold(Box::new(Sender { exchange, unsent }), |mut sender| async {
        Some((sender.next().await?, sender))
    })
}

impl Sender {
    async fn next(&mut self) -> Option<Bytes> {
        if self.unsent.is_empty() {
            let events = self.exchange.next_events().await?;
            if events.len() <= LARGEST_WRITE {
                return Some(events.into());
            }
            self.unsent = Bytes::from_owner(LargeBuffer(events));
        }
        // A mere yield would not do: hyper polls again at once.
        tokio::time::sleep(Duration::from_millis(1)).await;
        Some(self.unsent.split_to(self.unsent.len().min(LARGEST_WRITE)))
    }
}

/// Giving its memory back takes long enough to hold up other streams, so another thread does that.
struct LargeBuffer(Vec<u8>);

impl AsRef<[u8]> for LargeBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for LargeBuffer {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let bytes = std::mem::take(&mut self.0);
            runtime.spawn_blocking(move || drop(bytes));
        }
    }
}
