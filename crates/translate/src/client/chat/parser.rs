//! A Chat Completions request, parsed without copying its text.

use std::borrow::Cow;

use super::messages::scan_message;
use crate::client::parsing::{RequestError, Settings, declare, host, scan_body, tool_named};
use crate::conversation::{Effort, Format, Request, Shape, ToolChoice, Wire};
use crate::json::Field;

pub(crate) fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let expected = "`messages` as a list of objects, with objects in each list of parts or calls";
    let (mut request, mut settings) = scan_body(
        Wire::Chat,
        bytes,
        &["messages"],
        expected,
        |cursor, request, _| cursor.array(|cursor| scan_message(cursor, request)),
    )?;
    if !request.body.has("messages") {
        return Err(RequestError::Missing("messages"));
    }
    request.model = settings.model()?;
    request.stream = settings.typed("stream")?.unwrap_or(false);
    let mut stream_options = settings.object("stream_options");
    request.wants_usage = stream_options.take("include_usage").is_true();
    stream_options.leave(&mut request);
    let caps = [
        settings.cap("max_completion_tokens")?,
        settings.cap("max_tokens")?,
    ];
    request.max_output_tokens = caps.into_iter().flatten().min();
    request.temperature = settings.typed("temperature")?;
    request.top_p = settings.typed("top_p")?;
    request.presence_penalty = settings.penalty("presence_penalty")?;
    request.frequency_penalty = settings.penalty("frequency_penalty")?;
    request.stop_sequences = settings.stop_sequences("stop")?;
    request.cache_key = settings.take("prompt_cache_key").string();
    request.parallel_tool_calls = settings.typed("parallel_tool_calls")?;
    read_thinking(&mut settings, &mut request);
    read_format(settings.object("response_format"), &mut request);
    read_choice(&mut settings, &mut request);
    for tool in settings.tools("tools")? {
        read_tool(tool, &mut request);
    }
    settings.leave(&mut request);
    Ok(request)
}

/// OpenAI has one member for this, and other providers have added theirs.
fn read_thinking<'a>(settings: &mut Settings<'a>, request: &mut Request<'a>) {
    let off = |switch: Field<'_>| {
        matches!(switch.0, Some("false" | r#""disabled""#)).then_some(Effort::None)
    };
    request.think("reasoning_effort", settings.effort("reasoning_effort"));
    request.think("enable_thinking", settings.take_if("enable_thinking", off));

    let mut reasoning = settings.object("reasoning");
    request.think("reasoning.effort", reasoning.effort("effort"));
    request.think("reasoning.enabled", reasoning.take_if("enabled", off));
    if request.effort.is_none() {
        let budget = reasoning.take_if("max_tokens", Field::parse);
        request.think_for("reasoning.max_tokens", budget);
    }
    reasoning.leave(request);

    let mut thinking = settings.object("thinking");
    request.think("thinking.type", thinking.take_if("type", off));
    thinking.leave(request);

    let mut template = settings.object("chat_template_kwargs");
    let switch = template.take_if("enable_thinking", off);
    request.think("chat_template_kwargs.enable_thinking", switch);
    template.leave(request);
}

fn read_format<'a>(mut format: Settings<'a>, request: &mut Request<'a>) {
    let known = |kind: Field<'a>| {
        kind.string()
            .filter(|kind| ["text", "json_object", "json_schema"].contains(&&**kind))
    };
    let kind = format.take_if("type", known);
    if kind.is_some_and(|kind| kind != "text") {
        let mut details = format.object("json_schema");
        let schema = details.take("schema").parse();
        request.format = Some(Format {
            name: details.take("name").parse(),
            description: details.take("description").text(),
            strict: details.take("strict").parse(),
            // llama.cpp's server has the schema one level up.
            schema: schema
                .or_else(|| format.take("schema").parse())
                .map(Cow::Borrowed),
        });
        details.leave_apart(request);
    }
    format.leave_apart(request);
}

fn read_choice<'a>(settings: &mut Settings<'a>, request: &mut Request<'a>) {
    let by_word = |word: Field<'_>| match &*word.string()? {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "required" | "any" => Some(ToolChoice::Required),
        _ => None,
    };
    let name_in = |tool: Field<'a>| {
        let [function, custom] = tool.fields(["function", "custom"]);
        let [name] = Field(function.0.or(custom.0)).fields(["name"]);
        name.0.map(|_| tool_named(name))
    };
    let choice = settings.take_if("tool_choice", |choice| {
        let [mode, tools] = choice.fields(["allowed_tools"])[0].fields(["mode", "tools"]);
        if tools.0.is_some() {
            request.allowed_tools = Some(tools.entries().into_iter().filter_map(name_in).collect());
            return Some(by_word(mode).unwrap_or_default());
        }
        by_word(choice).or_else(|| name_in(choice).map(ToolChoice::Named))
    });
    request.tool_choice = choice.unwrap_or_default();
}

fn read_tool<'a>(mut tool: Settings<'a>, request: &mut Request<'a>) {
    let kind = tool.take("type").string();
    let mut function = tool.object("function");
    if function.is_empty() || kind.as_ref().is_some_and(|kind| kind != "function") {
        return host(request, &kind.unwrap_or_default(), tool.written);
    }
    let shape = Shape::Function {
        parameters: function.take("parameters"),
        strict: function.take("strict").is_true(),
    };
    declare(request, function, shape);
    tool.leave(request);
}
