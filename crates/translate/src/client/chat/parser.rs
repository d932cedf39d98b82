//! A Chat Completions request, parsed without copying its text.

use std::borrow::Cow;

use crate::client::parsing::{
    RequestError, Settings, anchor_of, arguments, declare, effort_named, fault_in, file, leave_out,
    note_in_place_of, source_of, tool_named,
};
use crate::conversation::{
    Call, Few, Format, Holder, Item, Part, Request, Role, Shape, ToolChoice, Wire,
};
use crate::json::{Cursor, Field, Text};

const MESSAGE_MEMBERS: [&str; 11] = [
    "role",
    "content",
    "tool_call_id",
    "tool_calls",
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "refusal",
    "annotations",
    "extra_content",
    "thinking_blocks",
];
/// The encoder may write these by itself.
const OF_THE_ENCODER: [&str; 5] = [
    "session_id",
    "tool_stream",
    "thinking",
    "enable_thinking",
    "chat_template_kwargs",
];

pub(crate) fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let source = source_of(bytes)?;
    let mut request = Request {
        wire: Wire::Chat,
        size: bytes.len(),
        ..Request::default()
    };
    let mut history = None;
    let scanned = Cursor::whole(source, |cursor| {
        cursor.fields_and_others(["messages"], |cursor, _| {
            cursor.nested(&mut history, |cursor| {
                cursor.array(|cursor| scan_message(cursor, &mut request))
            })
        })
    });
    let (_, others) = scanned.ok_or_else(|| {
        fault_in(
            source,
            "`messages` as a list of objects, with objects in each list of parts or calls",
        )
    })?;
    history.ok_or(RequestError::Missing("messages"))?;
    read_settings(Settings(others), &mut request)?;
    Ok(request)
}

fn read_settings<'a>(
    mut settings: Settings<'a>,
    request: &mut Request<'a>,
) -> Result<(), RequestError> {
    settings.check_one_choice("n")?;
    if settings.take("functions").0.is_some() {
        return Err(RequestError::Unsupported(
            "`functions`, the old form of `tools`,".to_owned(),
        ));
    }
    request.model = settings.model()?;
    request.stream = settings.typed("stream")?.unwrap_or(false);
    request.wants_usage =
        settings.take("stream_options").fields(["include_usage"])[0].0 == Some("true");
    request.max_output_tokens = settings
        .typed("max_completion_tokens")?
        .or(settings.typed("max_tokens")?);
    request.temperature = settings.typed("temperature")?;
    request.top_p = settings.typed("top_p")?;
    request.presence_penalty = settings.penalty("presence_penalty")?;
    request.frequency_penalty = settings.penalty("frequency_penalty")?;
    request.stop_sequences = settings.stop_sequences("stop")?;
    request.cache_key = settings.take("prompt_cache_key").string();
    request.parallel_tool_calls = settings.typed("parallel_tool_calls")?;
    let [nested] = settings.take("reasoning").fields(["effort"]);
    request.effort = effort_named(
        Field(settings.take("reasoning_effort").0.or(nested.0)),
        &mut request.notices,
    );

    let [kind, details] = settings
        .take("response_format")
        .fields(["type", "json_schema"]);
    let [name, strict, schema] = details.fields(["name", "strict", "schema"]);
    let format = || Format {
        name: name.parse(),
        strict: strict.parse(),
        schema: schema.parse().map(Cow::Borrowed),
    };
    request.format = kind
        .string()
        .is_some_and(|kind| kind != "text")
        .then(format);

    let choice = settings.take("tool_choice");
    let [name] = choice.fields(["function"])[0].fields(["name"]);
    request.tool_choice = match choice.string().as_deref() {
        Some("none") => ToolChoice::None,
        Some("required") => ToolChoice::Required,
        _ if name.0.is_some() => ToolChoice::Named(tool_named(name)),
        _ if choice.fields(["allowed_tools"])[0].0.is_some() => {
            return Err(RequestError::Unsupported(
                "`allowed_tools` on this route".to_owned(),
            ));
        }
        _ => ToolChoice::Auto,
    };
    read_tools(settings.objects("tools")?, request)?;
    // With no effort the encoder writes no switch, and the client's own stands.
    let written = if request.effort.is_some() {
        &OF_THE_ENCODER[..]
    } else {
        &OF_THE_ENCODER[..2]
    };
    settings.keep_the_rest(Holder::Body, written, request);
    Ok(())
}

fn read_tools<'a>(tools: Vec<Settings<'a>>, request: &mut Request<'a>) -> Result<(), RequestError> {
    let mut of_servers = Vec::new();
    for mut tool in tools {
        let (kind, mut function) = (
            tool.take("type").string(),
            Settings::of(tool.take("function")),
        );
        if function.0.is_empty() {
            of_servers.push(kind.unwrap_or_default().into_owned());
            continue;
        }
        let shape = Shape::Function {
            parameters: function.take("parameters"),
            strict: function.take("strict").0 == Some("true"),
        };
        let anchor = declare(
            request,
            function.take("name"),
            function.take("description"),
            shape,
        );
        request.kept.keep(Holder::Tool, anchor, tool.0);
        request.kept.keep(Holder::Function, anchor, function.0);
    }
    leave_out(request, &of_servers)
}

