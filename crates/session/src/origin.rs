//! How a session began.

use serde::{Deserialize, Serialize};

use crate::SessionId;

/// How a session began. In JSON it is the members `origin` and `parent_session_id`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Members", into = "Members")]
pub enum Origin {
    #[default]
    Fresh,
    /// With another session's settings, and none of its history.
    Like,
    /// With a copy of this session's log, and of its agent's memory.
    Fork(SessionId),
    /// With this session's turns, which the new agent is only told of.
    HandOver(SessionId),
    /// From a thread that began outside any session.
    Import,
}

impl Origin {
    /// The session whose conversation it goes on from.
    pub fn parent(self) -> Option<SessionId> {
        match self {
            Self::Fork(parent) | Self::HandOver(parent) => Some(parent),
            Self::Fresh | Self::Like | Self::Import => None,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Members {
    origin: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_session_id: Option<SessionId>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Like,
    Fork,
    HandOver,
    Import,
    #[default]
    #[serde(other)]
    Fresh,
}

impl From<Members> for Origin {
    /// DigitalOcean names only the parent.
    fn from(members: Members) -> Self {
        match (members.origin, members.parent_session_id) {
            (Kind::HandOver, Some(parent)) => Self::HandOver(parent),
            (_, Some(parent)) => Self::Fork(parent),
            (Kind::Like, None) => Self::Like,
            (Kind::Import, None) => Self::Import,
            (_, None) => Self::Fresh,
        }
    }
}

impl From<Origin> for Members {
    fn from(origin: Origin) -> Self {
        Self {
            origin: match origin {
                Origin::Fresh => Kind::Fresh,
                Origin::Like => Kind::Like,
                Origin::Fork(_) => Kind::Fork,
                Origin::HandOver(_) => Kind::HandOver,
                Origin::Import => Kind::Import,
            },
            parent_session_id: origin.parent(),
        }
    }
}
