//! Event ids: ULIDs that rise strictly within a session, and hold the event's `seq` so that a
//! cursor needs no index.

use ulid::Ulid;

use crate::{SessionId, Time};

const SEQ_BITS: u32 = 48;

fn tag(session: SessionId) -> u128 {
    session.as_u128() >> 96
}

/// Makes the id of the event at this place in a log.
pub fn event_id(session: SessionId, time: Time, seq: u64) -> String {
    Ulid::from_parts(time.0, tag(session) << SEQ_BITS | u128::from(seq)).to_string()
}

/// The place in the log that an event's id holds. `None` for an id that is not one of this
/// session's.
pub fn seq_of(session: SessionId, event_id: &str) -> Option<u64> {
    let low = Ulid::from_string(event_id.trim()).ok()?.random();
    (low >> SEQ_BITS == tag(session)).then_some((low & ((1 << SEQ_BITS) - 1)) as u64)
}
