//! Where the gateway's records go: into the store, and into the metrics.

mod ledger;
pub mod metrics;
mod under_way;

pub use ledger::{Ledger, Spenders};
