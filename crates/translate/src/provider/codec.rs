//! What every provider wire is given to encode, and what its decoder must do.

use crate::conversation::delta::{Ending, Piece};
use crate::conversation::{Conversation, Effort, Failure, Format, Quirk, Request, Target, Toolbox};

/// A request after its repairs.
pub(crate) struct Prepared<'p, 'a> {
    pub request: &'p Request<'a>,
    pub conversation: &'p Conversation<'a>,
    pub tools: &'p Toolbox,
    pub effort: Option<Effort>,
    pub target: &'p Target,
}

/// Reads the events of one reply.
pub(crate) trait Decode: Send {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure>;
    /// Only usage can still follow.
    fn is_whole(&self) -> bool;
    /// Nothing can still follow.
    fn has_terminator(&self) -> bool;
    fn has_calls(&self) -> bool;
    fn finish(&mut self) -> Result<Ending, Failure>;
}

impl Prepared<'_, '_> {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.target.quirks.has(quirk)
    }

    pub fn output_cap(&self) -> Option<u64> {
        self.request
            .max_output_tokens
            .or(self.target.max_output_tokens)
    }

    /// The temperature and `top_p` that are to be sent, under this wire's names.
    pub fn sampling(&self, names: [&'static str; 2]) -> impl Iterator<Item = (&'static str, f64)> {
        let values = names
            .into_iter()
            .zip([self.request.temperature, self.request.top_p]);
        values.filter_map(|(name, value)| {
            Some((name, value.filter(|_| !self.has(Quirk::NoSampling))?))
        })
    }

    /// The demand for JSON, unless the prompt states it.
    pub fn format(&self) -> Option<&Format<'_>> {
        self.request
            .format
            .as_ref()
            .filter(|_| !self.target.quirks.schema_in_prompt(!self.tools.is_empty()))
    }
}

/// An event of a wire that sends nothing but JSON objects. `None` for a keep-alive.
pub(crate) fn parse_event(data: &str) -> Result<Option<serde_json::Value>, Failure> {
    match serde_json::from_str(data) {
        Ok(event @ serde_json::Value::Object(_)) => Ok(Some(event)),
        _ if matches!(data.trim(), "" | "null" | "ping" | "keep-alive" | "[DONE]") => Ok(None),
        _ => Err(Failure::in_stream(data)),
    }
}
