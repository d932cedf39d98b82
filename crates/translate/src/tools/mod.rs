//! Lowers every kind of tool to a plain function, and finds the way back from a call.

mod arguments;
mod names;
mod schema;

use std::borrow::Cow;

use foldhash::fast::RandomState;
use foldhash::{HashSet, HashSetExt};
use indexmap::IndexMap;

pub(crate) use self::arguments::repair as repair_arguments;
pub(crate) use self::names::{flat_name, is_mcp, is_name_letter};
use crate::conversation::ToolRef;
use crate::json::{Field, Text};
use crate::request::{Declared, Shape};
use crate::{Notices, Quirk, Quirks, patch};

/// The one argument that carries a custom tool's text.
pub(crate) const FREEFORM_ARGUMENT: &str = "input";
const FREEFORM_SCHEMA: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"The whole text for this tool."}},"required":["input"],"additionalProperties":false}"#;
const MOST_TOOLS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Function,
    Custom,
    Patch,
    Search,
}

pub(crate) struct Function {
    pub wire_name: String,
    pub kind: Kind,
    pub description: Text<'static>,
    /// A JSON Schema whose root is an object.
    pub parameters: String,
    pub strict: bool,
}

pub(crate) struct Toolbox(IndexMap<ToolRef<'static>, Function, RandomState>);

impl Toolbox {
    pub fn lower(declared: &[Declared<'_>], quirks: Quirks, notices: &mut Notices) -> Self {
        // A tool that is declared again keeps its place and takes the later definition.
        let mut distinct: IndexMap<_, _, RandomState> =
            declared.iter().map(|declared| (&declared.tool, declared)).collect();
        if quirks.has(Quirk::AtMost128Tools) && distinct.len() > MOST_TOOLS {
            let mut by_need: Vec<_> = distinct.values().copied().collect();
            by_need.sort_by_key(|declared| (is_mcp(&declared.tool), !declared.found));
            let spare: Vec<_> = by_need[MOST_TOOLS..].iter().map(|declared| &declared.tool).collect();
            let listed: Vec<_> = spare.iter().map(|tool| flat_name(tool)).collect();
            notices
                .add(format!("the provider takes {MOST_TOOLS} tools, so these were left out: {}", listed.join(", ")));
            let spare: HashSet<_> = spare.into_iter().collect();
            distinct.retain(|tool, _| !spare.contains(tool));
        }
        let mut taken = HashSet::with_capacity(distinct.len());
        let functions = distinct.into_iter().map(|(tool, declared)| {
            let mut wire_name = flat_name(tool);
            while !taken.insert(wire_name.clone()) {
                wire_name = names::distinguished(&wire_name);
            }
            (tool.to_static(), function(declared, wire_name, quirks, notices))
        });
        Self(functions.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.0.values()
    }

    /// Works for tools that are no longer declared too, as a history may hold calls to them.
    pub fn wire_name<'t>(&'t self, tool: &'t ToolRef<'_>) -> Cow<'t, str> {
        let functions: &IndexMap<ToolRef<'t>, Function, RandomState> = &self.0;
        functions.get(tool).map_or_else(|| flat_name(tool).into(), |function| (&*function.wire_name).into())
    }

    /// The one declared tool that a model can have meant by this name.
    pub fn resolve(&self, called: &str) -> Option<(&ToolRef<'static>, &Function)> {
        let only = |fits: &dyn Fn(&ToolRef<'_>, &Function) -> bool| {
            let mut found = self.0.iter().filter(|(tool, function)| fits(tool, function));
            found.next().filter(|_| found.next().is_none())
        };
        only(&|_, function| function.wire_name == called).or_else(|| {
            let called = names::undecorated(called);
            let letters = names::letters(called);
            only(&|_, function| function.wire_name == called)
                .or_else(|| only(&|tool, _| tool.name == called))
                .or_else(|| only(&|tool, _| names::spellings(tool).any(|name| names::letters(&name) == letters)))
        })
    }

    /// Codex runs an MCP tool that it withheld, if it is given the namespace apart.
    pub fn undeclared(called: &str) -> ToolRef<'_> {
        names::split_mcp(called).unwrap_or(ToolRef { namespace: None, name: called.into() })
    }

    /// The descriptions have been sent by the time a reply is read.
    pub fn forget_descriptions(&mut self) {
        self.0.values_mut().for_each(|function| function.description = Text::default());
    }
}

fn function(declared: &Declared<'_>, wire_name: String, quirks: Quirks, notices: &mut Notices) -> Function {
    let mut description = declared.description.clone();
    let mut lower = |parameters| {
        schema::lower(parameters, quirks).unwrap_or_else(|| {
            notices.add(format!("the schema of {wire_name} could not be read, so the tool takes any arguments"));
            schema::ANY_OBJECT.to_owned()
        })
    };
    let freeform = Field(Some(FREEFORM_SCHEMA));
    let (kind, parameters) = match &declared.shape {
        Shape::Function { parameters, .. } => (Kind::Function, lower(*parameters)),
        Shape::Search { parameters } => (Kind::Search, lower(*parameters)),
        // Codex's own description forbids JSON and leaves the format to a grammar that no chat model sees.
        Shape::Custom { .. } if declared.tool.name == "apply_patch" => {
            description = Text::plain(patch::FORMAT);
            (Kind::Patch, lower(freeform))
        }
        Shape::Custom { grammar } => {
            let note = "\n\nWhatever is said above about raw text applies to the value of the `input` argument.";
            description.append(&Text::plain(note));
            if let Some(grammar) = grammar {
                description.append(&Text::plain(" That value must match this grammar:\n"));
                description.append(grammar);
            }
            (Kind::Custom, lower(freeform))
        }
    };
    let strict = matches!(declared.shape, Shape::Function { strict: true, .. }) && !quirks.has(Quirk::PlainSchemas);
    Function { wire_name, kind, description: description.trimmed().well_formed(), parameters, strict }
}
