//! What every provider wire is given to encode, and what its decoder must do.

use crate::conversation::delta::{Ending, Piece};
use crate::conversation::{
    Conversation, Effort, Failure, Format, Quirk, Request, Target, Toolbox, Usage,
};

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
    /// The size of the output that has not been handed on as text or reasoning, such as calls.
    fn unsaid_bytes(&self) -> usize;
    /// What the provider has reported so far.
    fn usage(&self) -> Option<Usage>;
    fn finish(&mut self) -> Result<Ending, Failure>;
}

impl Prepared<'_, '_> {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.target.quirks.has(quirk)
    }

    pub fn output_cap(&self) -> Option<u64> {
        self.target.output_cap(self.request)
    }

    /// The temperature, `top_p` and the two penalties that are to be sent, under as many names as this wire has.
    pub fn sampling<const N: usize>(
        &self,
        names: [&'static str; N],
    ) -> impl Iterator<Item = (&'static str, f64)> {
        let request = self.request;
        let values = names.into_iter().zip([
            request.temperature,
            request.top_p,
            request.presence_penalty,
            request.frequency_penalty,
        ]);
        values.filter_map(|(name, value)| {
            Some((name, value.filter(|_| !self.has(Quirk::NoSampling))?))
        })
    }

    /// Whether to send a field that is optional, and that this quirk asks for.
    pub fn has_optional(&self, quirk: Quirk) -> bool {
        self.has(quirk) && !self.has(Quirk::NoOptionalFields)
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
