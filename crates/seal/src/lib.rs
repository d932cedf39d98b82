//! Runs a program with only the files, variables and hosts that it is given.
//!
//! A [`Plan`] says what those are: its [`View`] of the disk, and its [`Network`]. `launch` turns that into
//! a command line for bubblewrap, whose first program is `inside`. `veil` only hides a few files, for
//! work that is not sealed. Nothing here knows of agents or of git.

mod bubblewrap;
mod ceilings;
mod inside;
mod launch;
mod layers;
mod namespace;
mod network;
mod own_program;
pub mod toolchains;
pub mod variables;
pub mod veil;
mod view;

pub use bubblewrap::{Support, support};
pub use ceilings::Ceilings;
pub use launch::{Confined, Keeper, Network, Plan};
pub use layers::Layering;
pub use network::{Entrance, Gate, Refusals};
pub use view::View;

/// Becomes the program that a seal or a veil was made for, if this process was started for that. It
/// must be called before there is a second thread, and returns only in any other process.
pub fn step_inside() {
    let mut arguments = std::env::args_os().skip(1);
    let step = match arguments.next() {
        Some(word) if word == inside::WORD => inside::enter,
        Some(word) if word == layers::WORD => layers::enter,
        Some(word) if word == veil::WORD => veil::enter,
        Some(word) if word == network::entrance::WORD => network::entrance::enter,
        _ => return,
    };
    let options: Vec<_> = arguments.by_ref().take_while(|word| word != "--").collect();
    own_program::become_program(step(&options), arguments);
}
