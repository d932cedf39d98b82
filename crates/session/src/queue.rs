//! A session's queue of input: messages that each get a turn of their own, in order.

use serde::{Deserialize, Serialize};

use crate::Input;

/// What a client asks of the queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum QueueCommand {
    List {},
    Add {
        input: Input,
    },
    Update {
        id: String,
        input: Input,
    },
    Delete {
        id: String,
    },
    /// It must name each message once.
    Reorder {
        ids: Vec<String>,
    },
    /// Sends this one now, or else the first.
    Start {
        id: Option<String>,
    },
}

/// A message that waits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueuedInput {
    pub id: String,
    pub input: Input,
}

/// The messages that a command was about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Queued {
    pub queued: Vec<QueuedInput>,
    /// The run that it began, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
}
