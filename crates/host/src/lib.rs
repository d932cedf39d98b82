//! Hosted sessions, and the REST routes for them.
//!
//! Each module uses only those after it: `api`, `host`, `cluster`, `lifecycle`, `workspace`,
//! `sessions`.

mod api;
mod cluster;
mod host;
mod lifecycle;
mod sessions;
mod workspace;

pub use api::{Address, routes};
pub use host::{Host, Options};
pub use sessions::node::{Alert, AlertKind, Figures};
pub use sessions::supervisor::Standing;
