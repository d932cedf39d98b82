//! DigitalOcean's hosted sessions, as one more [`Sessions`](crossdex_session::Sessions).
//!
//! That service sends no snapshots and no item ids, so its events are folded here. What it cannot do is refused by name.

mod client;
mod history;
mod manifest;
mod normalizer;
mod payloads;

pub use client::DigitalOcean;
