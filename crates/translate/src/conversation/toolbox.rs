//! The tools of one request as plain functions, and the way back from a call to the tool that the
//! client declared.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::ToolRef;
use super::names::{self, flat_name};
use crate::json::Text;

/// The one argument that carries a custom tool's text.
pub(crate) const FREEFORM_ARGUMENT: &str = "input";

/// What the client declared a function as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ToolKind {
    Function,
    Custom,
    Patch,
    Search,
    /// The gateway runs it, and the client never gets the call.
    WebSearch,
}

/// A tool as the model is told of it.
pub(crate) struct Function {
    pub wire_name: String,
    pub kind: ToolKind,
    pub description: Text<'static>,
    /// A JSON Schema whose root is an object.
    pub parameters: String,
    pub strict: bool,
    /// The schema has only the basic keywords.
    pub is_plain: bool,
    /// What the system prompt must say of a tool that is declared in bare form.
    pub in_prompt: Option<Text<'static>>,
}

/// The functions of one request, by the tools that they stand for.
pub(crate) struct Toolbox(pub IndexMap<ToolRef<'static>, Function, RandomState>);

impl Toolbox {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.0.values()
    }

    /// Works for tools that are no longer declared too, as a history may hold calls to them.
    pub fn wire_name<'t>(&'t self, tool: &'t ToolRef<'_>) -> Cow<'t, str> {
        let functions: &IndexMap<ToolRef<'t>, Function, RandomState> = &self.0;
        functions.get(tool).map_or_else(
            || flat_name(tool).into(),
            |function| (&*function.wire_name).into(),
        )
    }

    /// The one declared tool that a model can have meant by this name.
    pub fn resolve(&self, called: &str) -> Option<(&ToolRef<'static>, &Function)> {
        let only = |fits: &dyn Fn(&ToolRef<'_>, &Function) -> bool| {
            let mut found = self
                .0
                .iter()
                .filter(|(tool, function)| fits(tool, function));
            found.next().filter(|_| found.next().is_none())
        };
        only(&|_, function| function.wire_name == called).or_else(|| {
            let called = names::undecorated(called);
            let letters = names::letters(called);
            only(&|_, function| function.wire_name == called)
                .or_else(|| only(&|tool, _| tool.name == called))
                .or_else(|| {
                    only(&|tool, _| {
                        names::spellings(tool).any(|name| names::letters(&name) == letters)
                    })
                })
        })
    }

    /// Codex runs an MCP tool that it withheld, if it is given the namespace apart.
    pub fn undeclared(called: &str) -> ToolRef<'_> {
        names::split_mcp(called).unwrap_or(ToolRef {
            namespace: None,
            name: called.into(),
        })
    }

    /// The descriptions have been sent by the time a reply is read.
    pub fn forget_descriptions(&mut self) {
        for function in self.0.values_mut() {
            function.description = Text::default();
            function.in_prompt = None;
        }
    }
}
