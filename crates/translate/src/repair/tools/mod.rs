//! Lowers every kind of tool to a plain function.

pub(super) mod arguments;
mod schema;

use foldhash::fast::RandomState;
use foldhash::{HashSet, HashSetExt};
use indexmap::IndexMap;

use super::patch;
use crate::conversation::names::{self, flat_name, is_mcp};
use crate::conversation::{Declared, Function, Notices, Quirk, Quirks, Shape, ToolKind, Toolbox};
use crate::json::{Field, Text};

const FREEFORM_SCHEMA: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"The whole text for this tool."}},"required":["input"],"additionalProperties":false}"#;
const MOST_TOOLS: usize = 128;

pub(crate) fn lower(declared: &[Declared<'_>], quirks: Quirks, notices: &mut Notices) -> Toolbox {
    // A tool that is declared again keeps its place and takes the later definition.
    let mut distinct: IndexMap<_, _, RandomState> = declared
        .iter()
        .map(|declared| (&declared.tool, declared))
        .collect();
    if quirks.has(Quirk::AtMost128Tools) && distinct.len() > MOST_TOOLS {
        let mut by_need: Vec<_> = distinct.values().copied().collect();
        by_need.sort_by_key(|declared| (is_mcp(&declared.tool), !declared.found));
        let spare: Vec<_> = by_need[MOST_TOOLS..]
            .iter()
            .map(|declared| &declared.tool)
            .collect();
        let listed: Vec<_> = spare.iter().map(|tool| flat_name(tool)).collect();
        notices.add(format!(
            "the provider takes {MOST_TOOLS} tools, so these were left out: {}",
            listed.join(", ")
        ));
        let spare: HashSet<_> = spare.into_iter().collect();
        distinct.retain(|tool, _| !spare.contains(tool));
    }
    let mut taken = HashSet::with_capacity(distinct.len());
    let functions = distinct.into_iter().map(|(tool, declared)| {
        let mut wire_name = flat_name(tool);
        while !taken.insert(wire_name.clone()) {
            wire_name = names::distinguished(&wire_name);
        }
        (
            tool.to_static(),
            function(declared, wire_name, quirks, notices),
        )
    });
    Toolbox(functions.collect())
}

fn function(
    declared: &Declared<'_>,
    wire_name: String,
    quirks: Quirks,
    notices: &mut Notices,
) -> Function {
    let mut description = declared.description.clone();
    let mut lower = |parameters| {
        schema::lower(parameters, quirks).unwrap_or_else(|| {
            notices.add(format!(
                "the schema of {wire_name} could not be read, so the tool takes any arguments"
            ));
            schema::ANY_OBJECT.to_owned()
        })
    };
    let freeform = Field(Some(FREEFORM_SCHEMA));
    let (kind, parameters) = match &declared.shape {
        Shape::Function { parameters, .. } => (ToolKind::Function, lower(*parameters)),
        Shape::Search { parameters } => (ToolKind::Search, lower(*parameters)),
        // Codex's own description forbids JSON and leaves the format to a grammar that no chat
        // model sees.
        Shape::Custom { .. } if declared.tool.name == "apply_patch" => {
            description = Text::plain(patch::FORMAT);
            (ToolKind::Patch, lower(freeform))
        }
        Shape::Custom { grammar } => {
            let note = "\n\nWhatever is said above about raw text applies to the value of the `input` argument.";
            description.append(&Text::plain(note));
            if let Some(grammar) = grammar {
                description.append(&Text::plain(" That value must match this grammar:\n"));
                description.append(grammar);
            }
            (ToolKind::Custom, lower(freeform))
        }
    };
    let strict = matches!(declared.shape, Shape::Function { strict: true, .. })
        && !quirks.has(Quirk::PlainSchemas);
    Function {
        wire_name,
        kind,
        description: description.trimmed().well_formed(),
        parameters,
        strict,
    }
}
