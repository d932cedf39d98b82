//! A session as clients are shown it.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::{Abilities, Confinement, Limits, SessionRecord};

/// A session's record, with what the host works out for each reader and never stores.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    #[serde(flatten)]
    pub record: SessionRecord,
    pub abilities: Abilities,
    /// The name of its [`State`](crate::State), for clients that do not work that out themselves.
    #[serde(rename = "state", skip_serializing_if = "String::is_empty")]
    pub state_name: String,
    /// `None` if it is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Requests that `cost_usd` leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpriced_requests: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits_in_force: Option<Limits>,
    /// In the results of a search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matching_line: Option<String>,
    /// Only in the reply that makes the session.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Session {
    /// Its cost for a person to read. An unknown cost is never shown as nothing.
    pub fn cost_in_words(&self) -> String {
        match (self.cost_usd, self.unpriced_requests) {
            (Some(cost), Some(1..)) => format!("{} + unknown", dollars(cost)),
            (Some(cost), _) => dollars(cost),
            (None, _) => "unknown".to_owned(),
        }
    }

    /// What confines its commands, for a person to read.
    pub fn sandbox_in_words(&self) -> String {
        let own = self
            .settings
            .sandbox_mode()
            .filter(|_| self.abilities.has_policies);
        let agent = &self.agent;
        match (self.confinement.seal(), own) {
            (Some(seal), Some("read-only")) if !seal.is_read_only => {
                format!("{seal}; {agent} asks before it writes")
            }
            (Some(seal), _) => seal.to_string(),
            (None, Some(mode @ ("read-only" | "workspace-write"))) => {
                format!("{mode}, by {agent}'s own sandbox; not sealed")
            }
            (None, Some(mode)) => format!("{mode}; not sealed"),
            (None, None) if self.confinement == Confinement::Open => {
                "danger-full-access; not sealed".to_owned()
            }
            (None, None) => format!("as in {agent}'s own settings; not sealed"),
        }
    }

    /// The limits that hold, for a person to read. It says so if a job's cost has none.
    pub fn limits_in_words(&self) -> String {
        let limits = self.limits_in_force.unwrap_or_default();
        if self.is_left_alone && limits.session_cost.is_none() {
            return format!("{limits}; none on cost, as its model has no known price");
        }
        limits.to_string()
    }
}

impl From<SessionRecord> for Session {
    fn from(record: SessionRecord) -> Self {
        Self {
            record,
            ..Self::default()
        }
    }
}

impl Deref for Session {
    type Target = SessionRecord;

    fn deref(&self) -> &SessionRecord {
        &self.record
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut SessionRecord {
        &mut self.record
    }
}

/// Writes a cost, with more places if it is under a dollar.
pub fn dollars(cost: f64) -> String {
    if cost == 0.0 || cost >= 1.0 {
        format!("${cost:.2}")
    } else {
        format!("${cost:.4}")
    }
}
