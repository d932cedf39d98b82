//! A Responses request of the plainest kind: messages, function calls and text results.

use serde_json::{Value, json};

use crate::conversation::envelope::ThoughtOrigin;
use crate::conversation::{Effort, Format, Part, Quirk, Step, ToolChoice, Turn};
use crate::json::Writer;
use crate::provider::codec::Prepared;

pub(crate) fn encode(prepared: &Prepared<'_, '_>) -> Vec<u8> {
    let &Prepared {
        request,
        conversation,
        tools,
        target,
        effort,
    } = prepared;
    let has_extras =
        !prepared.has(Quirk::NoResponsesExtras) && !prepared.has(Quirk::NoOptionalFields);
    let mut writer = Writer::for_request(request.size);
    writer.object(|body| {
        body.key("model").value(&target.model);
        body.key("stream").value(&true);
        if !prepared.has(Quirk::NoResponsesExtras) {
            body.key("store").value(&false);
        }
        if has_extras {
            body.key("include").value(&["reasoning.encrypted_content"]);
        }
        if !conversation.system.is_empty() {
            body.key("instructions").paragraphs(&conversation.system);
        }
        body.key("input")
            .array(&conversation.turns, |list, turn| match turn {
                Turn::User(parts) => write_item(list, "message", |message| {
                    message.key("role").value("user");
                    message.key("content").array(parts, write_part);
                }),
                Turn::Assistant(step) => write_step(list, step, prepared),
            });
        if !tools.is_empty() {
            write_tools(body, prepared);
        }
        if let Some(effort) = effort.filter(|_| !prepared.has(Quirk::NoEffort)) {
            body.key("reasoning").object(|reasoning| {
                reasoning.key("effort").value(&effort);
                if has_extras && effort != Effort::None {
                    reasoning.key("summary").value("auto");
                }
            });
        }
        if let Some(format) = prepared.format() {
            body.key("text")
                .object(|text| text.key("format").value(&format_of(format)));
        }
        if let Some(cap) = prepared.output_cap() {
            body.key("max_output_tokens").value(&cap);
        }
        for (key, value) in prepared.sampling([
            "temperature",
            "top_p",
            "presence_penalty",
            "frequency_penalty",
        ]) {
            body.key(key).value(&value);
        }
        if let Some(cache_key) = request
            .cache_key
            .as_ref()
            .filter(|_| prepared.has_optional(Quirk::CacheKeyField))
        {
            body.key("prompt_cache_key").value(cache_key);
        }
    });
    writer.finish()
}

fn format_of(format: &Format<'_>) -> Value {
    let (name, strict) = (
        format.name.as_deref().unwrap_or("output"),
        format.strict.unwrap_or(false),
    );
    match &format.schema {
        Some(schema) => {
            json!({ "type": "json_schema", "name": name, "strict": strict, "schema": schema })
        }
        None => json!({ "type": "json_object" }),
    }
}

fn write_item(list: &mut Writer, kind: &str, members: impl FnOnce(&mut Writer)) {
    list.object(|item| {
        item.key("type").word(kind);
        members(item);
    });
}

fn write_part(list: &mut Writer, part: &Part<'_>) {
    match part {
        Part::Text(text) => write_item(list, "input_text", |part| part.key("text").text(text)),
        Part::File { url, name } => {
            write_item(list, "input_file", |part| match url.inline_data() {
                Some(_) => {
                    part.key("filename").text(name);
                    part.key("file_data").text(url);
                }
                None => part.key("file_url").text(url),
            })
        }
        Part::Image { url, detail } => write_item(list, "input_image", |part| {
            part.key("image_url").text(url);
            part.key("detail").value(
                detail
                    .as_deref()
                    .filter(|detail| ["low", "high"].contains(detail))
                    .unwrap_or("auto"),
            );
        }),
    }
}

fn write_step(list: &mut Writer, step: &Step<'_>, prepared: &Prepared<'_, '_>) {
    if !prepared.has(Quirk::NoReasoningReplay) {
        step.details.iter().for_each(|item| list.raw(item.get()));
        let own = step
            .thought
            .as_ref()
            .filter(|thought| thought.origin == ThoughtOrigin::Reasoning)
            .map(|thought| &*thought.text);
        let required = prepared
            .has(Quirk::ReasoningRequired)
            .then_some(Step::LOST_REASONING);
        if let Some(text) = own.or(required).filter(|_| step.details.is_empty()) {
            list.value(
                &json!({ "type": "reasoning", "summary": [], "content": [{ "type": "reasoning_text", "text": text }] }),
            );
        }
    }
    if !step.texts.is_empty() {
        write_item(list, "message", |message| {
            message.key("role").value("assistant");
            message.key("content").array([&step.texts], |list, texts| {
                write_item(list, "output_text", |part| {
                    part.key("text").paragraphs(texts)
                })
            });
        });
    }
    for call in step.exchanges.iter().map(|exchange| &exchange.call) {
        write_item(list, "function_call", |item| {
            item.key("call_id").word(&call.id);
            item.key("name").word(&prepared.tools.wire_name(&call.tool));
            item.key("arguments").text(&call.arguments);
        });
    }
    for exchange in &step.exchanges {
        write_item(list, "function_call_output", |item| {
            item.key("call_id").word(&exchange.call.id);
            item.key("output")
                .paragraphs(exchange.result_parts().iter().filter_map(Part::text));
        });
    }
}

fn write_tools(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    body.key("tools")
        .array(prepared.tools.functions(), |list, tool| {
            write_item(list, "function", |function| {
                function.key("name").word(&tool.wire_name);
                function.key("description").text(&tool.description);
                function.key("parameters").raw(&tool.parameters);
                if !prepared.has(Quirk::NoOptionalFields) {
                    function.key("strict").value(&tool.strict);
                }
            });
        });
    match &prepared.request.tool_choice {
        _ if prepared.has(Quirk::NoToolChoice) => {}
        ToolChoice::Auto => {}
        ToolChoice::None => body.key("tool_choice").value("none"),
        ToolChoice::Required => body.key("tool_choice").value("required"),
        ToolChoice::Named(tool) => body
            .key("tool_choice")
            .value(&json!({ "type": "function", "name": prepared.tools.wire_name(tool) })),
    }
    if let Some(parallel) = prepared
        .request
        .parallel_tool_calls
        .filter(|_| !prepared.has(Quirk::NoParallelFlag))
    {
        body.key("parallel_tool_calls").value(&parallel);
    }
}
