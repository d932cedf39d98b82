//! Toolsets: a few plain actions in place of Codex's prompt and tools, for models that cannot use those.
//!
//! ```text
//! Codex's request ──recast──▶ a request with a short prompt and the actions, translated as any other
//! the model's action ──ActionReader──▶ a call of Codex's own, with the action marked on it
//! that call's result ──recast──▶ the action's next call, with no model asked, or else its outcome
//! ```
//!
//! Codex does all the reading, patching and running, so its sandbox, approvals and diffs work as ever.

mod action;
mod checking;
mod codex;
mod constrained;
mod context;
mod doubts;
mod editing;
mod examples;
mod lean;
mod looking;
mod matching;
mod opening;
mod outcome;
mod patching;
mod python;
mod renaming;
mod reply;
mod running;
mod thread;
mod turn;
mod work;

use serde_json::{Value, json};

use self::codex::{COMMAND_TOOL, PATCH_TOOL};
use self::constrained::Choice;
use self::outcome::Effect;
pub(crate) use self::reply::ActionReader;
use self::thread::{Retold, Teller};
use crate::conversation::delta::WireCall;
use crate::conversation::{Effort, Quirk, Request, Target, ToolKind, Toolbox, Toolset};

/// A reply that is held to a schema can run on inside a string until the window is full.
const CONSTRAINED_CAP: u64 = 4096;
/// Edits must copy text exactly.
const CONSTRAINED_TEMPERATURE: f64 = 0.1;
/// After an edit that failed, a cold model would only write it again.
const TEMPERATURE_OF_A_SECOND_TRY: f64 = 0.8;

const LONGEST_ACTION_TOLD: usize = 1000;

/// A request of Codex's in the terms of a toolset.
pub(crate) struct Recast {
    /// A Responses request.
    pub body: Vec<u8>,
    /// How the reply is to be read.
    pub toolset: Toolset,
    /// The next call of an action that is under way.
    pub next_call: Option<WireCall>,
    /// Words that an answer must end with.
    pub caveat: Option<String>,
}

/// `tools` are all that the model would be offered with no toolset. `None` if Codex has tools, and
/// not the one that does the actions.
pub(crate) fn recast(request: &Request<'_>, tools: &Toolbox, target: &Target) -> Option<Recast> {
    let offers = |name| tools.functions().any(|tool| tool.wire_name == name);
    let can_act = offers(COMMAND_TOOL);
    // Such as the request for a title. It has its own instructions, and needs no actions.
    let is_an_aside = !can_act && request.format.is_some();
    if !can_act && !is_an_aside && !tools.is_empty() {
        return None;
    }
    let mut body: Value = serde_json::from_slice(&request.body.to_bytes()).ok()?;
    let teller = Teller {
        toolset: target.toolset,
        stock_prompt: target.stock_prompt,
        has_patch_tool: offers(PATCH_TOOL),
    };
    let mut items = match body.get_mut("input")?.take() {
        Value::Array(items) => items,
        text => vec![thread::message("user", text.as_str()?)],
    };
    if let Some(instructions) = body["instructions"].as_str() {
        items.insert(0, thread::message("developer", instructions));
    }
    let mut retold = teller.retell(items);
    let next_call = retold.pending.take().filter(|_| can_act);

    let toolset = if is_an_aside {
        body["instructions"] = Value::Null;
        body["tools"] = json!([]);
        Toolset::Native
    } else {
        target.toolset
    };
    match toolset {
        Toolset::Native => {}
        Toolset::Lean => make_lean(&mut body, &retold, can_act),
        Toolset::Constrained => constrain(&mut body, &mut retold, tools, can_act),
    }
    if toolset == Toolset::Constrained && target.max_output_tokens.is_none() {
        body["max_output_tokens"] = json!(request.max_output_tokens.unwrap_or(CONSTRAINED_CAP));
    }
    // On a CPU, thinking would take minutes for each step.
    if target.quirks.has(Quirk::TemplateThinkingSwitch) && request.effort.is_none() {
        body["reasoning"] = json!({ "effort": Effort::None });
    }
    body["input"] = json!(retold.items);
    // Codex's ids would count towards the size of the request.
    body.as_object_mut()?.shift_remove("client_metadata");
    Some(Recast {
        body: body.to_string().into_bytes(),
        toolset,
        caveat: caveat(&retold, can_act),
        next_call: next_call.map(|call| WireCall {
            id: call.id,
            name: call.tool.to_owned(),
            arguments: call.arguments.to_string(),
            signature: None,
        }),
    })
}

/// Codex may ask for a summary between two calls of one action, and then forgets the action.
fn caveat(retold: &Retold, can_act: bool) -> Option<String> {
    if can_act {
        return retold.turn.caveat().map(str::to_owned);
    }
    let action = retold.unfinished.as_ref()?;
    Some(format!(
        "\n\nThis last action was NOT done, and is still to do: {action:.LONGEST_ACTION_TOLD$}"
    ))
}

fn make_lean(body: &mut Value, retold: &Retold, can_act: bool) {
    body["instructions"] = json!(lean::PROMPT);
    if !can_act {
        return;
    }
    let declared = body["tools"].as_array().cloned().unwrap_or_default();
    let others = declared
        .into_iter()
        .filter(|tool| !context::declares_codexs_own(tool));
    body["tools"] = lean::tools(retold.may_ask).chain(others).collect();
    if retold.turn.is_looping() {
        body["tool_choice"] = json!("none");
    }
}

/// A request for a summary gets the same prompt, so that the server need not read the thread again.
fn constrain(body: &mut Value, retold: &mut Retold, tools: &Toolbox, can_act: bool) {
    let others: Vec<_> = tools
        .0
        .iter()
        .filter(|(tool, _)| !context::is_codexs_own(tool.namespace.as_deref(), &tool.name))
        .map(|(_, function)| function)
        .collect();
    let choice = if can_act {
        Choice::next_in(&retold.turn, &others, retold.may_ask)
    } else {
        Choice::answer_only()
    };
    let answer = match body["text"]["format"]["type"].as_str() {
        Some("json_schema") => Some(body["text"]["format"]["schema"].clone()),
        Some("json_object") => Some(json!({ "type": "object" })),
        _ => None,
    };
    let mut prompt = constrained::prompt(&others);
    if let Some(schema) = &answer {
        prompt += &format!(
            "\nThe text of your answer must be a JSON value that fits this schema: {schema}"
        );
    }
    body["instructions"] = json!(prompt);
    body["text"] = json!({
        "format": { "type": "json_schema", "name": "action", "schema": choice.schema(answer) },
    });
    body["tools"] = json!([]);
    if body["temperature"].is_null() {
        body["temperature"] = json!(match retold.turn.steps.last() {
            Some((_, Effect::TurnedBack | Effect::StillFails)) => TEMPERATURE_OF_A_SECOND_TRY,
            _ => CONSTRAINED_TEMPERATURE,
        });
    }
    let instructions = retold
        .items
        .iter()
        .take_while(|item| item["role"] == "developer");
    let start = instructions.count();
    retold.items.splice(start..start, examples::examples());
}

/// The tools that a reply may call: the model's, and Codex's that do its actions.
pub(crate) fn joined(mut models: Toolbox, codexs: Toolbox) -> Toolbox {
    for (tool, mut function) in codexs.0 {
        // Our patches are right as they are, and a repair could take a file's line for a slip.
        if function.kind == ToolKind::Patch {
            function.kind = ToolKind::Custom;
        }
        models.0.entry(tool).or_insert(function);
    }
    models
}
