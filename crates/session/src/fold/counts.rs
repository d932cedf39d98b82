//! How far a run has come, for its limits.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::{Time, Tool, ToolStatus};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunCounts {
    calls: u32,
    replies: u32,
    /// Replies since the last call that the agent showed. Codex does not show one that it rejects.
    pub replies_without_a_call: u32,
    pub same_failures: u32,
    last_failure: Option<u64>,
    waited_ms: u64,
    waits_since: Option<Time>,
}

impl RunCounts {
    /// Each reply but the last has called something, shown or not.
    pub fn steps(&self) -> u32 {
        self.calls.max(self.replies.saturating_sub(1))
    }

    pub(super) fn note_reply(&mut self) {
        self.replies += 1;
        self.replies_without_a_call += 1;
    }

    pub(super) fn note_call(&mut self, tool: &Tool) {
        let failure = matches!(tool.status, ToolStatus::Failed | ToolStatus::Declined).then(|| {
            let mut hasher = DefaultHasher::new();
            // The model's own caption of a command changes nothing.
            let call = tool.input.get("command").unwrap_or(&tool.input).to_string();
            (&tool.name, call, &tool.output, tool.exit_code).hash(&mut hasher);
            hasher.finish()
        });
        self.same_failures = match failure {
            None => 0,
            Some(_) if failure == self.last_failure => self.same_failures + 1,
            Some(_) => 1,
        };
        self.last_failure = failure;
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
