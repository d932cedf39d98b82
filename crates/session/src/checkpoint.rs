//! Checkpoints as clients know them: a session's files and conversation at one moment.

use serde::{Deserialize, Serialize};

use crate::{PageWish, SessionId, Time};

/// What a client asks about a session's checkpoints. Each names one by its id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CheckpointCommand {
    List(PageWish),
    Show(String),
    Make(NewCheckpoint),
    Delete(String),
    RollBack(String),
}

/// The request for a checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewCheckpoint {
    pub label: String,
    pub kind: CheckpointKind,
}

/// Whether a user asked for a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckpointKind {
    #[default]
    Explicit,
    Implicit,
}

/// Whether a checkpoint has its files.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum CheckpointStatus {
    Ready,
    Failed,
}

/// One checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub checkpoint_id: String,
    pub session_id: SessionId,
    pub kind: CheckpointKind,
    pub status: CheckpointStatus,
    pub label: String,
    /// The last event that it covers.
    pub event_id: String,
    /// The last turn that it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Of the files of a copy. Zero in git.
    pub size_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    pub created_at: Time,
}

/// One page of checkpoints, the newest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckpointPage {
    pub checkpoints: Vec<Checkpoint>,
    pub next_page_token: String,
}

/// The reply to a deletion.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckpointDeleted {
    pub checkpoint_id: String,
    pub deleted: bool,
}
