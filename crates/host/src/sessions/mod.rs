//! The sessions that this node writes: a log and a supervisor for each, and the feeds of their
//! readers.

pub mod checkpoints;
pub mod feed;
pub mod log;
pub mod marks;
pub mod node;
pub mod shells;
pub mod supervisor;
pub mod supervisors;
