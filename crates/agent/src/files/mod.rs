//! Reading a session's files on the host, so that an approval can show what would be lost.

pub(crate) mod disclosure;
pub mod disk;
