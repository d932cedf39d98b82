//! Where the gateway's records go: into the store, and into the metrics.

mod admission;
pub mod ledger;
pub mod metrics;
mod under_way;
