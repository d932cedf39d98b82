//! A `generateContent` request, parsed without copying its text. Names may be in snake case too.

use std::borrow::Cow;

use super::contents::Contents;
use crate::client::parsing::{RequestError, Settings, declare, host, scan_body, tool_named};
use crate::conversation::{
    Few, Format, Item, Request, Role, Shape, ToolChoice, Wire, gemini_schema,
};
use crate::json::{Field, raw, to_json};

pub(crate) fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let expected = "`contents` as a list of objects, each with a list of parts";
    let mut contents = Contents::default();
    let mut system = Few::new();
    let (mut request, mut settings) = scan_body(
        Wire::Gemini,
        bytes,
        &["contents", "systemInstruction", "system_instruction"],
        expected,
        |cursor, request, name| match name {
            "contents" => contents.scan(cursor, request),
            _ => Contents::scan_system(cursor, request).map(|parts| system = parts),
        },
    )?;
    if !request.body.has("contents") {
        // `countTokens` may wrap a whole request.
        let inner = settings
            .take("generateContentRequest")
            .0
            .filter(|inner| !inner.contains("ontentRequest\"") && !inner.contains("_request\""));
        return parse(inner.ok_or(RequestError::Missing("contents"))?.as_bytes());
    }
    request
        .items
        .insert(0, Item::Message(Role::Developer, system));
    settings.take("model");
    read_config(settings.object("generationConfig"), &mut request)?;
    for group in settings.tools("tools")? {
        read_tools(group, &mut request)?;
    }
    let mut tool_config = settings.object("toolConfig");
    read_choice(tool_config.object("functionCallingConfig"), &mut request);
    tool_config.leave(&mut request);
    settings.leave(&mut request);
    Ok(request)
}

fn read_config<'a>(
    mut config: Settings<'a>,
    request: &mut Request<'a>,
) -> Result<(), RequestError> {
    request.max_output_tokens = config.typed("maxOutputTokens")?;
    request.temperature = config.typed("temperature")?;
    request.top_p = config.typed("topP")?;
    request.presence_penalty = config.penalty("presencePenalty")?;
    request.frequency_penalty = config.penalty("frequencyPenalty")?;
    request.stop_sequences = config.stop_sequences("stopSequences")?;

    let mut thinking = config.object("thinkingConfig");
    request.hides_reasoning = !thinking.take("includeThoughts").is_true();
    let level = thinking.effort("thinkingLevel");
    request.think("generationConfig.thinkingConfig.thinkingLevel", level);
    if level.is_none() {
        // A budget of -1 leaves it to the model.
        let budget = thinking.take_if("thinkingBudget", Field::parse);
        request.think_for("generationConfig.thinkingConfig.thinkingBudget", budget);
    }
    thinking.leave(request);

    let wants_json = config.take_if("responseMimeType", |kind| match &*kind.string()? {
        "application/json" => Some(true),
        "text/plain" => Some(false),
        _ => None,
    });
    if wants_json == Some(true) {
        let mut rewritten = |name| config.take_if(name, gemini_schema::rewritten);
        let schema = rewritten("responseJsonSchema").or_else(|| rewritten("responseSchema"));
        request.format = Some(Format {
            name: None,
            description: None,
            strict: None,
            schema: schema.map(|schema| Cow::Owned(raw(&schema))),
        });
    }
    config.leave(request);
    Ok(())
}

fn read_tools<'a>(mut group: Settings<'a>, request: &mut Request<'a>) -> Result<(), RequestError> {
    for mut function in group.tools("functionDeclarations")? {
        let shape = match function.take("parametersJsonSchema") {
            Field(None) => Shape::InGeminisTerms {
                parameters: function.take("parameters"),
            },
            parameters => Shape::Function {
                parameters,
                strict: false,
            },
        };
        declare(request, function, shape);
    }
    for (kind, json) in group.drain() {
        if json != "null" {
            host(request, &kind, format!("{{{}:{json}}}", to_json(&kind)));
        }
    }
    Ok(())
}

fn read_choice<'a>(mut calling: Settings<'a>, request: &mut Request<'a>) {
    let allowed = calling.take("allowedFunctionNames").entries();
    let allowed: Vec<_> = allowed.into_iter().map(tool_named).collect();
    let mode = calling.peek("mode").string().unwrap_or_default();
    let choice = match (mode.to_uppercase().as_str(), &allowed[..]) {
        ("AUTO", _) => Some(ToolChoice::Auto),
        ("NONE", _) => Some(ToolChoice::None),
        ("ANY", [only]) => Some(ToolChoice::Named(only.clone())),
        ("ANY", _) => Some(ToolChoice::Required),
        _ => None,
    };
    if let Some(choice) = choice {
        calling.take("mode");
        request.tool_choice = choice;
    }
    if !allowed.is_empty() {
        request.allowed_tools = Some(allowed);
    }
    calling.leave(request);
}
