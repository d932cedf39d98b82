//! Chat Completions.

mod parser;
mod writer;

pub(super) use self::parser::parse;
pub(super) use self::writer::{document, error_body, error_for, stream};
