//! A Responses request, parsed without copying its text.

mod content;
mod items;
mod tools;

use std::borrow::Cow;

use crate::client::parsing::{RequestError, Settings, scan_body};
use crate::conversation::{Client, Format, Request, ToolSource, Wire};

/// With one of these, the provider has the input.
const IN_PLACE_OF_INPUT: [&str; 3] = ["prompt", "previous_response_id", "conversation"];

/// A request of Codex's. [`crate::parse`] is for those of any client.
pub fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let mut request = parse_any(bytes)?;
    request.client = Client::Codex;
    Ok(request)
}

pub(crate) fn parse_any(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let expected = "`input` as a string or a list of items, each a JSON object";
    let (mut request, mut settings) = scan_body(
        Wire::Responses,
        bytes,
        &["input"],
        expected,
        |cursor, request, _| items::scan_input(cursor, request),
    )?;
    if !request.body.has("input") && !IN_PLACE_OF_INPUT.iter().any(|name| request.body.has(name)) {
        return Err(RequestError::Missing("input"));
    }
    request.model = settings.model()?;
    request.stream = settings.typed("stream")?.unwrap_or(false);
    request.cache_key = settings.take("prompt_cache_key").string();
    request.instructions = settings
        .take_if("instructions", |text| text.text())
        .filter(|text| !text.is_blank());
    request.metadata = settings.peek("metadata");
    request.parallel_tool_calls = settings.typed("parallel_tool_calls")?;
    request.temperature = settings.typed("temperature")?;
    request.top_p = settings.typed("top_p")?;
    request.presence_penalty = settings.penalty("presence_penalty")?;
    request.frequency_penalty = settings.penalty("frequency_penalty")?;
    request.max_output_tokens = settings.typed("max_output_tokens")?;

    let mut reasoning = settings.object("reasoning");
    request.think("reasoning.effort", reasoning.effort("effort"));
    reasoning.leave(&mut request);
    let mut text = settings.object("text");
    read_format(text.object("format"), &mut request);
    text.leave(&mut request);

    tools::read_choice(&mut settings, &mut request);
    request.has_tool_list = settings.peek("tools").0.is_some();
    // What the history declared comes after `tools`, wherever `input` stood.
    let of_history = std::mem::take(&mut request.tools);
    tools::declare(&mut request, settings.tools("tools")?, ToolSource::List);
    request.tools.extend(of_history);
    settings.leave(&mut request);
    Ok(request)
}

fn read_format<'a>(mut format: Settings<'a>, request: &mut Request<'a>) {
    let wants_json = format.take_if("type", |kind| match &*kind.string()? {
        "text" => Some(false),
        "json_object" | "json_schema" => Some(true),
        _ => None,
    });
    if wants_json == Some(true) {
        request.format = Some(Format {
            name: format.take("name").parse(),
            description: format.take("description").text(),
            strict: format.take("strict").parse(),
            schema: format.take("schema").parse().map(Cow::Borrowed),
        });
    }
    format.leave_apart(request);
}
