//! Lowers every kind of tool to a plain function.

pub(crate) mod arguments;
mod offered;
mod plain;
mod schema;

use serde_json::{Map, Value, json};

use foldhash::fast::RandomState;
use foldhash::{HashSet, HashSetExt};
use indexmap::IndexMap;

use self::schema::Form;
use super::patch;
use crate::conversation::names::{self, flat_name, is_mcp};
use crate::conversation::{
    Change, Declared, Function, Loss, LossKind, Member, Notices, Quirk, Request, Shape, Target,
    ToolKind, ToolSource, Toolbox, Wire, gemini_schema,
};
use crate::json::{Cursor, Field, Text};

const FREEFORM_SCHEMA: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"The whole text for this tool."}},"required":["input"],"additionalProperties":false}"#;
const DESCRIBED_IN_PROMPT: &str = "The instructions describe this tool and its arguments.";

pub(crate) fn lower(request: &Request<'_>, target: &Target, notices: &mut Notices) -> Toolbox {
    let wire = request.wire;
    // A tool that is declared again keeps its place and takes the later definition.
    let distinct: IndexMap<_, _, RandomState> = offered::offered(request, target)
        .into_iter()
        .map(|declared| (&declared.tool, declared))
        .collect();
    let mut taken = HashSet::with_capacity(distinct.len());
    let named = distinct.into_values().map(|declared| {
        let mut wire_name = flat_name(&declared.tool);
        while !taken.insert(wire_name.clone()) {
            wire_name = names::distinguished(&wire_name);
        }
        (wire_name, declared)
    });
    let mut named: Vec<_> = named.collect();
    leave_out_refused(&mut named, target, notices);
    let functions = named.into_iter().map(|(wire_name, declared)| {
        (
            declared.tool.to_static(),
            function(declared, wire_name, wire, target, notices),
        )
    });
    Toolbox(functions.collect())
}

/// Whether a function has a schema that many providers refuse, such as none at all.
pub(crate) fn has_an_unfit_schema(request: &Request<'_>) -> bool {
    request.tools.iter().any(|declared| match declared.shape {
        Shape::Function { parameters, .. } => parameters
            .0
            .and_then(|json| Cursor::whole(json, schema::is_fit))
            .is_none(),
        _ => false,
    })
}

/// The client's functions under their own names, for reading a reply that is carried.
pub(crate) fn as_declared(request: &Request<'_>) -> Toolbox {
    let functions = request.tools.iter().map(|declared| {
        let parameters = match declared.shape {
            Shape::Function { parameters, .. } => parameters.0,
            _ => None,
        };
        let function = Function {
            wire_name: declared.tool.name.to_string(),
            kind: ToolKind::Function,
            description: Text::default(),
            parameters: parameters.unwrap_or(schema::ANY_OBJECT).to_owned(),
            strict: false,
            is_plain: false,
            in_prompt: None,
        };
        (declared.tool.to_static(), function)
    });
    Toolbox(functions.collect())
}

