//! The model that a request is for.

use super::Help;
use serde_json::{Map, Value};

use super::{Change, Effort, Quirk, Quirks, Request, Wire};

/// Anthropic's wire needs a cap. It covers thinking, so a small one gives empty answers.
const REQUIRED_CAP: u64 = 32_000;
const SMALL_CAP: u64 = 8192;

/// All that translation knows of the model that will get a request.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub wire: Wire,
    pub host: String,
    pub model: String,
    pub quirks: Quirks,
    pub changes: Vec<Change>,
    /// `None` if unknown; empty if the model has no such setting.
    pub efforts: Option<Vec<Effort>>,
    pub context_window: Option<u64>,
    /// The user's cap.
    pub max_output_tokens: Option<u64>,
    /// The most that the model can write.
    pub output_limit: Option<u64>,
    /// Laid over the body.
    pub extra_body: Map<String, Value>,
    pub help: Help,
}

impl Target {
    /// The provider understands all that Codex sends, and its events go to the client as they are.
    pub fn passes_through(&self) -> bool {
        self.wire == Wire::Responses && self.quirks.has(Quirk::PassThrough)
    }

    /// The cap to send. By default there is none: a cap narrows routing and counts against rate limits.
    pub(crate) fn output_cap(&self, request: &Request<'_>) -> Option<u64> {
        let cap = request
            .max_output_tokens
            .or(self.max_output_tokens)
            .or_else(|| self.own_cap(request))?;
        let limits = self.changes.iter().filter_map(|change| match change {
            Change::MostOutput(most) => Some(*most),
            _ => None,
        });
        let small = self.quirks.has(Quirk::SmallOutputCap).then_some(SMALL_CAP);
        Some(limits.chain(small).fold(cap, u64::min))
    }

    fn own_cap(&self, request: &Request<'_>) -> Option<u64> {
        let wanted = self
            .changes
            .iter()
            .filter_map(|change| match change {
                Change::OutputCap(cap) => Some(*cap),
                _ => None,
            })
            .max();
        let cap = match (self.wire, self.output_limit) {
            (Wire::Anthropic, Some(limit)) => limit,
            (Wire::Anthropic, None) => wanted.unwrap_or(
                REQUIRED_CAP
                    .min(self.context_window.unwrap_or(u64::MAX) / 4)
                    .max(1),
            ),
            _ if self.quirks.has(Quirk::NoOutputCap) => return None,
            (_, limit) => wanted?.min(limit.unwrap_or(u64::MAX)),
        };
        // Servers refuse a prompt and a cap that together pass the window.
        let Some(window) = self.context_window else {
            return Some(cap);
        };
        let room = window.saturating_sub(request.tokens() * 4 / 3);
        Some(cap.min(room.max(window / 16).max(1)))
    }

    pub(crate) fn ladder(&self) -> &[Effort] {
        if self.quirks.has(Quirk::EffortHighOnly) {
            &[Effort::None, Effort::High]
        } else if self.quirks.has(Quirk::EffortLowToHigh) {
            &[Effort::Low, Effort::Medium, Effort::High]
        } else {
            // `ultra` is Codex's own word.
            self.efforts
                .as_deref()
                .unwrap_or(&Effort::ALL[..Effort::Ultra as usize])
        }
    }
}
