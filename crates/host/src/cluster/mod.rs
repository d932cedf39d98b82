//! Getting each change to the one node that may make it. A host on SQLite is a cluster of one.

pub mod command;
pub mod dispatch;
pub mod housekeeping;
pub mod routing;
pub mod seal;
