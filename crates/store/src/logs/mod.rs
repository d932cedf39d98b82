//! Sessions and their logs.

mod batches;
mod excerpts;
mod groups;
mod jobs;
mod packs;
mod pieces;
mod read;
mod records;
mod row_state;
pub(crate) mod rows;
mod search;
mod slices;
mod tables;
mod terms;
mod tip;
mod upgrade;
mod write;

use std::sync::Arc;

use crossdex_session::SessionRecord;
use serde_json::Value;

pub use self::excerpts::History;
use crate::database::Database;

/// Each session's record, its events, and the turns and items that are folded from them.
pub struct Logs(pub(crate) Arc<Database>);

/// A session's row.
#[derive(Clone)]
pub struct Stored {
    pub session: SessionRecord,
    /// The adapter's own notes.
    pub agent_state: Value,
    pub head: u64,
    pub open_from: Option<u64>,
    pub home: String,
    pub holder: Option<String>,
}
