//! What is known of each model, and how Codex is told of it.

pub mod entries;
pub mod facts;
pub mod models_file;
pub mod price;
pub mod table;
