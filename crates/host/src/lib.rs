//! Hosted sessions: a store, a supervisor for each session, an adapter for its agent, and the REST routes.

mod acp;
mod adapter;
mod agents;
mod api;
mod cluster;
mod codex;
mod command;
mod creation;
mod cursor;
mod disclosure;
mod disk;
mod environment;
mod exec;
mod feed;
mod host;
mod lines;
mod log;
mod managed;
mod manifest;
mod names;
mod node;
mod peer;
mod process;
mod requests;
mod routing;
mod seal;
mod shells;
mod store;
mod strays;
mod supervisor;
mod tip;
mod workspace;

pub use agents::{AgentSpec, Aim, Launcher, Protocol, Purpose};
pub use api::{Address, Refusal, Routes, error_response, routes};
pub use host::{Host, Options};
pub use node::{Alert, AlertKind, Figures};
pub use store::{
    Grant, GrantKind, Grouping, OpenError, PostgresUrl, RequestOutcome, RequestRow, Store, StoreAddress, Totals,
};
