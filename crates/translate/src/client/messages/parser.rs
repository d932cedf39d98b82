//! A Messages request, parsed without copying its text.

use std::borrow::Cow;

use super::blocks::{scan_message, scan_system};
use crate::client::parsing::{RequestError, Settings, declare, host, scan_body, tool_named};
use crate::conversation::{Effort, Few, Format, Item, Request, Role, Shape, ToolChoice, Wire};
use crate::json::Field;

pub(crate) fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let expected =
        "`messages` as a list of objects, and each content as a string or a list of blocks";
    let mut system = Few::new();
    let (mut request, mut settings) = scan_body(
        Wire::Anthropic,
        bytes,
        &["system", "messages"],
        expected,
        |cursor, request, name| match name {
            "system" => scan_system(cursor, request).map(|parts| system = parts),
            _ => cursor.array(|cursor| scan_message(cursor, request)),
        },
    )?;
    if !request.body.has("messages") {
        return Err(RequestError::Missing("messages"));
    }
    request
        .items
        .insert(0, Item::Message(Role::Developer, system));
    request.model = settings.model()?;
    request.stream = settings.typed("stream")?.unwrap_or(false);
    request.max_output_tokens = settings.typed("max_tokens")?;
    request.temperature = settings.typed("temperature")?;
    request.top_p = settings.typed("top_p")?;
    request.stop_sequences = settings.stop_sequences("stop_sequences")?;
    settings.take("anthropic_version");

    let mut output = settings.object("output_config");
    read_thinking(settings.object("thinking"), &mut output, &mut request);
    read_format(settings.object("output_format"), &mut request);
    read_format(output.object("format"), &mut request);
    output.leave(&mut request);
    read_choice(settings.object("tool_choice"), &mut request);
    for tool in settings.tools("tools")? {
        read_tool(tool, &mut request);
    }
    settings.leave(&mut request);
    Ok(request)
}

fn read_thinking<'a>(
    mut thinking: Settings<'a>,
    output: &mut Settings<'a>,
    request: &mut Request<'a>,
) {
    let kind = thinking.peek("type").string();
    request.hides_reasoning = kind.as_ref().is_none_or(|kind| kind == "disabled");
    match kind.as_deref() {
        Some("disabled") => {
            thinking.take("type");
            request.think("thinking", Some(Effort::None));
        }
        Some("enabled" | "adaptive") => {
            thinking.take("type");
            let budget = thinking.take_if("budget_tokens", Field::parse);
            request.think("output_config.effort", output.effort("effort"));
            request.think_for("thinking.budget_tokens", budget);
            request.think("thinking", Some(Effort::High));
            request.thinking_budget = budget;
        }
        _ => request.think("output_config.effort", output.effort("effort")),
    }
    thinking.leave_apart(request);
}

fn read_format<'a>(mut format: Settings<'a>, request: &mut Request<'a>) {
    if let Some(schema) = format.take_if("schema", Field::parse) {
        format.take("type");
        request.format = Some(Format {
            name: None,
            description: None,
            strict: None,
            schema: Some(Cow::Borrowed(schema)),
        });
    }
    format.leave_apart(request);
}

fn read_choice<'a>(mut choice: Settings<'a>, request: &mut Request<'a>) {
    if choice.take("disable_parallel_tool_use").is_true() {
        request.parallel_tool_calls = Some(false);
    }
    let name = choice.take("name");
    let known = choice.take_if("type", |kind| match &*kind.string()? {
        "auto" => Some(ToolChoice::Auto),
        "any" => Some(ToolChoice::Required),
        "none" => Some(ToolChoice::None),
        "tool" => Some(ToolChoice::Named(tool_named(name))),
        _ => None,
    });
    request.tool_choice = known.unwrap_or_default();
    choice.leave_apart(request);
}

fn read_tool<'a>(mut tool: Settings<'a>, request: &mut Request<'a>) {
    if let Some(kind) = tool.take("type").string().filter(|kind| kind != "custom") {
        return host(request, &kind, tool.written);
    }
    let shape = Shape::Function {
        parameters: tool.take("input_schema"),
        strict: tool.take("strict").is_true(),
    };
    declare(request, tool, shape);
}
