//! Raises a model's function call back to the kind of tool that the client declared.

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::events::{CallHead, Item, Status};
use crate::delta::WireCall;
use crate::tools::{FREEFORM_ARGUMENT, Kind, Toolbox, is_mcp, repair_arguments};
use crate::{Notices, patch};

pub(super) fn raise(call: &WireCall, id: String, call_id: String, tools: &Toolbox, notices: &mut Notices) -> Item {
    let undeclared = Toolbox::undeclared(call.name.trim());
    let (tool, kind, schema) = match tools.resolve(&call.name) {
        Some((tool, function)) => (tool, function.kind, function.parameters.as_str()),
        None => (&undeclared, Kind::Function, "{}"),
    };
    let arguments = repair_arguments(&call.arguments, schema, !is_mcp(tool));
    if arguments != call.arguments {
        notices.add(format!("repaired the arguments of a call to {:.64}", tool.name));
    }
    let status = Status::Completed;
    let head = CallHead {
        id,
        status,
        call_id,
        namespace: tool.namespace.as_deref().map(str::to_owned),
        name: tool.name.to_string(),
    };
    match kind {
        Kind::Function => Item::FunctionCall { head, arguments: arguments.into_owned() },
        Kind::Custom => Item::CustomToolCall { head, input: freeform_input(&arguments) },
        Kind::Patch => Item::CustomToolCall { head, input: patch_input(&arguments, notices) },
        Kind::Search => {
            let arguments =
                RawValue::from_string(arguments.to_string()).or_else(|_| to_raw_value(&arguments)).unwrap_or_default();
            Item::ToolSearchCall { id: head.id, status, call_id: head.call_id, execution: "client", arguments }
        }
    }
}

fn freeform_input(arguments: &str) -> String {
    let parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
    let only_member =
        parsed.as_object().filter(|members| members.len() == 1).and_then(|members| members.values().next());
    parsed.get(FREEFORM_ARGUMENT).or(only_member).unwrap_or(&parsed).as_str().unwrap_or(arguments).to_owned()
}

fn patch_input(arguments: &str, notices: &mut Notices) -> String {
    let written = match serde_json::from_str(arguments) {
        Ok(Value::String(text)) => Some(text),
        Ok(parsed) => patch::find(&parsed),
        // Without closed JSON around it, only its own last line shows that a patch is whole.
        Err(_) => {
            (!arguments.trim_start().starts_with('{') && patch::is_whole(arguments)).then(|| arguments.to_owned())
        }
    };
    let Some(written) = written else { return arguments.to_owned() };
    let repaired = patch::repair(&written);
    if repaired != written {
        notices.add("repaired the syntax of a patch");
    }
    repaired.into_owned()
}
