//! Gemini's `generateContent`, as Gemini CLI speaks it.

mod parser;
mod schema;
mod signature;
mod writer;

pub(super) use self::parser::parse;
pub(super) use self::writer::{document, error_body, error_for, stream};
