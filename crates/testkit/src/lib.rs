//! What the tests share: a strict fake provider, builders for both wires, and drivers for real programs.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod answer;
pub mod chat;
mod fake;
pub mod http;
mod process;
pub mod programs;
pub mod responses;
mod scratch;
mod strict;
mod terminal;

pub use answer::Answer;
pub use fake::{Fake, Received, Reply};
pub use process::{Finished, Process, eventually, free_port};
pub use scratch::Scratch;
pub use serde_json::{Value, json};
pub use strict::broken_rule;
pub use terminal::Terminal;
