//! A `generateContent` request. The model is named in the URL.

use serde_json::json;

use crate::conversation::Holder;
use crate::conversation::{AnsweredCall, Effort, Part, Quirk, Step, ToolChoice, Turn};
use crate::json::{Field, Writer};
use crate::provider::codec::Prepared;

/// The documented stand-in for a call that Gemini did not make.
const UNSIGNED: &str = r#""skip_thought_signature_validator""#;

pub(crate) fn encode(prepared: &Prepared<'_, '_>) -> Vec<u8> {
    let &Prepared {
        request,
        conversation,
        tools,
        ..
    } = prepared;
    let mut writer = Writer::for_request(request.size);
    writer.object(|body| {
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
                Turn::User(parts) => write_content(list, "user", parts, |list, part| {
                    write_part(list, part, prepared)
                }),
                Turn::Assistant(step) => write_step(list, step, prepared),
            });
        if !tools.is_empty() {
            write_tools(body, prepared);
        }
        body.key("generationConfig")
            .object(|config| write_config(config, prepared));
        prepared.passed().write(body, Holder::Body, "");
    });
    writer.finish()
}

fn write_content<T>(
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
    list.object(|members| match part {
        Part::Text(text) => {
            members.key("text").text(text);
            prepared
                .passed()
                .write(members, Holder::Part, text.escaped());
        }
        Part::Image { url, .. } | Part::File { url, .. } => match url.inline_data() {
            Some((kind, data)) => members.key("inlineData").object(|inline| {
                inline.key("mimeType").text(&kind);
                inline.key("data").text(&data);
            }),
            None => members
                .key("fileData")
                .object(|file| file.key("fileUri").text(url)),
        },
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
    write_content(list, "model", [step], |list, step| {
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
                prepared
                    .passed()
                    .write(part, Holder::Call, &exchange.call.tool.name);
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
        write_content(list, "user", &step.exchanges, |list, exchange| {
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
        list.object(|group| {
            group
                .key("functionDeclarations")
                .array(tools.functions(), |list, tool| {
                    list.object(|function| {
                        function.key("name").word(&tool.wire_name);
                        function.key("description").text(&tool.description);
                        prepared.write_kept_of_tool(function, Holder::Function, &tool.wire_name);
                        // An object with no properties is refused.
                        if Field(Some(&tool.parameters)).fields(["properties"])[0]
                            .0
                            .is_some_and(|all| all != "{}")
                        {
                            function.key("parameters").raw(&tool.parameters);
                        }
                    });
                });
        });
    });
    let calling = match &prepared.request.tool_choice {
        _ if prepared.has(Quirk::NoToolChoice) => return,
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
    prepared.passed().write(config, Holder::Config, "");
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
        config.key("thinkingConfig").value(&if prepared.has(Quirk::BudgetThinking) {
            json!({ "includeThoughts": effort != Effort::None, "thinkingBudget": effort.budget() })
        } else {
            json!({ "includeThoughts": true, "thinkingLevel": effort.clamp(Effort::Minimal, Effort::High) })
        });
    }
}
