//! Periods, sums and costs, as both the command line and the page show them.

use crossdex_session::Time;
pub use crossdex_session::dollars;

use crate::usage::Totals;

pub const DAY_MS: u64 = 24 * 3600 * 1000;

/// The start of the first of the last `days` days, today included.
pub fn since(days: u32) -> Time {
    Time((Time::now().0 / DAY_MS + 1).saturating_sub(days.into()) * DAY_MS)
}

pub fn sum<'t>(rows: impl IntoIterator<Item = &'t Totals>) -> Totals {
    rows.into_iter().fold(Totals::default(), |mut sum, row| {
        sum.add(row);
        sum
    })
}

/// An unknown price is never shown as nothing.
pub fn cost(totals: &Totals) -> String {
    let about = if totals.estimated > 0 && totals.cost > Some(0.0) {
        "~"
    } else {
        ""
    };
    match (totals.cost, totals.unpriced) {
        (cost, 0) => format!("{about}{}", dollars(cost.unwrap_or(0.0))),
        (Some(cost), _) => format!("{about}{} + unknown", dollars(cost)),
        (None, _) => "unknown".to_owned(),
    }
}
