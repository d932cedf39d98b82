//! What a seal holds for an agent: where its files are, and the folders that seals keep.

mod files;
pub mod homes;

pub use self::files::{AgentFiles, Located};
