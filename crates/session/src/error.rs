//! Why something could not be done with a session.

use serde::{Deserialize, Serialize};

/// A refusal, in words for the user. Its kind gives the API's status.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// It may work later: the disk is full, the agent did not start, the host is away.
    #[error("{0}")]
    Unavailable(String),
    /// Somebody would not wait for the agent to start, or for a check or a merge to end.
    #[error("it was called off by a cancel, a new message or a stop")]
    CalledOff,
}

/// The result of anything that is done with a session.
pub type Result<T> = std::result::Result<T, Error>;
