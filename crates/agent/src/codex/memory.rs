//! What ties a session to Codex's own thread. It is stored with the session.

use crossdex_session::SessionId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CodexMemory {
    pub thread: Option<String>,
    /// Codex's turn ids, each with its run. A run that Codex began by itself has Codex's id.
    pub turns: Vec<(String, String)>,
    /// The thread was lost, and the user has not been told yet.
    pub is_lost: bool,
    /// The threads that an imported one was forked from, the oldest first. Codex lists a thread's turns
    /// only once it has opened that thread.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unopened_sources: Vec<String>,
}

impl CodexMemory {
    /// The run that a turn of Codex's belongs to.
    pub fn run_of(&self, turn: &str) -> Option<&str> {
        self.turns
            .iter()
            .rev()
            .find(|(known, _)| known == turn)
            .map(|(_, run)| run.as_str())
    }

    /// Each native id that differs from ours, with ours.
    pub fn id_pairs(&self, session: SessionId) -> Vec<(String, String)> {
        let thread = self
            .thread
            .clone()
            .map(|thread| (thread, session.to_string()));
        thread
            .into_iter()
            .chain(self.turns.iter().filter(|(turn, run)| turn != run).cloned())
            .collect()
    }
}
