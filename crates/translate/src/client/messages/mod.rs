//! Anthropic's Messages API, as Claude Code speaks it.

mod parser;
mod writer;

pub(super) use self::parser::parse;
pub(super) use self::writer::{document, error_body, error_for, stream};