fn leave_out_refused(
    named: &mut Vec<(String, &Declared<'_>)>,
    target: &Target,
    notices: &mut Notices,
) {
    let mut most = if target.quirks.has(Quirk::AtMost128Tools) {
        128
    } else {
        usize::MAX
    };
    for change in &target.changes {
        match change {
            Change::MostTools(limit) => most = most.min(*limit as usize),
            Change::NoTool(name) => {
                let refused = named.iter().position(|(own, _)| own == name);
                if let Some(place) = refused {
                    named.remove(place);
                    notices.give_up(
                        "tools",
                        &format!("the provider refuses the tool {name}"),
                        format!("the provider refuses the tool {name}, so it was left out"),
                    );
                }
            }
            _ => {}
        }
    }
    if named.len() <= most {
        return;
    }
    let mut by_need = named.clone();
    by_need.sort_by_key(|(_, declared)| {
        (is_mcp(&declared.tool), declared.source != ToolSource::Found)
    });
    let spare: Vec<_> = by_need[most..]
        .iter()
        .map(|(name, _)| name.as_str())
        .collect();
    let reason = format!("the provider takes {most} tools");
    let words = format!("{reason}, so these were left out: {}", spare.join(", "));
    notices.give_up("tools", &reason, words);
    let spare: HashSet<_> = spare.into_iter().collect();
    named.retain(|(name, _)| !spare.contains(name.as_str()));
}

fn form_of(wire_name: &str, target: &Target) -> Form {
    let is_bare = |change: &Change| matches!(change, Change::BareTool(name) if name == wire_name);
    let is_plain = |change: &Change| matches!(change, Change::PlainTool(name) if name == wire_name);
    if target.quirks.has(Quirk::BareSchemas) || target.changes.iter().any(is_bare) {
        Form::Bare
    } else if target.quirks.has(Quirk::PlainSchemas) || target.changes.iter().any(is_plain) {
        Form::Plain
    } else if target.quirks.has(Quirk::InlineRefs) {
        Form::Inlined
    } else {
        Form::Whole
    }
}

/// Whether a tool's schema was only completed with what is understood anyway.
fn means_the_same(written: &str, sent: &str) -> bool {
    let completed = |json: &str| {
        let mut schema: Map<String, Value> = serde_json::from_str(json).ok()?;
        schema.entry("type").or_insert(json!("object"));
        schema.entry("properties").or_insert(json!({}));
        Some(schema)
    };
    written == sent || completed(written) == completed(sent)
}

fn function(
    declared: &Declared<'_>,
    wire_name: String,
    wire: Wire,
    target: &Target,
    notices: &mut Notices,
) -> Function {
    let form = form_of(&wire_name, target);
    let mut description = declared.description.clone();
    let freeform = Field(Some(FREEFORM_SCHEMA));
    let rewritten;
    let (kind, written) = match &declared.shape {
        Shape::Function { parameters, .. } => (ToolKind::Function, *parameters),
        Shape::InGeminisTerms { parameters } => {
            rewritten = gemini_schema::rewritten(*parameters).map(|schema| schema.to_string());
            (ToolKind::Function, Field(rewritten.as_deref()))
        }
        Shape::Search { parameters } => (ToolKind::Search, *parameters),
        Shape::WebSearch => (ToolKind::WebSearch, Field(Some(offered::QUERY_SCHEMA))),
        // Codex's own description forbids JSON and leaves the format to a grammar that no chat
        // model sees.
        Shape::Custom { .. } if declared.tool.name == "apply_patch" => {
            description = Text::plain(patch::FORMAT);
            (ToolKind::Patch, freeform)
        }
        Shape::Custom { grammar } => {
            let note = "\n\nWhatever is said above about raw text applies to the value of the `input` argument.";
            description.append(&Text::plain(note));
            if let Some(grammar) = grammar {
                description.append(&Text::plain(" That value must match this grammar:\n"));
                description.append(grammar);
            }
            (ToolKind::Custom, freeform)
        }
    };
    let parameters = schema::lower(written, form, &target.changes).unwrap_or_else(|| {
        notices.add(format!(
            "the schema of {wire_name} could not be read, so the tool takes any arguments"
        ));
        schema::ANY_OBJECT.to_owned()
    });
    if kind == ToolKind::Function
        && written
            .0
            .is_some_and(|written| !means_the_same(written, &parameters))
    {
        notices.declare(match (wire, &declared.shape) {
            (Wire::Gemini, Shape::Function { .. }) => {
                "tools.functionDeclarations.parametersJsonSchema"
            }
            _ => Member::ToolSchema.path(wire),
        });
    }
    let wants_strict = declared.is_strict();
    let strict = wants_strict && form < Form::Plain && !target.quirks.has(Quirk::NoOptionalFields);
    if wants_strict && !strict {
        let reason = "the provider does not hold calls to a tool's schema";
        let loss = Loss {
            words: reason.to_owned(),
            kind: LossKind::Lesser,
        };
        notices.note_unmet(Member::ToolStrict.path(wire), reason, Some(loss));
    }
    let (mut description, mut in_prompt) = (description.trimmed().well_formed(), None);
    if form == Form::Bare {
        let whole = schema::lower(written, Form::Whole, &[]).unwrap_or_default();
        let about = std::mem::replace(&mut description, Text::plain(DESCRIBED_IN_PROMPT));
        in_prompt = Some(Text::plain(&format!(
            "The tool {wire_name}: {}\nIts arguments must fit this schema: {whole}",
            about.decode()
        )));
    }
    Function {
        wire_name,
        kind,
        description,
        parameters,
        strict,
        is_plain: form >= Form::Plain,
        in_prompt,
    }
}
