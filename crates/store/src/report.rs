//! Periods, sums and costs, as both the command line and the page show them.

pub use crossdex_session::dollars;

pub use crate::days::{DAY_MS, since};
use crate::usage::Totals;

/// Adds up rows of a report.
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
