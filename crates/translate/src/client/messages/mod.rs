//! Anthropic's Messages API, as Claude Code speaks it.

mod blocks;
mod parser;
mod writer;

pub(super) use self::parser::parse;
pub(crate) use self::writer::usage_json;
pub(super) use self::writer::{document, error_body, error_for, stream};
