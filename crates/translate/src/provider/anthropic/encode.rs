//! A Messages request.

use serde_json::json;

use super::messages;
use crate::conversation::{Effort, Quirk, ToolChoice, Turn};
use crate::json::Writer;
use crate::provider::codec::Prepared;

/// The cap is required and covers thinking, so a small one gives empty answers.
const DEFAULT_CAP: u64 = 32_000;
const SMALL_CAP: u64 = 8192;
const SMALLEST_BUDGET: u64 = 1024;

enum Thinking {
    Unsaid,
    Disabled,
    Budget(u64),
    Adaptive(Effort),
}

pub(crate) fn encode(prepared: &Prepared<'_, '_>) -> Vec<u8> {
    let &Prepared {
        request,
        conversation,
        tools,
        target,
        ..
    } = prepared;
    let room = target
        .context_window
        .map_or(DEFAULT_CAP, |window| DEFAULT_CAP.min(window / 4).max(1));
    let cap = prepared
        .output_cap()
        .unwrap_or(room)
        .min(if prepared.has(Quirk::SmallOutputCap) {
            SMALL_CAP
        } else {
            u64::MAX
        });
    let mut writer = Writer::for_request(request.size);
    writer.object(|body| {
        body.key("model").value(&target.model);
        body.key("stream").value(&true);
        body.key("max_tokens").value(&cap);
        if !conversation.system.is_empty() {
            body.key("system")
                .array([&conversation.system], |list, texts| {
                    messages::write_block(list, "text", target.quirks.marks_cache(), |block| {
                        block.key("text").paragraphs(texts)
                    });
                });
        }
        messages::write(body.key("messages"), prepared);
        if !tools.is_empty() {
            write_tools(body, prepared);
        }
        let thinking = thinking(prepared, cap);
        match thinking {
            Thinking::Unsaid => {}
            Thinking::Disabled => body.key("thinking").value(&json!({ "type": "disabled" })),
            Thinking::Budget(budget) => body
                .key("thinking")
                .value(&json!({ "type": "enabled", "budget_tokens": budget })),
            Thinking::Adaptive(effort) => {
                body.key("thinking").value(&json!({ "type": "adaptive" }));
                body.key("output_config")
                    .value(&json!({ "effort": effort.max(Effort::Low) }));
            }
        }
        if matches!(thinking, Thinking::Unsaid | Thinking::Disabled) {
            prepared
                .sampling(["temperature", "top_p"])
                .for_each(|(key, value)| body.key(key).value(&value));
        }
    });
    writer.finish()
}

fn thinking(prepared: &Prepared<'_, '_>, cap: u64) -> Thinking {
    let forces_a_call = matches!(
        prepared.request.tool_choice,
        ToolChoice::Required | ToolChoice::Named(_)
    );
    let may_think = !prepared.has(Quirk::ThinkingOff)
        && !forces_a_call
        && !continues_an_unsigned_turn(&prepared.conversation.turns);
    match prepared
        .effort
        .filter(|_| !prepared.has(Quirk::NoThinkingSwitch) && !prepared.has(Quirk::NoEffort))
    {
        Some(Effort::None) => Thinking::Disabled,
        Some(effort)
            if may_think
                && prepared.has(Quirk::AdaptiveThinking)
                && !prepared.has(Quirk::BudgetThinking) =>
        {
            Thinking::Adaptive(effort)
        }
        Some(effort) if may_think && cap >= 2 * SMALLEST_BUDGET => Thinking::Budget(
            effort
                .budget()
                .min((cap - cap / 4).min(cap - SMALLEST_BUDGET)),
        ),
        _ => Thinking::Unsaid,
    }
}

/// With thinking on, a tool loop must open with a signed block, which another model's cannot have.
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
