//! The sessions of a crossdex host that is reached over HTTP.
//!
//! [`Link`] and [`feed`] also serve the client for DigitalOcean, whose API ours extends.

mod client;
mod commands;
pub mod feed;
mod link;
mod triggers;

pub use client::{About, Remote};
pub use link::{Link, Repeat};
