//! Sessions as users run them: the real TUI, the real agent and a real store. Only the model is
//! scripted.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod acp;
mod acp_agents;
mod acp_limits;
mod acp_scripted;
mod api;
mod choices;
mod cluster;
mod commands;
mod contract;
mod destinations;
mod digitalocean;
mod durability;
mod facade;
mod faults;
mod kills;
mod manifests;
mod model;
mod page;
mod proxy;
mod random_use;
mod releases;
mod reloading;
mod rig;
mod sandbox;
mod sdk;
mod shown;
mod stores;
mod threads;
mod tokens;
mod tui;
mod watchers;
mod workspace;
