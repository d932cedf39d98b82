//! Splits a provider's body into events. It goes by the bytes, because content types lie:
//! a "stream" may be one JSON document, and events may lack the blank line between them.

use serde::de::IgnoredAny;

use crate::conversation::{Class, Failure};
use crate::json::lossy;

const LARGEST_EVENT: usize = 32 << 20;
const BOM: &[u8] = b"\xEF\xBB\xBF";

pub(crate) struct SseEvent<'a> {
    pub is_error: bool,
    pub data: &'a str,
}

/// Splits a reply's bytes into events, however they are cut.
#[derive(Default)]
pub(crate) struct Framer {
    line: Vec<u8>,
    data: Vec<u8>,
    /// Lines that are no part of an event. They matter if no event ever comes.
    document: Vec<u8>,
    is_error: bool,
    has_events: bool,
    after_cr: bool,
}

type Sink<'s> = dyn FnMut(SseEvent<'_>) -> Result<(), Failure> + 's;

impl Framer {
    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut Sink<'_>) -> Result<(), Failure> {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let ends_crlf = self.after_cr && end == 0 && bytes[0] == b'\n' && self.line.is_empty();
            self.after_cr = bytes[end] == b'\r';
            if !self.line.is_empty() {
                let mut line = std::mem::take(&mut self.line);
                line.extend_from_slice(&bytes[..end]);
                self.read_line(&line, sink)?;
            } else if !ends_crlf {
                self.read_line(&bytes[..end], sink)?;
            }
            bytes = &bytes[end + 1..];
        }
        self.line.extend_from_slice(bytes);
        if self.line.len() + self.data.len() + self.document.len() > LARGEST_EVENT {
            return Err(Failure::new(
                Class::BadRequest,
                format!(
                    "the provider sent an event of over {} MiB",
                    LARGEST_EVENT >> 20
                ),
            ));
        }
        Ok(())
    }

    pub fn finish(&mut self, sink: &mut Sink<'_>) -> Result<(), Failure> {
        let line = std::mem::take(&mut self.line);
        self.read_line(&line, sink)?;
        // Half an event is a cut, which the decoder reports unless the reply was already whole.
        if self.is_error || is_json(&self.data) || self.data.trim_ascii() == b"[DONE]" {
            self.dispatch(sink)?;
        }
        let document = std::mem::take(&mut self.document);
        if is_json(&document) || (!self.has_events && !b"data:".starts_with(document.trim_ascii()))
        {
            return sink(SseEvent {
                is_error: false,
                data: &String::from_utf8_lossy(&document),
            });
        }
        Ok(())
    }

    fn read_line(&mut self, line: &[u8], sink: &mut Sink<'_>) -> Result<(), Failure> {
        let line = line.strip_prefix(BOM).unwrap_or(line);
        if line.is_empty() {
            return self.dispatch(sink);
        }
        // llama.cpp has used a field named `error`.
        let error = line.strip_prefix(b"error:");
        if let Some(data) = line.strip_prefix(b"data:").or(error) {
            if !self.data.is_empty() {
                // Only an object's end is worth a parse, or a long multi-line event would cost its
                // square.
                if self.data.ends_with(b"}")
                    && matches!(data.trim_ascii_start().first(), Some(b'{' | b'['))
                    && is_json(&self.data)
                {
                    self.dispatch(sink)?;
                } else {
                    self.data.push(b'\n');
                }
            }
            self.is_error |= error.is_some();
            self.data.extend_from_slice(data.trim_ascii());
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.is_error = name.trim_ascii() == b"error";
        } else if !line.starts_with(b":")
            && !line.starts_with(b"id:")
            && !line.starts_with(b"retry:")
        {
            self.document.extend_from_slice(line);
            self.document.push(b'\n');
        }
        Ok(())
    }

    fn dispatch(&mut self, sink: &mut Sink<'_>) -> Result<(), Failure> {
        let is_error = std::mem::take(&mut self.is_error);
        if self.data.is_empty() {
            return Ok(());
        }
        self.has_events = true;
        let outcome = sink(SseEvent {
            is_error,
            data: &lossy(&self.data),
        });
        self.data.clear();
        outcome
    }
}

fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}
