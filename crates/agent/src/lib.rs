//! One agent's process, and the adapter that turns its protocol into a session's events.
//!
//! `roster` starts an agent through `codex` or `acp`. Both are a `peer`, which owns a `process`.

mod acp;
mod adapter;
mod assignment;
mod codex;
mod confiner;
mod files;
mod outage;
mod peer;
mod process;
pub mod requests;
mod roster;
mod spec;

pub use acp::{RELAYED as RELAYED_TO_ACP, compaction_prompt, described_in};
pub use adapter::{Adapter, Ran, Running};
pub use assignment::{Assignment, Controls, Journal, Reading, SessionLog, Writing};
pub use codex::state_for_import;
pub use confiner::{Confiner, NoSeal, Purpose, Role};
pub use files::disk;
pub use process::strays::VARIABLE as MARK_VARIABLE;
pub use roster::{KnownAgent, Roster, wipe_memory};
pub use spec::{AgentSpec, Launcher, ModelChoice, ModelWish, Protocol, abilities_of};
