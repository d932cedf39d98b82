//! A Responses request of the plainest kind: messages, function calls and text results.

use serde_json::json;

use crate::conversation::envelope::ThoughtOrigin;
use crate::conversation::{Effort, Format, Part, Quirk, Source, Step, ToolChoice, Turn, Wire};
use crate::json::Writer;
use crate::provider::codec::{Prepared, write_file_name, write_url};

/// OpenAI refuses a cap that is above zero and under this.
const LEAST_CAP: u64 = 16;

pub(crate) fn write_content(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let conversation = prepared.conversation;
    if !conversation.system.is_empty() {
        body.key("instructions").paragraphs(&conversation.system);
    }
    body.key("input")
        .array(&conversation.turns, |list, turn| match turn {
            Turn::User(parts) => write_item(list, "message", |message| {
                message.key("role").value("user");
                message
                    .key("content")
                    .array(parts, |list, part| write_part(list, part, prepared));
            }),
            Turn::Assistant(step) => write_step(list, step, prepared),
        });
    if prepared.has_tools() {
        write_tools(body, prepared);
    }
}

pub(crate) fn write_settings(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let has_extras =
        !prepared.has(Quirk::NoResponsesExtras) && !prepared.has(Quirk::NoOptionalFields);
    body.key("model").value(&prepared.target.model);
    body.key("stream").value(&true);
    // This wire stores by default, and the others do not.
    body.key("store").value(&false);
    if has_extras {
        body.key("include").value(&["reasoning.encrypted_content"]);
    }
    if prepared.has_tools() {
        write_choice(body, prepared);
    }
    if let Some(effort) = prepared.effort
        && !prepared.has(Quirk::NoEffort)
    {
        body.key("reasoning").object(|reasoning| {
            reasoning.key("effort").value(&effort);
            if has_extras && effort != Effort::None {
                reasoning.key("summary").value("auto");
            }
        });
    }
    if let Some(format) = prepared.format() {
        body.key("text")
            .object(|text| write_format(text.key("format"), format, prepared.request.wire));
    }
    match prepared.output_cap() {
        None => {}
        Some(1..LEAST_CAP) => body.key("max_output_tokens").value(&LEAST_CAP),
        Some(cap) => body.key("max_output_tokens").value(&cap),
    }
    // OpenAI has no penalties on this wire. A client of the wire may know a server that has.
    let has_penalties = prepared.request.wire == Wire::Responses;
    let names = [
        "temperature",
        "top_p",
        "presence_penalty",
        "frequency_penalty",
    ];
    let sampling = prepared.sampling(names);
    for (key, value) in sampling.filter(|(key, _)| has_penalties || !key.ends_with("penalty")) {
        body.key(key).value(&value);
    }
    if let Some(cache_key) = &prepared.request.cache_key
        && prepared.has_optional(Quirk::CacheKeyField)
    {
        body.key("prompt_cache_key").value(cache_key);
    }
}

fn write_format(writer: &mut Writer, format: &Format<'_>, clients_wire: Wire) {
    let Some(schema) = &format.schema else {
        return writer.raw(r#"{"type":"json_object"}"#);
    };
    write_item(writer, "json_schema", |members| {
        format.write_named(members, schema.get(), clients_wire)
    });
}

fn write_item(list: &mut Writer, kind: &str, members: impl FnOnce(&mut Writer)) {
    list.object(|item| {
        item.key("type").word(kind);
        members(item);
    });
}

fn write_part(list: &mut Writer, part: &Part<'_>, prepared: &Prepared<'_, '_>) {
    let attachment = match part {
        Part::Text(text) => {
            return write_item(list, "input_text", |part| part.key("text").text(text));
        }
        Part::Attachment(attachment) => attachment,
    };
    if let Some(written) = prepared.as_written(attachment) {
        return list.raw(written);
    }
    if attachment.is_image {
        return write_item(list, "input_image", |part| {
            write_url(part.key("image_url"), attachment);
            part.key("detail")
                .value(match attachment.detail.as_deref() {
                    Some(detail @ ("low" | "high")) => detail,
                    _ => "auto",
                });
        });
    }
    write_item(list, "input_file", |part| {
        if matches!(attachment.source, Source::Inline(_)) {
            write_file_name(part.key("filename"), attachment);
            write_url(part.key("file_data"), attachment);
        } else {
            write_url(part.key("file_url"), attachment);
        }
    });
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
            // A list of `output_text` would need the id and the status of a whole item.
            message.key("content").paragraphs(&step.texts);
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
    body.key("tools").array([prepared], |list, prepared| {
        for tool in prepared.tools.functions() {
            write_item(list, "function", |function| {
                function.key("name").word(&tool.wire_name);
                function.key("description").text(&tool.description);
                function.key("parameters").raw(&tool.parameters);
                if !prepared.has(Quirk::NoOptionalFields) {
                    function.key("strict").value(&tool.strict);
                }
            });
        }
        for tool in prepared.hosted_tools {
            list.raw(tool);
        }
    });
}

fn write_choice(body: &mut Writer, prepared: &Prepared<'_, '_>) {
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
