//! Raises a model's function call back to the kind of tool that the client declared.

use std::collections::HashSet;

use serde_json::Value;

use super::patch;
use super::tools::arguments::repair as repair_arguments;
use crate::conversation::delta::WireCall;
use crate::conversation::ids::stable_hash;
use crate::conversation::names::is_mcp;
use crate::conversation::{FREEFORM_ARGUMENT, Notices, Plan, ToolCall, ToolKind, Toolbox};

pub(super) fn raise<'a>(
    call: &'a WireCall,
    tools: &Toolbox,
    notices: &mut Notices,
) -> ToolCall<'a> {
    let (tool, kind, schema) = match tools.resolve(&call.name) {
        Some((tool, function)) => (tool.clone(), function.kind, function.parameters.as_str()),
        None => (
            Toolbox::undeclared(call.name.trim()),
            ToolKind::Function,
            "{}",
        ),
    };
    let arguments = repair_arguments(&call.arguments, schema, !is_mcp(&tool));
    if arguments != call.arguments {
        notices.add(format!(
            "repaired the arguments of a call to {:.64}",
            tool.name
        ));
    }
    let input = match kind {
        ToolKind::Function | ToolKind::Search | ToolKind::WebSearch => arguments.into_owned(),
        ToolKind::Custom => freeform_input(&arguments),
        ToolKind::Patch => patch_input(&arguments, notices),
    };
    ToolCall {
        id: &call.id,
        tool,
        kind,
        input,
    }
}

/// The calls of a carried reply, each with a declared name, sound arguments and an id of its own.
pub(crate) fn mended(mut calls: Vec<WireCall>, plan: &Plan) -> Vec<WireCall> {
    let mut taken = HashSet::new();
    for call in &mut calls {
        let known = plan.tools.resolve(&call.name);
        let schema = known.map_or("{}", |(_, function)| &function.parameters);
        call.arguments = repair_arguments(&call.arguments, schema, false).into_owned();
        if let Some((_, function)) = known {
            call.name.clone_from(&function.wire_name);
        }
        while call.id.trim().is_empty()
            || plan.used_call_ids.contains(&call.id)
            || !taken.insert(call.id.clone())
        {
            let source = format!("{} {} {}", plan.estimated_input, call.id, call.arguments);
            call.id = format!("call_{}", stable_hash(&source, 24));
        }
    }
    calls
}

fn freeform_input(arguments: &str) -> String {
    let parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
    let only_member = parsed
        .as_object()
        .filter(|members| members.len() == 1)
        .and_then(|members| members.values().next());
    parsed
        .get(FREEFORM_ARGUMENT)
        .or(only_member)
        .unwrap_or(&parsed)
        .as_str()
        .unwrap_or(arguments)
        .to_owned()
}

fn patch_input(arguments: &str, notices: &mut Notices) -> String {
    let written = match serde_json::from_str(arguments) {
        Ok(Value::String(text)) => Some(text),
        Ok(parsed) => patch::find(&parsed),
        // Without closed JSON around it, only its own last line shows that a patch is whole.
        Err(_) => (!arguments.trim_start().starts_with('{') && patch::is_whole(arguments))
            .then(|| arguments.to_owned()),
    };
    let Some(written) = written else {
        return arguments.to_owned();
    };
    let repaired = patch::repair(&written);
    if repaired != written {
        notices.add("repaired the syntax of a patch");
    }
    repaired.into_owned()
}
