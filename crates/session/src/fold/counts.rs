//! How far a run has come, for its limits.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::{Time, Tool, ToolStatus};

/// What the limits count of the run under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunCounts {
    calls: u32,
    replies: u32,
    /// Replies since the last call that the agent showed. Codex does not show one that it rejects.
    pub replies_without_a_call: u32,
    pub same_failures: u32,
    last_failed: Option<Failure>,
    waited_ms: u64,
    waits_since: Option<Time>,
}

/// A failed call, as hashes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Failure {
    call: u64,
    output: Option<u64>,
}

impl Failure {
    fn of(tool: &Tool) -> Option<Self> {
        // The model's own caption of a command changes nothing.
        let input = tool.input.get("command").unwrap_or(&tool.input);
        matches!(tool.status, ToolStatus::Failed | ToolStatus::Declined).then(|| Self {
            call: hash((&tool.name, input.to_string(), tool.exit_code)),
            output: (!tool.output.is_empty()).then(|| hash(&tool.output)),
        })
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl RunCounts {
    /// How many steps the run has taken. Each reply but the last has called something, shown or
    /// not.
    pub fn steps(&self) -> u32 {
        self.calls.max(self.replies.saturating_sub(1))
    }

    pub(super) fn note_reply(&mut self) {
        self.replies += 1;
        self.replies_without_a_call += 1;
    }

    pub(super) fn note_call(&mut self, tool: &Tool) {
        let failure = Failure::of(tool);
        self.same_failures = match (failure, self.last_failed) {
            (None, _) => 0,
            (Some(failure), Some(last)) if failure == last => self.same_failures + 1,
            (Some(_), _) => 1,
        };
        self.last_failed = failure;
        self.calls += 1;
        self.replies_without_a_call = 0;
    }

    pub(super) fn note_waiting(&mut self, is_waiting: bool, now: Time) {
        self.waited_ms = self.waited_ms(now);
        self.waits_since = is_waiting.then_some(now);
    }

    /// For answers to approvals.
    pub(super) fn waited_ms(&self, now: Time) -> u64 {
        self.waited_ms
            + self
                .waits_since
                .map_or(0, |since| now.0.saturating_sub(since.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_failure_in_a_row_is_a_repeat() {
        let mut counts = RunCounts::default();
        let after = ["no", "no", "", "", "", "other", "no"].map(|output| {
            counts.note_call(&Tool {
                status: ToolStatus::Failed,
                output: output.to_owned(),
                name: "shell".to_owned(),
                input: serde_json::json!({ "command": "make" }),
                exit_code: Some(2),
                duration_ms: None,
            });
            counts.same_failures
        });
        assert_eq!(after, [1, 2, 1, 2, 3, 1, 1]);
    }
}
