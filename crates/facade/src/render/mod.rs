//! Sessions, turns and events in Codex's terms.

mod frames;
mod items;
pub(crate) mod models;
mod narrator;
mod notification;
#[cfg(test)]
mod tests;
mod thread;

pub(crate) use self::frames::Frames;
pub(crate) use self::narrator::Narrator;
pub(crate) use self::notification::{Notification, ShownGoal, aside, warning};
pub(crate) use self::thread::{OpenedThread, SOURCE, ShownThread, ShownTurn, ThreadStatus};
