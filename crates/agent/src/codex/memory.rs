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
    /// Turns that Codex 0.142 has forgotten and still lists. It takes a count as messages for its
    /// memory but as turns for its list, and a turn that was cut early has no message.
    pub ghosts: Vec<String>,
    /// The turns that it was last asked to forget by a count. It may not have done so yet.
    pub rolling_back: Vec<String>,
    /// The threads that an imported one was forked from, the oldest first. Codex lists a thread's turns
    /// only once it has opened that thread.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unopened_sources: Vec<String>,
}

impl CodexMemory {
    pub fn run_of(&self, turn: &str) -> Option<&str> {
        self.turns
            .iter()
            .rev()
            .find(|(known, _)| known == turn)
            .map(|(_, run)| run.as_str())
    }

    /// `listed` are the ids of the turns that Codex lists now. A rollback always takes the last one
    /// off that list.
    pub fn note_ghosts(&mut self, listed: &[&str]) {
        let asked = std::mem::take(&mut self.rolling_back);
        if asked
            .last()
            .is_some_and(|last| !listed.contains(&last.as_str()))
        {
            self.ghosts.extend(asked);
        }
        self.ghosts.retain(|ghost| listed.contains(&ghost.as_str()));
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

#[cfg(test)]
mod tests {
    use super::CodexMemory;

    #[test]
    fn turns_that_a_rollback_left_in_the_list_are_ghosts_only_once_it_has_happened() {
        let asked = CodexMemory {
            rolling_back: vec!["second".into(), "cut".into(), "last".into()],
            ..CodexMemory::default()
        };
        for (listed, ghosts) in [
            (&["first", "second", "cut", "last"][..], &[][..]),
            (&["first", "second"], &["second"]),
        ] {
            let mut memory = asked.clone();
            memory.note_ghosts(listed);
            assert_eq!(memory.ghosts, ghosts);
        }
    }
}
