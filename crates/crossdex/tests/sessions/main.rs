//! Sessions as users run them: the real TUI, the real agent and a real store. Only the model is scripted.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod api;
mod commands;
mod facade;
mod faults;
mod model;
mod rig;
mod threads;
mod tui;
