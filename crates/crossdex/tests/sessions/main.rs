//! Sessions as users run them: the real TUI, the real agent and a real store. Only the model is scripted.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod acp;
mod acp_agents;
mod api;
mod cluster;
mod commands;
mod contract;
mod digitalocean;
mod facade;
mod faults;
mod kills;
mod manifests;
mod model;
mod page;
mod proxy;
mod rig;
mod sandbox;
mod sdk;
mod stores;
mod threads;
mod tokens;
mod tui;
mod watchers;
mod workspace;
