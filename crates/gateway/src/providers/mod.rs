//! The providers: how each is reached, and what is known of it.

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
