//! This machine's configuration: the config file, folders and keys, and Codex's own homes and files.

pub mod agent_settings;
pub mod codex;
pub mod config;
pub mod home;
mod messages;
pub mod own_token;
pub mod presence;
pub mod providers;
pub mod recipe;
pub mod secrets;
pub mod store;
pub mod variables;

pub use messages::{one_line, tell};
