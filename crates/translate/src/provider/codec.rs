//! What every provider wire is given to encode, and what its decoder must do.

use crate::conversation::delta::{Ending, Piece};
use crate::conversation::{
    Conversation, Effort, Failure, Format, Quirk, Request, Target, Toolbox, Usage,
};
use crate::conversation::{Declared, Holder, Passed};
use crate::json::Writer;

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

    pub fn passed(&self) -> Passed<'_> {
        let takes_them =
            self.request.wire == self.target.wire && !self.has(Quirk::NoOptionalFields);
        Passed {
            kept: takes_them.then_some(&self.request.kept),
            takes_cache_marks: !self.has(Quirk::NoCacheMarks),
        }
    }

    /// The members that the client's tool of this name on the wire came with.
    pub fn write_kept_of_tool(&self, object: &mut Writer, holder: Holder, wire_name: &str) {
        let passed = self.passed();
        let is_meant = |declared: &&Declared<'_>| {
            passed.has(holder, &declared.tool.name)
                && self.tools.wire_name(&declared.tool) == wire_name
        };
        if let Some(declared) = passed
            .kept
            .and_then(|_| self.request.tools.iter().find(is_meant))
        {
            passed.write(object, holder, &declared.tool.name);
        }
    }

    /// The first `most`. The assembler watches for all of them, so a provider may go without.
    pub fn write_stop_sequences(&self, object: &mut Writer, key: &'static str, most: usize) {
        let sequences = &self.request.stop_sequences;
        if !sequences.is_empty() && !self.has(Quirk::NoOptionalFields) {
            object
                .key(key)
                .value(&sequences[..sequences.len().min(most)]);
        }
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
