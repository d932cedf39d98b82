//! Sessions on this machine: a store, a supervisor for each session, an adapter for its agent, and the REST routes.

mod acp;
mod adapter;
mod agents;
mod api;
mod codex;
mod creation;
mod cursor;
mod environment;
mod exec;
mod host;
mod log;
mod manifest;
mod names;
mod peer;
mod process;
mod requests;
mod store;
mod supervisor;
mod workspace;

pub use agents::{AgentSpec, Launcher, Protocol};
pub use api::{Address, Routes, error_response, routes};
pub use host::{Host, Options};
pub use store::OpenError;
