//! The providers, and which of them a request goes to. `threads` is the only place that decides
//! that.

mod abilities;
pub mod backend;
pub mod base_url;
pub mod client;
mod endpoints;
pub mod key;
pub mod lessons;
pub mod listing;
pub mod login;
pub mod presets;
pub mod provider;
pub mod spent;
