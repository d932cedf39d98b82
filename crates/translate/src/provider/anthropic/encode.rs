//! A Messages request.

use serde_json::{Value, json};

use super::messages;
use crate::conversation::Holder;
use crate::conversation::{Effort, Quirk, ToolChoice, Turn};
use crate::json::Writer;
use crate::provider::codec::Prepared;

/// The beta that `block_binding` needs.
pub(crate) const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const VERTEX_VERSION: &str = "vertex-2023-10-16";
const SMALLEST_BUDGET: u64 = 1024;

enum Thinking {
    Unsaid,
    Disabled,
    Budget(u64),
    Adaptive,
}

pub(crate) fn encode(prepared: &Prepared<'_, '_>) -> Vec<u8> {
    let &Prepared {
        request,
        conversation,
        tools,
        target,
        ..
    } = prepared;
    let cap = prepared.output_cap().unwrap_or_default();
    let mut writer = Writer::for_request(request.size);
    writer.object(|body| {
        if prepared.has(Quirk::VertexBody) {
            body.key("anthropic_version").value(VERTEX_VERSION);
        } else {
            body.key("model").value(&target.model);
        }
        body.key("stream").value(&true);
        body.key("max_tokens").value(&cap);
        if !conversation.system.is_empty() {
            messages::write_system(body.key("system"), prepared);
        }
        messages::write(body.key("messages"), prepared);
        if !tools.is_empty() {
            write_tools(body, prepared);
        }
        prepared.write_stop_sequences(body, "stop_sequences", usize::MAX);
        prepared.passed().write(body, Holder::Body, "");
        let thinking = thinking(prepared, cap);
        write_thinking(body, &thinking, prepared);
        if matches!(thinking, Thinking::Unsaid | Thinking::Disabled) {
            prepared
                .sampling(["temperature", "top_p"])
                .for_each(|(key, value)| body.key(key).value(&value));
        }
    });
    writer.finish()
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
        Some(effort)
            if cap >= 2 * SMALLEST_BUDGET
                && !continues_an_unsigned_turn(&prepared.conversation.turns) =>
        {
            Thinking::Budget(
                effort
                    .budget()
                    .min((cap - cap / 4).min(cap - SMALLEST_BUDGET)),
            )
        }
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
            members["block_binding"] = json!({ "prefix_mismatch_behavior": "drop_block" });
        }
        body.key("thinking").value(&members);
    }
    if let Some(effort) = prepared.effort.filter(|effort| *effort != Effort::None)
        && is_adaptive(prepared)
        && !prepared.has(Quirk::NoEffort)
    {
        body.key("output_config")
            .value(&json!({ "effort": effort.max(Effort::Low) }));
    }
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
    body.key("tools")
        .array(prepared.tools.functions(), |list, tool| {
            list.object(|members| {
                members.key("name").word(&tool.wire_name);
                members.key("description").text(&tool.description);
                members.key("input_schema").raw(&tool.parameters);
                prepared.write_kept_of_tool(members, Holder::Tool, &tool.wire_name);
                // Or a large patch comes after minutes of silence.
                if prepared.has_optional(Quirk::ToolStream) {
                    members.key("eager_input_streaming").value(&true);
                }
            });
        });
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
