//! A Messages request.

use serde_json::{Value, json};

use super::messages;
use crate::conversation::{Effort, Quirk, ToolChoice, Turn};
use crate::json::Writer;
use crate::provider::codec::Prepared;

/// The beta that `block_binding` needs.
pub(crate) const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
pub(crate) const VERTEX_VERSION: &str = "vertex-2023-10-16";
/// For `thinking.block_binding`.
pub(crate) const DROP_VOIDED: &str = r#"{"prefix_mismatch_behavior":"drop_block"}"#;
const SMALLEST_BUDGET: u64 = 1024;

enum Thinking {
    Unsaid,
    Disabled,
    Budget(u64),
    Adaptive,
}

pub(crate) fn write_content(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    if !prepared.conversation.system.is_empty() {
        messages::write_system(body.key("system"), prepared);
    }
    messages::write(body.key("messages"), prepared);
    if prepared.has_tools() {
        write_tools(body, prepared);
    }
}

pub(crate) fn write_settings(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let cap = prepared.output_cap().unwrap_or_default();
    if prepared.has(Quirk::VertexBody) {
        body.key("anthropic_version").value(VERTEX_VERSION);
    } else {
        body.key("model").value(&prepared.target.model);
    }
    body.key("stream").value(&true);
    body.key("max_tokens").value(&cap);
    if prepared.has_tools() {
        write_choice(body, prepared);
    }
    prepared.write_stop_sequences(body, "stop_sequences", usize::MAX);
    let thinking = thinking(prepared, cap);
    write_thinking(body, &thinking, prepared);
    write_output_config(body, prepared);
    if matches!(thinking, Thinking::Unsaid | Thinking::Disabled) {
        for (key, value) in prepared.sampling(["temperature", "top_p"]) {
            body.key(key).value(&value);
        }
    }
}

fn is_adaptive(prepared: &Prepared<'_, '_>) -> bool {
    prepared.has(Quirk::AdaptiveThinking) && !prepared.has(Quirk::BudgetThinking)
}

fn thinking(prepared: &Prepared<'_, '_>, cap: u64) -> Thinking {
    let forces_a_call = matches!(
        prepared.request.tool_choice,
        ToolChoice::Required | ToolChoice::Named(_)
    );
    let effort = prepared
        .effort
        .filter(|_| !prepared.has(Quirk::NoThinkingSwitch) && !prepared.has(Quirk::NoEffort));
    match effort {
        Some(Effort::None) => Thinking::Disabled,
        _ if prepared.has(Quirk::ThinkingOff) || forces_a_call => Thinking::Unsaid,
        // It skips thinking on easy steps, so a loop that opens with none is valid.
        Some(_) if is_adaptive(prepared) => Thinking::Adaptive,
        None if is_adaptive(prepared) && prepared.has(Quirk::DropVoidedThinking) => {
            Thinking::Adaptive
        }
        _ if continues_an_unsigned_turn(&prepared.conversation.turns) => Thinking::Unsaid,
        Some(effort) => match prepared.request.thinking_budget {
            Some(budget) if (SMALLEST_BUDGET..cap).contains(&budget) => Thinking::Budget(budget),
            _ if cap < 2 * SMALLEST_BUDGET => Thinking::Unsaid,
            _ => {
                let room = (cap - cap / 4).min(cap - SMALLEST_BUDGET);
                Thinking::Budget(effort.budget().min(room))
            }
        },
        _ => Thinking::Unsaid,
    }
}

fn write_thinking(body: &mut Writer, thinking: &Thinking, prepared: &Prepared<'_, '_>) {
    let mut members = match thinking {
        Thinking::Unsaid => Value::Null,
        Thinking::Disabled => return body.key("thinking").value(&json!({ "type": "disabled" })),
        Thinking::Budget(budget) => json!({ "type": "enabled", "budget_tokens": budget }),
        Thinking::Adaptive if prepared.has(Quirk::NoOptionalFields) => {
            json!({ "type": "adaptive" })
        }
        // Newer models show nothing of their thinking unless asked.
        Thinking::Adaptive => json!({ "type": "adaptive", "display": "summarized" }),
    };
    if members.is_object() {
        if prepared.has(Quirk::DropVoidedThinking) {
            members["block_binding"] = serde_json::from_str(DROP_VOIDED).unwrap_or_default();
        }
        body.key("thinking").value(&members);
    }
}

fn write_output_config(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let takes_an_effort = is_adaptive(prepared) && !prepared.has(Quirk::NoEffort);
    let effort = prepared
        .effort
        .filter(|effort| takes_an_effort && *effort != Effort::None);
    let schema = prepared.format().and_then(|format| format.schema.as_ref());
    if effort.is_none() && schema.is_none() {
        return;
    }
    body.key("output_config").object(|config| {
        if let Some(effort) = effort {
            config.key("effort").value(&effort.max(Effort::Low));
        }
        if let Some(schema) = schema {
            config.key("format").object(|format| {
                format.key("type").word("json_schema");
                format.key("schema").raw(schema.get());
            });
        }
    });
}

/// With a thinking budget, a tool loop must open with a signed block, which another model's cannot have.
fn continues_an_unsigned_turn(turns: &[Turn<'_>]) -> bool {
    let steps = turns.iter().rev().filter_map(|turn| {
        if let Turn::Assistant(step) = turn {
            Some(step)
        } else {
            None
        }
    });
    steps
        .take_while(|step| !step.exchanges.is_empty())
        .last()
        .is_some_and(|first| first.details.is_empty())
}

fn write_tools(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    body.key("tools").array([prepared], |list, prepared| {
        for tool in prepared.tools.functions() {
            list.object(|members| {
                members.key("name").word(&tool.wire_name);
                members.key("description").text(&tool.description);
                members.key("input_schema").raw(&tool.parameters);
                if tool.strict {
                    members.key("strict").value(&true);
                }
                // Or a large patch comes after minutes of silence.
                if prepared.has_optional(Quirk::ToolStream) {
                    members.key("eager_input_streaming").value(&true);
                }
            });
        }
        for tool in prepared.hosted_tools {
            list.raw(tool);
        }
    });
}

fn write_choice(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let one_at_a_time =
        prepared.request.parallel_tool_calls == Some(false) && !prepared.has(Quirk::NoParallelFlag);
    let mut choice = match &prepared.request.tool_choice {
        _ if prepared.has(Quirk::NoToolChoice) => return,
        ToolChoice::Auto if !one_at_a_time => return,
        ToolChoice::None => return body.key("tool_choice").value(&json!({ "type": "none" })),
        ToolChoice::Auto => json!({ "type": "auto" }),
        ToolChoice::Required => json!({ "type": "any" }),
        ToolChoice::Named(tool) => {
            json!({ "type": "tool", "name": prepared.tools.wire_name(tool) })
        }
    };
    if one_at_a_time {
        choice["disable_parallel_tool_use"] = json!(true);
    }
    body.key("tool_choice").value(&choice);
}
