//! Sessions as users run them: the real TUI, the real agent and a real store. Only the model is scripted.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod acp;
mod acp_agents;
mod api;
mod commands;
mod contract;
mod digitalocean;
mod facade;
mod faults;
mod manifests;
mod model;
mod proxy;
mod rig;
mod sdk;
mod threads;
mod tui;
mod workspace;
