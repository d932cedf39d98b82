//! This crate on real repositories, with git as the judge.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod checkpoints;
mod diffs;
mod faults;
mod merges;
mod pushes;
mod random;
mod rig;
mod trials;
