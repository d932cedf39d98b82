//! What the tests share: a strict fake provider, builders for both wires, and drivers for real
//! programs.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod answer;
mod browser;
pub mod chat;
pub mod digitalocean;
mod fake;
pub mod http;
mod link;
pub mod native;
pub mod plan;
mod port;
mod postgres;
mod process;
pub mod programs;
mod protocol;
pub mod responses;
mod rpc_client;
mod scratch;
mod streams;
mod strict;
mod terminal;

pub use answer::Answer;
pub use browser::Browser;
pub use fake::{Fake, Received, Reply};
pub use link::{Conversation, Link};
pub use port::free_port;
pub use postgres::Postgres;
pub use process::{Finished, Process, eventually, processes_in, refusal};
pub use rpc_client::RpcClient;
pub use scratch::Scratch;
pub use serde_json::{Value, json};
pub use strict::broken_rule;
pub use terminal::Terminal;

/// `cargo xtask test --long` sets it.
pub const LONG_VARIABLE: &str = "CROSSDEX_TEST_LONG";

/// How much a fault test does: a little, or in the long mode a lot.
pub fn usually<T>(usual: T, long: T) -> T {
    if std::env::var_os(LONG_VARIABLE).is_some() {
        long
    } else {
        usual
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
