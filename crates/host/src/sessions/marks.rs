//! Which checkpoints a session has: one for each turn that has ended, and the marks that were made between turns.

use crossdex_session::{CheckpointKind, Error, Result, SessionRecord, Time};
use crossdex_work::Work;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::node::Node;

const FILE: &str = "marks.json";
const MOST_EXPLICIT: usize = 200;
const MOST_IMPLICIT: usize = 20;

/// A checkpoint that was made between turns. It is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// What its files are kept as.
    pub step: String,
    pub kind: CheckpointKind,
    pub label: String,
    /// The last turn before it.
    pub after: Option<String>,
    pub event_id: String,
    pub created_at: Time,
}

/// A session's marks. They are a file among its records.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marks {
    pub made: Vec<Mark>,
    /// The turns whose checkpoints were deleted.
    pub deleted: Vec<String>,
}

/// The id by which clients know the checkpoint of a step.
pub(crate) fn checkpoint_id(step: &str) -> String {
    format!("cp_{:.16x}", Sha256::digest(step))
}

impl Marks {
    /// Those of a session.
    pub async fn read(node: &Node, session: &SessionRecord) -> Result<Self> {
        node.on_work(session, |work: &Work| work.read_json(FILE))
            .await
    }

    /// Stores them, unless there are too many.
    pub async fn write(self, node: &Node, session: &SessionRecord) -> Result<()> {
        if self.made.iter().filter(|mark| !mark.is_implicit()).count() > MOST_EXPLICIT {
            return Err(Error::Conflict(format!(
                "a session has at most {MOST_EXPLICIT} checkpoints of your own; delete one"
            )));
        }
        node.on_work(session, move |work| work.write_json(FILE, &self))
            .await
    }

    /// Takes out all but the last implicit ones, and gives their steps.
    pub fn drop_old(&mut self) -> Vec<String> {
        let implicit = self.made.iter().filter(|mark| mark.is_implicit()).count();
        let old = self.made.extract_if(.., |mark| mark.is_implicit());
        old.take(implicit.saturating_sub(MOST_IMPLICIT))
            .map(|mark| mark.step)
            .collect()
    }
}

impl Mark {
    fn is_implicit(&self) -> bool {
        self.kind == CheckpointKind::Implicit
    }
}
