//! Days, as usage counts them: in UTC.

use crossdex_session::Time;

pub const DAY_MS: u64 = 24 * 3600 * 1000;

/// The start of the first of the last `days` days, today included.
pub fn since(days: u32) -> Time {
    Time((Time::now().0 / DAY_MS + 1).saturating_sub(days.into()) * DAY_MS)
}
