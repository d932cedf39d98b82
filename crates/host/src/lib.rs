//! Hosted sessions, and the REST routes for them.
//!
//! Each module uses only those after it: `api`, `spending`, `triggers`, `host`, `jobs`, `cluster`, `commands`, `lifecycle`,
//! `workspace`, `sessions`.

mod api;
mod cluster;
mod commands;
mod host;
mod jobs;
mod lifecycle;
mod sessions;
pub mod spending;
mod triggers;
mod workspace;

pub use api::{Address, routes};
pub use host::{Defaults, Host, Options, RunNote};
pub use sessions::node::{Alert, AlertKind, Figures, RunTotals, SharedLimits};
pub use triggers::{TriggerNotice, Triggers};
pub use workspace::reserve::release_reserve;
