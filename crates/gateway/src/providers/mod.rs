//! The providers, and which of them a request goes to. `threads` is the only place that decides
//! that.

pub mod backend;
pub mod client;
pub mod listing;
pub mod presets;
pub mod provider;
pub mod routing;
pub mod threads;
