//! Chat Completions.

mod messages;
mod parser;
mod writer;

pub(super) use self::parser::parse;
pub(crate) use self::writer::usage_json;
pub(super) use self::writer::{DONE, document, error_body, error_for, stream};
