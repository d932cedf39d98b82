//! One folder for each wire that clients speak. A wire only parses and writes: the repairs are shared.

mod answer;
mod answer_writer;
pub(crate) mod chat;
pub(crate) mod gemini;
pub(crate) mod messages;
mod parsing;
pub mod responses;

use serde_json::Value;

pub(crate) use self::answer_writer::AnswerWriter;
pub use self::parsing::RequestError;
use crate::conversation::{Failure, Request, Wire};

/// Gemini's model, and whether it streams, are in the URL, and are the caller's to fill in.
pub fn parse(wire: Wire, bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    match wire {
        Wire::Responses => responses::parse_any(bytes),
        Wire::Anthropic => messages::parse(bytes),
        Wire::Chat => chat::parse(bytes),
        Wire::Gemini => gemini::parse(bytes),
    }
}

/// The status and the body that make this wire's agents compact, retry or stop, as they should.
pub fn error_for(wire: Wire, failure: &Failure) -> (u16, Value) {
    match wire {
        Wire::Anthropic => messages::error_for(failure),
        Wire::Gemini => gemini::error_for(failure),
        Wire::Chat | Wire::Responses => chat::error_for(wire, failure),
    }
}

/// For a refusal that is ours. Only OpenAI's shape has room for `code`.
pub fn error_body(wire: Wire, status: u16, code: &str, message: &str) -> Value {
    match wire {
        Wire::Anthropic => messages::error_body(status, message),
        Wire::Gemini => gemini::error_body(status, message),
        Wire::Chat | Wire::Responses => chat::error_body(status, code, message),
    }
}
