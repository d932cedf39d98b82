//! A request in no wire's terms. It borrows its text from the client's bytes.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::{Effort, Item, Notices, ToolRef};
use crate::json::{Field, Text};

/// Starts a message of ours, which no model is shown. It stays in users' histories, so it must not
/// change.
pub(crate) const FALLBACK_NOTE: &str = "[crossdex] Fallback: ";

/// What a client asks of a model, as any client wire's parser gives it.
#[derive(Default)]
pub struct Request<'a> {
    pub model: Option<Cow<'a, str>>,
    pub stream: bool,
    pub effort: Option<Effort>,
    pub cache_key: Option<Cow<'a, str>>,
    /// The member that asks for state which only a provider that is passed the request could have.
    pub needs_state: Option<&'static str>,
    /// This turn's history has the note of a fallback already.
    pub knows_of_fallback: bool,
    /// As the client wrote it, for a provider that is passed the request.
    pub(crate) source: &'a str,
    /// It asks for a summary that will stand for the history.
    pub(crate) compacts: bool,
    pub(crate) size: usize,
    pub(crate) instructions: Option<Text<'a>>,
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) tools: Vec<Declared<'a>>,
    pub(crate) tool_choice: ToolChoice<'a>,
    pub(crate) parallel_tool_calls: Option<bool>,
    pub(crate) format: Option<Format<'a>>,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) notices: Notices,
}

#[derive(Default)]
pub(crate) enum ToolChoice<'a> {
    #[default]
    Auto,
    None,
    Required,
    Named(ToolRef<'a>),
}

/// A demand for JSON; for any object if there is no schema.
pub(crate) struct Format<'a> {
    pub name: Option<String>,
    pub strict: Option<bool>,
    pub schema: Option<&'a RawValue>,
}

/// A tool as the client declared it.
pub(crate) struct Declared<'a> {
    pub tool: ToolRef<'a>,
    pub description: Text<'a>,
    pub shape: Shape<'a>,
    /// The model asked for it through `tool_search`.
    pub found: bool,
}

/// The kind of input that a tool takes.
pub(crate) enum Shape<'a> {
    Function { parameters: Field<'a>, strict: bool },
    Custom { grammar: Option<Text<'a>> },
    Search { parameters: Field<'a> },
}

impl Request<'_> {
    /// A person, and no program, reads the reply.
    pub fn wants_prose(&self) -> bool {
        self.format.is_none() && !self.compacts && !self.tools.is_empty()
    }
}
