//! The `messages` of a Chat Completions request.

use serde_json::json;
use serde_json::value::RawValue;

use crate::conversation::envelope::{Thought, ThoughtOrigin};
use crate::conversation::{AnsweredCall, Attachment, Part, Quirk, Source, Step, Turn};
use crate::json::{Field, Text, Writer};
use crate::provider::codec::{Prepared, write_file_name, write_url};

/// Gemini's documented stand-in for a call that it did not make.
pub(crate) const UNSIGNED: &str =
    r#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

enum ChatMessage<'c, 'a> {
    System(&'c [Text<'a>]),
    User(&'c [Part<'a>]),
    Assistant(&'c Step<'a>),
    Tool(&'c AnsweredCall<'a>),
}

pub(super) fn write(writer: &mut Writer, prepared: &Prepared<'_, '_>) {
    let conversation = prepared.conversation;
    let mut messages = Vec::new();
    messages.extend(
        (!conversation.system.is_empty()).then_some(ChatMessage::System(&conversation.system)),
    );
    for turn in &conversation.turns {
        match turn {
            Turn::User(parts) => messages.push(ChatMessage::User(parts)),
            Turn::Assistant(step) => {
                messages.push(ChatMessage::Assistant(step));
                messages.extend(step.exchanges.iter().map(ChatMessage::Tool));
            }
        }
    }
    // The end of the prompt, of the request before this one, and of this one.
    let last_reply = messages
        .iter()
        .rposition(|message| matches!(message, ChatMessage::Assistant(_)));
    let cache_marks = [
        0,
        last_reply.unwrap_or(0).saturating_sub(1),
        messages.len().saturating_sub(1),
    ];
    writer.array(messages.iter().enumerate(), |list, (index, message)| {
        let marked = prepared.target.quirks.marks_cache() && cache_marks.contains(&index);
        list.object(|members| match message {
            ChatMessage::System(texts) => {
                members.key("role").raw(r#""system""#);
                write_texts(members, texts.iter(), marked);
            }
            ChatMessage::User(parts) => {
                members.key("role").raw(r#""user""#);
                write_parts(members, parts, marked, prepared);
            }
            ChatMessage::Assistant(step) => write_step(members, step, prepared),
            ChatMessage::Tool(exchange) => {
                members.key("role").raw(r#""tool""#);
                members.key("tool_call_id").word(&exchange.call.id);
                write_parts(members, &exchange.result_parts(), marked, prepared);
            }
        });
    });
}

fn write_texts<'t>(message: &mut Writer, texts: impl Iterator<Item = &'t Text<'t>>, marked: bool) {
    let content = message.key("content");
    if marked {
        content.array([texts], |list, texts| {
            write_text_part(list, texts, |part| mark(part, true))
        });
    } else {
        content.paragraphs(texts);
    }
}

fn write_text_part<'t, 'a: 't>(
    list: &mut Writer,
    texts: impl IntoIterator<Item = &'t Text<'a>>,
    more: impl FnOnce(&mut Writer),
) {
    list.object(|part| {
        part.key("type").value("text");
        part.key("text").paragraphs(texts);
        more(part);
    });
}

fn mark(part: &mut Writer, marked: bool) {
    if marked {
        part.key("cache_control").raw(r#"{"type":"ephemeral"}"#);
    }
}

/// A plain string wherever possible: it is the one form that every template renders.
fn write_parts(
    message: &mut Writer,
    parts: &[Part<'_>],
    marked: bool,
    prepared: &Prepared<'_, '_>,
) {
    if !parts.iter().any(Part::is_attachment) {
        return write_texts(message, parts.iter().filter_map(Part::text), marked);
    }
    let last_text = parts.iter().rposition(|part| !part.is_attachment());
    message
        .key("content")
        .array(parts.iter().enumerate(), |list, (index, part)| match part {
            Part::Text(text) => write_text_part(list, [text], |part| {
                mark(part, marked && last_text == Some(index))
            }),
            Part::Attachment(attachment) => write_attachment(list, attachment, prepared),
        });
}

fn write_attachment(list: &mut Writer, attachment: &Attachment<'_>, prepared: &Prepared<'_, '_>) {
    if let Some(written) = prepared.as_written(attachment) {
        return list.raw(written);
    }
    let (family, subtype) = attachment.media_type().split_once('/').unwrap_or_default();
    let kind = match (family, &attachment.source) {
        _ if attachment.is_image => "image_url",
        ("audio", Source::Inline(_)) => "input_audio",
        ("audio", _) => "audio_url",
        ("video", _) => "video_url",
        _ => "file",
    };
    list.object(|part| {
        part.key("type").word(kind);
        part.key(kind).object(|held| match kind {
            "input_audio" => {
                held.key("data").joined(&[attachment.content()]);
                held.key("format").word(match subtype {
                    "mpeg" => "mp3",
                    other => other.trim_start_matches("x-"),
                });
            }
            "file" => {
                write_file_name(held.key("filename"), attachment);
                write_url(held.key("file_data"), attachment);
            }
            _ => {
                write_url(held.key("url"), attachment);
                match attachment.detail.as_deref() {
                    _ if prepared.has(Quirk::NoOptionalFields) => {}
                    Some("low") => held.key("detail").value("low"),
                    Some("high" | "original") => held.key("detail").value("high"),
                    _ => {}
                }
            }
        });
    });
}

fn write_step(members: &mut Writer, step: &Step<'_>, prepared: &Prepared<'_, '_>) {
    let quirks = prepared.target.quirks;
    members.key("role").raw(r#""assistant""#);
    let thought = step
        .thought
        .as_ref()
        .filter(|_| !quirks.has(Quirk::NoReasoningReplay));
    write_content(members, step, thought, prepared);
    let field = thought.and_then(|thought| match thought.origin {
        ThoughtOrigin::ReasoningContent => Some("reasoning_content"),
        ThoughtOrigin::Reasoning => Some("reasoning"),
        ThoughtOrigin::ReasoningText => Some("reasoning_text"),
        ThoughtOrigin::ThinkTags | ThoughtOrigin::ContentPart | ThoughtOrigin::Display => None,
    });
    if let Some((field, thought)) = field.zip(thought) {
        members.key(field).value(&thought.text);
    }
    if quirks.has(Quirk::ReasoningRequired) && field != Some("reasoning_content") {
        let writer = members.key("reasoning_content");
        match &step.thought {
            Some(thought) => writer.value(&thought.text),
            None if step.foreign_thought.iter().all(Text::is_blank) => {
                writer.value(Step::LOST_REASONING)
            }
            None => writer.paragraphs(&step.foreign_thought),
        }
    }
    if !step.details.is_empty() && !quirks.has(Quirk::NoReasoningReplay) {
        let is_claudes = |detail: &&RawValue| {
            Field(Some(detail.get())).fields(["type"])[0]
                .string()
                .is_some_and(|kind| kind.ends_with("thinking"))
        };
        let (blocks, details): (Vec<_>, Vec<_>) =
            step.details.iter().map(Box::as_ref).partition(is_claudes);
        if !details.is_empty() {
            members.key("reasoning_details").value(&details);
        }
        if !blocks.is_empty() {
            members.key("thinking_blocks").value(&blocks);
        }
    }
    if let Some(signature) = &step.signature {
        members.key("extra_content").value(signature);
    }
    if !step.exchanges.is_empty() {
        members.key("tool_calls").array(
            step.exchanges.iter().enumerate(),
            |list, (index, exchange)| {
                let stand_in =
                    (index == 0 && quirks.has(Quirk::SignatureRequired)).then_some(UNSIGNED);
                write_call(list, exchange, prepared, stand_in);
            },
        );
    }
}

fn write_content(
    message: &mut Writer,
    step: &Step<'_>,
    thought: Option<&Thought>,
    prepared: &Prepared<'_, '_>,
) {
    let is_in_content = thought.is_some_and(|thought| {
        matches!(
            thought.origin,
            ThoughtOrigin::ThinkTags | ThoughtOrigin::ContentPart
        )
    });
    if !is_in_content && !step.texts.is_empty() {
        return write_texts(message, step.texts.iter(), false);
    }
    let (writer, quirks) = (message.key("content"), prepared.target.quirks);
    match thought.map(|thought| (thought.origin, &thought.text)) {
        Some((ThoughtOrigin::ThinkTags, text)) => {
            let tagged = Text::plain(&format!("<think>\n{}\n</think>", text.trim_matches('\n')));
            writer.paragraphs([&tagged].into_iter().chain(&step.texts));
        }
        Some((ThoughtOrigin::ContentPart, text)) => writer.array([text], |list, text| {
            list.value(
                &json!({ "type": "thinking", "thinking": [{ "type": "text", "text": text }] }),
            );
            if !step.texts.is_empty() {
                write_text_part(list, &step.texts, |_| {});
            }
        }),
        _ if quirks.has(Quirk::FilledContent) => writer.value("I will use a tool."),
        _ if quirks.has(Quirk::NullContent) => writer.raw("null"),
        _ => writer.value(""),
    }
}

fn write_call(
    list: &mut Writer,
    exchange: &AnsweredCall<'_>,
    prepared: &Prepared<'_, '_>,
    stand_in: Option<&str>,
) {
    list.object(|call| {
        call.key("id").word(&exchange.call.id);
        call.key("type").raw(r#""function""#);
        call.key("function").object(|function| {
            function
                .key("name")
                .word(&prepared.tools.wire_name(&exchange.call.tool));
            function.key("arguments").text(&exchange.call.arguments);
        });
        if let Some(signature) = exchange
            .signature
            .as_ref()
            .map(|raw| raw.get())
            .or(stand_in)
        {
            call.key("extra_content").raw(signature);
        }
    });
}
