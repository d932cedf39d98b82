//! The `messages` of a Chat Completions request.

use crate::client::parsing::{audio, file, foreign, image, tool_named};
use crate::conversation::{Attachment, Few, Input, Item, Part, Place, Request, Role};
use crate::json::{Cursor, Field, Text};

const MESSAGE_MEMBERS: [&str; 10] = [
    "role",
    "content",
    "tool_call_id",
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "thinking_blocks",
    "refusal",
    "tool_calls",
    "extra_content",
];
/// Each holds an attachment, as an object or as its address.
const HOLDERS: [&str; 7] = [
    "image_url",
    "file",
    "input_audio",
    "video_url",
    "audio_url",
    "file_url",
    "document_url",
];

pub(super) fn scan_message<'a>(cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<()> {
    let mut parts = None;
    let mut calls = Few::new();
    let mut signatures = Vec::new();
    let fields = cursor.in_history(
        request,
        "messages",
        MESSAGE_MEMBERS,
        |cursor, request, name| match name {
            "content" => cursor.nested_if(b'[', &mut parts, |cursor| {
                cursor.items(|cursor| scan_part(cursor, request))
            }),
            "tool_calls" => cursor.nested(&mut None, |cursor| {
                cursor.array(|cursor| {
                    scan_call(cursor, request, &mut signatures).map(|call| calls.push(call))
                })
            }),
            _ => cursor.field(),
        },
    )?;
    let [
        role,
        content,
        call_id,
        reasoning_content,
        reasoning,
        details,
        thinking_blocks,
        refusal,
        ..,
    ] = fields;
    let mut parts: Few<_> = match parts {
        Some(parts) => parts.into_iter().flatten().collect(),
        None => {
            let text = content.text().map(Part::Text);
            text.or_else(|| content.0.map(Part::note))
                .into_iter()
                .collect()
        }
    };
    parts.extend(refusal.text().map(Part::Text));
    match role.text().as_ref().map(Text::escaped) {
        Some("tool") => request.items.push(Item::Output {
            call_id: call_id.string().unwrap_or_default(),
            parts,
            is_error: false,
        }),
        Some("system" | "developer") => request.items.push(Item::Message(Role::Developer, parts)),
        Some("assistant") => {
            let text = reasoning_content.text().or(reasoning.text());
            let records = [details.entries(), thinking_blocks.entries()].concat();
            push_reasoning(request, records, &signatures, text);
            request.items.push(Item::Message(Role::Assistant, parts));
            request.items.extend(calls);
        }
        _ => request.items.push(Item::Message(Role::User, parts)),
    }
    Some(())
}

/// Clients return one or more of the three.
fn push_reasoning<'a>(
    request: &mut Request<'a>,
    records: Vec<Field<'a>>,
    signatures: &[Text<'a>],
    mut text: Option<Text<'a>>,
) {
    let mut sealed: Vec<_> = records
        .into_iter()
        .map(|record| (record.fields(["data"])[0].text(), record))
        .collect();
    if sealed.is_empty() {
        let envelopes = signatures
            .iter()
            .flat_map(|joined| joined.escaped().split(' '));
        sealed.extend(envelopes.map(|envelope| (Some(Text::plain(envelope)), Field::default())));
    }
    if sealed.is_empty() && text.is_some() {
        sealed.push((None, Field::default()));
    }
    for (envelope, record) in sealed {
        request.items.push(Item::Reasoning {
            envelope,
            readable: text.take().into_iter().collect(),
            record,
        });
    }
}

fn scan_call<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    signatures: &mut Vec<Text<'a>>,
) -> Option<Item<'a>> {
    let mut function = None;
    let [id, extra, custom, ..] = cursor.in_history(
        request,
        "messages.tool_calls",
        ["id", "extra_content", "custom", "function", "type", "index"],
        |cursor, request, name| match name {
            "function" => cursor.nested(&mut function, |cursor| {
                let holder = "messages.tool_calls.function";
                cursor.flat_in_history(request, holder, ["name", "arguments"])
            }),
            _ => cursor.field(),
        },
    )?;
    signatures.extend(extra.fields(["google"])[0].fields(["thought_signature"])[0].text());
    let (name, input) = match function {
        Some([name, arguments]) => (name, Input::Arguments(arguments)),
        None => {
            let [name, text] = custom.fields(["name", "input"]);
            (name, Input::Freeform(text))
        }
    };
    Some(Item::Call {
        id: id.string().unwrap_or_default(),
        tool: tool_named(name),
        input,
    })
}

/// The inner `None` is for earlier reasoning.
fn scan_part<'a>(cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<Option<Part<'a>>> {
    let mut held = None;
    let mut fields = [Field::default(); 4];
    let written = cursor.span(|cursor| {
        cursor.object(|cursor, name| {
            let known = ["type", "text", "refusal", "document_name"];
            if let Some(place) = known.iter().position(|known| *known == name) {
                fields[place] = cursor.field()?;
            } else if let Some(holder) = HOLDERS.into_iter().find(|holder| *holder == name) {
                held = scan_holder(cursor, request, holder)?.or(held);
            } else {
                let json = cursor.value()?;
                request
                    .unread
                    .add(Place::History, "messages.content", name, json);
            }
            Some(())
        })
    })?;
    let [kind, text, refusal, document_name] = fields;
    if let Some(text) = text.text().or(refusal.text()) {
        return Some(Some(Part::Text(text)));
    }
    if kind.0 == Some(r#""thinking""#) {
        return Some(None);
    }
    let Some((holder, [url, detail, file_data, filename, data, format])) = held else {
        return Some(Some(foreign(written)));
    };
    let Some(content) = url.text().or(file_data.text()).or(data.text()) else {
        return Some(Some(foreign(written)));
    };
    Some(Some(match holder {
        "image_url" => image(content, detail, written),
        "input_audio" => audio(content, format, written),
        "video_url" => media(content, "video/", "video/mp4", written),
        "audio_url" => media(content, "audio/", "audio/mpeg", written),
        _ => file(content, Field(filename.0.or(document_name.0)), written),
    }))
}

type Held<'a> = (&'static str, [Field<'a>; 6]);

/// The inner `None` is for null.
fn scan_holder<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    holder: &'static str,
) -> Option<Option<Held<'a>>> {
    let names = ["url", "detail", "file_data", "filename", "data", "format"];
    if cursor.peek()? == b'{' {
        let path = format!("messages.content.{holder}");
        return Some(Some((
            holder,
            cursor.flat_in_history(request, &path, names)?,
        )));
    }
    let mut fields = [Field::default(); 6];
    fields[0] = cursor.field()?;
    Some(fields[0].0.map(|_| (holder, fields)))
}

/// A film or a sound, whose address may not show which of its `family` of types it has.
fn media<'a>(url: Text<'a>, family: &str, usual: &'static str, written: &'a str) -> Part<'a> {
    let mut attachment = Attachment::at(url, written);
    if !attachment.media_type().starts_with(family) {
        attachment.stated_type = Some(usual.into());
    }
    Part::Attachment(Box::new(attachment))
}
