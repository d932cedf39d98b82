//! Getting each command to the one node that may carry it out. A host on SQLite is a cluster of one.

pub mod housekeeping;
pub mod routing;
pub mod seal;
