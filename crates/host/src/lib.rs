//! Sessions on this machine: a store, a supervisor for each session, an adapter for its agent, and the REST routes.

mod agents;
mod api;
mod codex;
mod cursor;
mod host;
mod log;
mod names;
mod process;
mod store;
mod supervisor;

pub use agents::{AgentSpec, Launcher, Protocol};
pub use api::{error_response, router};
pub use host::{Host, Options};
pub use store::OpenError;
