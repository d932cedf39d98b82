//! A Chat Completions request, built from an allow-list: some providers refuse any field that they
//! do not know.

use super::messages;
use crate::conversation::{Effort, Format, Quirk, ToolChoice, Wire};
use crate::json::Writer;
use crate::provider::codec::Prepared;

pub(crate) fn write_content(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    messages::write(body.key("messages"), prepared);
    if prepared.has_tools() {
        write_tools(body, prepared);
    }
}

pub(crate) fn write_settings(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    body.key("model").value(&prepared.target.model);
    body.key("stream").value(&true);
    if !prepared.has(Quirk::NoStreamOptions) {
        body.key("stream_options").raw(r#"{"include_usage":true}"#);
    }
    if prepared.has_tools() {
        write_choice(body, prepared);
    }
    if let Some(effort) = prepared.effort
        && !prepared.has(Quirk::ThinkingOff)
    {
        write_effort(body, effort, prepared);
    }
    if let Some(format) = prepared.format() {
        write_format(body.key("response_format"), format, prepared.request.wire);
    }
    if let Some(cap) = prepared.output_cap() {
        body.key(if prepared.has(Quirk::MaxCompletionTokens) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        })
        .value(&cap);
    }
    for (key, value) in prepared.sampling([
        "temperature",
        "top_p",
        "presence_penalty",
        "frequency_penalty",
    ]) {
        body.key(key).value(&value);
    }
    prepared.write_stop_sequences(body, "stop", 4);
    for (key, quirk) in [
        ("prompt_cache_key", Quirk::CacheKeyField),
        ("session_id", Quirk::CacheKeySession),
    ] {
        if let Some(cache_key) = &prepared.request.cache_key
            && prepared.has_optional(quirk)
        {
            body.key(key).value(cache_key);
        }
    }
}

fn write_tools(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    body.key("tools").array([prepared], |list, prepared| {
        for tool in prepared.tools.functions() {
            write_function(list, |function| {
                function.key("name").word(&tool.wire_name);
                function.key("description").text(&tool.description);
                function.key("parameters").raw(&tool.parameters);
                if tool.strict {
                    function.key("strict").value(&true);
                }
            });
        }
        for tool in prepared.hosted_tools {
            list.raw(tool);
        }
    });
}

fn write_choice(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    let &Prepared { request, tools, .. } = prepared;
    let quirks = prepared.target.quirks;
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

fn write_effort(body: &mut Writer, effort: Effort, prepared: &Prepared<'_, '_>) {
    let quirks = prepared.target.quirks;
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
        (true, true) => {
            body.key("reasoning")
                .object(|reasoning| match prepared.request.thinking_budget {
                    Some(budget) => reasoning.key("max_tokens").value(&budget),
                    None => reasoning.key("effort").value(&effort),
                })
        }
        (true, false) => body.key("reasoning").raw(r#"{"enabled":false}"#),
        (false, _) => body.key("reasoning_effort").value(&effort),
    }
}

fn write_format(writer: &mut Writer, format: &Format<'_>, clients_wire: Wire) {
    let Some(schema) = &format.schema else {
        return writer.raw(r#"{"type":"json_object"}"#);
    };
    writer.object(|wrapper| {
        wrapper.key("type").value("json_schema");
        wrapper
            .key("json_schema")
            .object(|members| format.write_named(members, schema.get(), clients_wire));
    });
}