fn scan_message<'a>(cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<()> {
    let (mut parts, mut calls, mut signatures) = (None, None, Vec::new());
    let (fields, others) =
        cursor.fields_and_others(MESSAGE_MEMBERS, |cursor, name| match name {
            "content" => cursor.nested_if(b'[', &mut parts, |cursor| {
                cursor.items(|cursor| scan_part(cursor, request))
            }),
            "tool_calls" => cursor.nested(&mut calls, |cursor| {
                cursor.items(|cursor| scan_call(cursor, request, &mut signatures))
            }),
            _ => cursor.field(),
        })?;
    let [
        role,
        content,
        call_id,
        _,
        reasoning_content,
        reasoning,
        details,
        refusal,
        ..,
    ] = fields;
    let whole = || {
        content
            .text()
            .or(refusal.text())
            .map(Part::Text)
            .or_else(|| content.0.map(Part::note))
    };
    let parts: Few<_> = parts.map_or_else(|| whole().into_iter().collect(), Few::from_vec);
    request.kept.keep(
        Holder::Message,
        parts.first().and_then(Part::text).map(Text::escaped),
        others,
    );
    match role.string().as_deref() {
        Some("tool") => request.items.push(Item::Output {
            call_id: call_id.string().unwrap_or_default(),
            parts,
        }),
        Some("system" | "developer") => request.items.push(Item::Message(Role::Developer, parts)),
        Some("assistant") => {
            push_reasoning(
                request,
                details,
                &signatures,
                reasoning_content.text().or(reasoning.text()),
            );
            request.items.push(Item::Message(Role::Assistant, parts));
            request
                .items
                .extend(calls.into_iter().flatten().map(Item::Call));
        }
        _ => request.items.push(Item::Message(Role::User, parts)),
    }
    Some(())
}

/// Clients return one or more of the three.
fn push_reasoning<'a>(
    request: &mut Request<'a>,
    details: Field<'a>,
    signatures: &[Text<'a>],
    text: Option<Text<'a>>,
) {
    let listed = details
        .scan(|cursor| cursor.items(Cursor::field))
        .unwrap_or_default();
    let mut envelopes: Vec<_> = listed
        .into_iter()
        .filter_map(|detail| detail.fields(["data"])[0].text())
        .map(Some)
        .collect();
    if envelopes.is_empty() {
        envelopes.extend(
            signatures
                .iter()
                .flat_map(|joined| joined.escaped().split(' '))
                .map(|envelope| Some(Text::plain(envelope))),
        );
    }
    if envelopes.is_empty() && text.is_some() {
        envelopes.push(None);
    }
    let mut text = text;
    request
        .items
        .extend(envelopes.into_iter().map(|envelope| Item::Reasoning {
            envelope,
            readable: text.take().into_iter().collect(),
        }));
}

fn scan_call<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    signatures: &mut Vec<Text<'a>>,
) -> Option<Call<'a>> {
    let mut function = None;
    let ([id, _, _, extra, _], others) = cursor.fields_and_others(
        ["id", "type", "function", "extra_content", "index"],
        |cursor, name| match name {
            "function" => {
                cursor.nested(&mut function, |cursor| cursor.fields(["name", "arguments"]))
            }
            _ => cursor.field(),
        },
    )?;
    signatures.extend(extra.fields(["google"])[0].fields(["thought_signature"])[0].text());
    let [name, written] = function.unwrap_or_default();
    let call = Call {
        id: id.string().unwrap_or_default(),
        tool: tool_named(name),
        arguments: arguments(request, written),
    };
    request
        .kept
        .keep(Holder::Call, anchor_of(&call.tool), others);
    Some(call)
}

fn scan_part<'a>(cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<Part<'a>> {
    let mut image = None;
    let ([kind, text, refusal, bare_url, attached], others) = cursor.fields_and_others(
        ["type", "text", "refusal", "image_url", "file"],
        |cursor, name| match name {
            "image_url" => {
                cursor.nested_if(b'{', &mut image, |cursor| cursor.fields(["url", "detail"]))
            }
            _ => cursor.field(),
        },
    )?;
    let text = text.text().or(refusal.text());
    request
        .kept
        .keep(Holder::Part, text.as_ref().map(Text::escaped), others);
    let ([url, detail], [content, name]) = (
        image.unwrap_or([bare_url, Field::default()]),
        attached.fields(["file_data", "filename"]),
    );
    Some(match (text, url.text(), content.text()) {
        (Some(text), ..) => Part::Text(text),
        (_, Some(url), _) => Part::Image {
            url,
            detail: detail.string(),
        },
        (.., Some(content)) => file(content, name.text().unwrap_or(Text::plain("file"))),
        _ => note_in_place_of(&kind.string().unwrap_or_default(), &mut request.notices),
    })
}
