//! A Chat Completions request, built from an allow-list: some providers refuse any field that they
//! do not know.

use super::messages;
use crate::conversation::{Effort, Format, Holder, Quirk, Quirks, ToolChoice};
use crate::json::Writer;
use crate::provider::codec::Prepared;

pub(crate) fn encode(prepared: &Prepared<'_, '_>) -> Vec<u8> {
    let &Prepared {
        request,
        conversation,
        tools,
        effort,
        target,
    } = prepared;
    let quirks = target.quirks;
    let mut writer = Writer::for_request(request.size);
    writer.object(|body| {
        body.key("model").value(&target.model);
        body.key("stream").value(&true);
        if !quirks.has(Quirk::NoStreamOptions) {
            body.key("stream_options").raw(r#"{"include_usage":true}"#);
        }
        messages::write(body.key("messages"), conversation, prepared);
        if !tools.is_empty() {
            write_tools(body, prepared);
        }
        if let Some(effort) = effort.filter(|_| !quirks.has(Quirk::ThinkingOff)) {
            write_effort(body, effort, quirks);
        }
        if let Some(format) = prepared.format() {
            write_format(body.key("response_format"), format);
        }
        if let Some(cap) = prepared.output_cap() {
            body.key(if quirks.has(Quirk::MaxCompletionTokens) {
                "max_completion_tokens"
            } else {
                "max_tokens"
            })
            .value(&cap);
        }
        prepared
            .sampling([
                "temperature",
                "top_p",
                "presence_penalty",
                "frequency_penalty",
            ])
            .for_each(|(key, value)| body.key(key).value(&value));
        prepared.write_stop_sequences(body, "stop", 4);
        prepared.passed().write(body, Holder::Body, "");
        for (key, quirk) in [
            ("prompt_cache_key", Quirk::CacheKeyField),
            ("session_id", Quirk::CacheKeySession),
        ] {
            if let Some(cache_key) = request
                .cache_key
                .as_ref()
                .filter(|_| prepared.has_optional(quirk))
            {
                body.key(key).value(cache_key);
            }
        }
    });
    writer.finish()
}

fn write_tools(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let (request, tools, quirks) = (prepared.request, prepared.tools, prepared.target.quirks);
    body.key("tools").array(tools.functions(), |list, tool| {
        list.object(|wrapper| {
            wrapper.key("type").raw(r#""function""#);
            wrapper.key("function").object(|function| {
                function.key("name").word(&tool.wire_name);
                function.key("description").text(&tool.description);
                function.key("parameters").raw(&tool.parameters);
                if tool.strict {
                    function.key("strict").value(&true);
                }
                prepared.write_kept_of_tool(function, Holder::Function, &tool.wire_name);
            });
            prepared.write_kept_of_tool(wrapper, Holder::Tool, &tool.wire_name);
        });
    });
    match &request.tool_choice {
        _ if quirks.has(Quirk::NoToolChoice) => {}
        // The default everywhere, and refused by some thinking models when it is spelled out.
        ToolChoice::Auto => {}
        ToolChoice::None => body.key("tool_choice").value("none"),
        ToolChoice::Required => body.key("tool_choice").value("required"),
        ToolChoice::Named(tool) => write_function(body.key("tool_choice"), |function| {
            function.key("name").word(&tools.wire_name(tool))
        }),
    }
    if let Some(parallel) = request
        .parallel_tool_calls
        .filter(|_| !quirks.has(Quirk::NoParallelFlag))
    {
        body.key("parallel_tool_calls").value(&parallel);
    }
    if quirks.has(Quirk::ToolStream) && !quirks.has(Quirk::NoOptionalFields) {
        body.key("tool_stream").value(&true);
    }
}

fn write_function(writer: &mut Writer, members: impl FnOnce(&mut Writer)) {
    writer.object(|wrapper| {
        wrapper.key("type").raw(r#""function""#);
        wrapper.key("function").object(members);
    });
}

fn write_effort(body: &mut Writer, effort: Effort, quirks: Quirks) {
    let on = effort != Effort::None;
    let uses = |switch| quirks.has(switch) && !quirks.has(Quirk::NoThinkingSwitch);
    let kind = |enabled| if on { enabled } else { "disabled" };
    let mut switched = true;
    if uses(Quirk::AdaptiveThinkingSwitch) {
        body.key("thinking")
            .object(|thinking| thinking.key("type").value(kind("adaptive")));
    } else if uses(Quirk::ThinkingSwitch) {
        body.key("thinking")
            .object(|thinking| thinking.key("type").value(kind("enabled")));
    } else if uses(Quirk::EnableThinkingSwitch) {
        body.key("enable_thinking").value(&on);
    } else if uses(Quirk::TemplateThinkingSwitch) {
        body.key("chat_template_kwargs")
            .object(|template| template.key("enable_thinking").value(&on));
    } else {
        switched = false;
    }
    if quirks.has(Quirk::NoEffort) || (switched && !on) {
        return;
    }
    match (quirks.has(Quirk::NestedEffort), on) {
        (true, true) => body
            .key("reasoning")
            .object(|reasoning| reasoning.key("effort").value(&effort)),
        (true, false) => body.key("reasoning").raw(r#"{"enabled":false}"#),
        (false, _) => body.key("reasoning_effort").value(&effort),
    }
}

fn write_format(writer: &mut Writer, format: &Format<'_>) {
    let Some(schema) = &format.schema else {
        return writer.raw(r#"{"type":"json_object"}"#);
    };
    writer.object(|wrapper| {
        wrapper.key("type").value("json_schema");
        wrapper.key("json_schema").object(|members| {
            members
                .key("name")
                .value(format.name.as_deref().unwrap_or("output"));
            members.key("strict").value(&format.strict.unwrap_or(false));
            members.key("schema").raw(schema.get());
        });
    });
}
