//! The model that a request is for.

use serde_json::{Map, Value};

use super::{Effort, Quirk, Quirks, Wire};

/// All that translation knows of the model that will get a request.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub wire: Wire,
    pub host: String,
    pub model: String,
    pub quirks: Quirks,
    /// `None` if unknown; empty if the model has no such setting.
    pub efforts: Option<Vec<Effort>>,
    pub context_window: Option<u64>,
    /// Sent only if set: a default cap narrows routing and counts against rate limits.
    pub max_output_tokens: Option<u64>,
    /// Laid over the body.
    pub extra_body: Map<String, Value>,
}

impl Target {
    /// The provider understands all that Codex sends, and its events go to the client as they are.
    pub fn passes_through(&self) -> bool {
        self.wire == Wire::Responses && self.quirks.has(Quirk::PassThrough)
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
