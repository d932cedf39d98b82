//! A `generateContent` request. The model is named in the URL.

use serde_json::json;

use crate::conversation::{
    AnsweredCall, Effort, Function, Part, Quirk, Source, Step, ToolChoice, Turn,
};
use crate::json::{Field, Writer};
use crate::provider::codec::Prepared;

/// The documented stand-in for a call that Gemini did not make.
pub(crate) const UNSIGNED: &str = r#""skip_thought_signature_validator""#;

pub(crate) fn write_content(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let conversation = prepared.conversation;
    if !conversation.system.is_empty() {
        body.key("systemInstruction").object(|system| {
            system
                .key("parts")
                .array([&conversation.system], |list, texts| {
                    list.object(|part| part.key("text").paragraphs(texts))
                });
        });
    }
    body.key("contents")
        .array(&conversation.turns, |list, turn| match turn {
            Turn::User(parts) => write_turn(list, "user", parts, |list, part| {
                write_part(list, part, prepared)
            }),
            Turn::Assistant(step) => write_step(list, step, prepared),
        });
    if prepared.has_tools() {
        write_tools(body, prepared);
    }
}

pub(crate) fn write_settings(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    if !prepared.tools.is_empty() {
        write_choice(body, prepared);
    }
    body.key("generationConfig")
        .object(|config| write_config(config, prepared));
}

fn write_turn<T>(
    list: &mut Writer,
    role: &str,
    parts: impl IntoIterator<Item = T>,
    write: impl FnMut(&mut Writer, T),
) {
    list.object(|content| {
        content.key("role").value(role);
        content.key("parts").array(parts, write);
    });
}

fn write_part(list: &mut Writer, part: &Part<'_>, prepared: &Prepared<'_, '_>) {
    let attachment = match part {
        Part::Text(text) => return list.object(|members| members.key("text").text(text)),
        Part::Attachment(attachment) => attachment,
    };
    if let Some(written) = prepared.as_written(attachment) {
        return list.raw(written);
    }
    let (holder, content) = match attachment.source {
        Source::Inline(_) => ("inlineData", "data"),
        _ => ("fileData", "fileUri"),
    };
    list.object(|members| {
        members.key(holder).object(|media| {
            media.key("mimeType").word(attachment.media_type());
            media.key(content).joined(&[attachment.content()]);
        })
    });
}

/// All calls go in one turn, and all their responses in the next.
fn write_step(list: &mut Writer, step: &Step<'_>, prepared: &Prepared<'_, '_>) {
    let identify = |members: &mut Writer, exchange: &AnsweredCall<'_>| {
        if !prepared.has(Quirk::NoCallIds) {
            members.key("id").word(&exchange.call.id);
        }
        members
            .key("name")
            .word(&prepared.tools.wire_name(&exchange.call.tool));
    };
    let of_message = step.signature.as_ref().map(|signature| signature.get());
    write_turn(list, "model", [step], |list, step| {
        if !step.texts.is_empty() {
            list.object(|part| {
                part.key("text").paragraphs(&step.texts);
                of_message
                    .into_iter()
                    .for_each(|signature| part.key("thoughtSignature").raw(signature));
            });
        }
        for (index, exchange) in step.exchanges.iter().enumerate() {
            let required = prepared.has(Quirk::SignatureRequired).then_some(UNSIGNED);
            let stand_in = of_message
                .filter(|_| step.texts.is_empty())
                .or(required)
                .filter(|_| index == 0);
            list.object(|part| {
                part.key("functionCall").object(|call| {
                    identify(call, exchange);
                    call.key("args").raw(&exchange.call.arguments.decode());
                });
                let signature = exchange
                    .signature
                    .as_ref()
                    .map(|signature| signature.get())
                    .or(stand_in);
                signature
                    .into_iter()
                    .for_each(|signature| part.key("thoughtSignature").raw(signature));
            });
        }
    });
    if !step.exchanges.is_empty() {
        write_turn(list, "user", &step.exchanges, |list, exchange| {
            list.object(|part| {
                part.key("functionResponse").object(|response| {
                    identify(response, exchange);
                    response.key("response").object(|result| {
                        result
                            .key("output")
                            .paragraphs(exchange.result_parts().iter().filter_map(Part::text));
                    });
                });
            });
        });
    }
}

fn write_tools(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    body.key("tools").array([prepared.tools], |list, tools| {
        if !tools.is_empty() {
            list.object(|group| {
                group
                    .key("functionDeclarations")
                    .array(tools.functions(), write_function);
            });
        }
        for tool in prepared.hosted_tools {
            list.raw(tool);
        }
    });
}

fn write_function(list: &mut Writer, tool: &Function) {
    list.object(|function| {
        function.key("name").word(&tool.wire_name);
        function.key("description").text(&tool.description);
        if !tool.is_plain {
            return function.key("parametersJsonSchema").raw(&tool.parameters);
        }
        // Here an object with no properties is refused.
        let [properties] = Field(Some(&tool.parameters)).fields(["properties"]);
        if properties.0.is_some_and(|all| all != "{}") {
            function.key("parameters").raw(&tool.parameters);
        }
    });
}

fn write_choice(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let calling = match &prepared.request.tool_choice {
        _ if prepared.has(Quirk::NoToolChoice) => return,
        ToolChoice::Auto if prepared.tools.functions().any(|tool| tool.strict) => {
            json!({ "mode": "VALIDATED" })
        }
        ToolChoice::Auto => return,
        ToolChoice::None => json!({ "mode": "NONE" }),
        ToolChoice::Required => json!({ "mode": "ANY" }),
        ToolChoice::Named(tool) => {
            json!({ "mode": "ANY", "allowedFunctionNames": [prepared.tools.wire_name(tool)] })
        }
    };
    body.key("toolConfig")
        .value(&json!({ "functionCallingConfig": calling }));
}

fn write_config(config: &mut Writer, prepared: &Prepared<'_, '_>) {
    prepared
        .output_cap()
        .into_iter()
        .for_each(|cap| config.key("maxOutputTokens").value(&cap));
    prepared
        .sampling(["temperature", "topP", "presencePenalty", "frequencyPenalty"])
        .for_each(|(key, value)| config.key(key).value(&value));
    prepared.write_stop_sequences(config, "stopSequences", 5);
    if let Some(format) = prepared.format() {
        config.key("responseMimeType").value("application/json");
        format
            .schema
            .iter()
            .for_each(|schema| config.key("responseJsonSchema").raw(schema.get()));
    }
    if let Some(effort) = prepared
        .effort
        .filter(|_| !prepared.has(Quirk::NoEffort) && !prepared.has(Quirk::NoThinkingSwitch))
    {
        // No level turns thinking off.
        let wants_a_budget = effort == Effort::None || prepared.has(Quirk::BudgetThinking);
        let by_effort = wants_a_budget.then(|| effort.budget());
        let thinking = match prepared.request.thinking_budget.or(by_effort) {
            Some(budget) => json!({ "includeThoughts": budget > 0, "thinkingBudget": budget }),
            None => json!({ "includeThoughts": true, "thinkingLevel": effort.min(Effort::High) }),
        };
        config.key("thinkingConfig").value(&thinking);
    }
}
