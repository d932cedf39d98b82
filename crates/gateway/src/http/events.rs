//! An exchange's events as the body of a response.

use bytes::Bytes;
use futures_util::{Stream, stream};

use crate::exchange::Exchange;

pub(super) fn of(exchange: Exchange) -> impl Stream<Item = Bytes> {
    stream::unfold(Box::new(exchange), |mut exchange| async {
        Some((exchange.next_events().await?.into(), exchange))
    })
}
