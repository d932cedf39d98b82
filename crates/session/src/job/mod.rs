//! A job: a session that the host takes from its task to a verdict, with nobody watching.

mod life;
mod request;
mod score;
mod state;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::life::{Happening, Stage, Trouble, TurnEnding};
pub use self::request::{Entrant, NewJob, Task};
pub use self::score::Score;
pub use self::state::State;
use crate::{SessionId, Time};

/// All that the host knows of a job, beside its session's record. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub stage: Stage,
    pub plan: Plan,
    /// The label of its task, if several were given at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub attempt: Attempt,
    /// How often its work has gone back to the agent since its user last wrote.
    pub retries_used: u32,
    /// What went back last. An agent that leaves it as it is gets no more tries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejected>,
    /// Its files as it took over the work of the jobs before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_tree: Option<String>,
    /// As they were at the last look.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// What its reviews have cost, in US dollars.
    pub review_cost: f64,
    /// How long its turns have taken.
    pub seconds: f64,
    /// How long the open turn has waited for its user. `seconds` leaves that out.
    pub waited_ms: u64,
    /// Its session is a job only while its goal is active.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_for_a_goal: bool,
    /// Why the turn under way would be no finished one, if it ended now.
    #[serde(skip)]
    pub trouble: Option<Trouble>,
}

/// What is to follow a job's turns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub check: Option<String>,
    pub retries: u32,
    pub review: Option<Reviewer>,
    pub merge: bool,
    /// The sessions whose work it starts from.
    pub after: Vec<Predecessor>,
}

/// A session that a job waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predecessor {
    pub session_id: SessionId,
    /// As it was then, for when the session is gone.
    pub name: String,
}

/// The agent that reads a job's diff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reviewer {
    pub agent: String,
    /// A model of the gateway.
    pub model: Option<String>,
}

/// The agent's work on one message, which an outage or a restart may part into several turns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// `None` for the job's task, which is kept apart since it may be long.
    pub message: Option<String>,
    pub began: Option<Time>,
    /// How often it was cut off, and by what the last time.
    pub cuts: u32,
    pub cut_by: Option<String>,
    /// How its last turn left the job, if that turn did not finish. No check changes that.
    pub unfinished: Option<Stage>,
    /// The user has asked for the check, so a failure does not go back to the agent, and a pass merges nothing.
    pub is_rechecked: bool,
}

/// Work that was sent back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub tree: String,
    pub reason: String,
}

/// What a job has done to its files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// Its files.
    pub tree: String,
    pub files: u64,
    pub added: u64,
    pub removed: u64,
    /// The first few of the existing tests that it changed or deleted.
    pub tests: Vec<String>,
    /// The first few files in which its target conflicts with it.
    pub conflicts: Vec<String>,
}

/// What a reviewer made of one tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub tree: String,
    pub verdict: Verdict,
    /// The end of its answer, or why it gave none.
    pub text: String,
}

/// A reviewer's verdict.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Objected,
    Unclear,
}

impl Job {
    /// The id of the session that reviews the job with this id. There is one at a time.
    pub fn reviewer_of(id: SessionId) -> SessionId {
        SessionId::from_u128(id.as_u128() ^ (u128::from(u32::MAX) << 96))
    }

    /// Whether its files are known to be as it found them.
    pub fn has_changed_nothing(&self) -> bool {
        self.changes
            .as_ref()
            .is_some_and(|changes| changes.files == 0)
    }

    /// The job of a fork. It is judged in the same way, and merged only by hand. A goal does not come along.
    pub fn for_a_fork(&self) -> Option<Self> {
        let job = Self {
            plan: Plan {
                merge: false,
                after: Vec::new(),
                ..self.plan.clone()
            },
            ..Self::default()
        };
        (!self.is_for_a_goal).then_some(job)
    }
}
