//! What every provider wire is given to encode, and what its decoder must do.

use crate::conversation::delta::{Ending, Piece};
use crate::conversation::{
    Attachment, Conversation, Effort, Failure, Format, Quirk, Request, Source, Target, Toolbox,
    Usage,
};
use crate::json::{Text, Writer};

/// A request after its repairs.
pub(crate) struct Prepared<'p, 'a> {
    pub request: &'p Request<'a>,
    pub conversation: &'p Conversation<'a>,
    pub tools: &'p Toolbox,
    /// Those that are no functions, each as JSON in the provider's own form.
    pub hosted_tools: &'p [String],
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

    pub fn has_tools(&self) -> bool {
        !self.tools.is_empty() || !self.hosted_tools.is_empty()
    }

    /// The attachment as the client wrote it, if the provider reads that.
    pub fn as_written<'t>(&self, attachment: &Attachment<'t>) -> Option<&'t str> {
        let is_foreign = matches!(attachment.source, Source::Foreign);
        let may_be_refused = self.has(Quirk::NoCacheMarks) || self.has(Quirk::NoOptionalFields);
        (self.target.speaks_as(self.request) && (is_foreign || !may_be_refused))
            .then_some(attachment.written)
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
        if self.target.has_schema_in_prompt(self.request) {
            return None;
        }
        self.request.format.as_ref()
    }
}

/// Writes an attachment's address, or its content as a data URL.
pub(crate) fn write_url(writer: &mut Writer, attachment: &Attachment<'_>) {
    match &attachment.source {
        Source::Inline(data) => {
            let media_type = Text::plain(attachment.media_type());
            writer.joined(&["data:", media_type.escaped(), ";base64,", data.escaped()]);
        }
        _ => writer.joined(&[attachment.content()]),
    }
}

/// The client's name for a file, or else one whose ending fits its type.
pub(crate) fn write_file_name(writer: &mut Writer, file: &Attachment<'_>) {
    let endings = mime_guess::get_mime_extensions_str(file.media_type()).unwrap_or_default();
    match (&file.name, endings.first()) {
        (Some(name), _) => writer.text(name),
        (None, Some(ending)) => writer.word(&format!("file.{ending}")),
        (None, None) => writer.word("file"),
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
