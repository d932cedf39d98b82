//! This machine's side of things: the config file, folders and keys, and the homes, variables and
//! command lines that put an agent on the gateway.

pub mod agents;
pub mod codex;
pub mod config;
pub mod home;
mod messages;
pub mod own_token;
pub mod presence;
pub mod providers;
pub mod store;
pub mod variables;

pub use messages::{one_line, tell};
