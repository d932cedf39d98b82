//! The `messages` of a Messages request. Roles alternate, and a step's results open the next user
//! message.

use std::collections::VecDeque;

use serde_json::value::RawValue;

use super::decode::{CALL_PLACE, TEXT_PLACE};
use crate::conversation::{AnsweredCall, Part, Quirk, Source, Step, Turn};
use crate::json::{Text, Writer};
use crate::provider::codec::Prepared;

enum ContentBlock<'c, 'a> {
    Part(&'c Part<'a>),
    Result(&'c AnsweredCall<'a>),
    Thinking(&'c RawValue),
    Text(Text<'c>),
    Call(&'c AnsweredCall<'a>),
}

impl ContentBlock<'_, '_> {
    fn is_users(&self) -> bool {
        matches!(self, Self::Part(_) | Self::Result(_))
    }
}

/// Thinking goes back where it stood among the text and calls.
fn blocks_of<'c, 'a>(step: &'c Step<'a>, replays_thinking: bool) -> Vec<ContentBlock<'c, 'a>> {
    let mut texts: VecDeque<Text<'c>> = step.texts.iter().cloned().collect();
    let mut calls = step.exchanges.iter().map(ContentBlock::Call);
    let mut blocks = Vec::new();
    for detail in step.details.iter().filter(|_| replays_thinking) {
        match (detail.get(), detail.get().parse()) {
            (TEXT_PLACE, _) => blocks.extend(texts.pop_front().map(ContentBlock::Text)),
            (_, Ok(length)) => {
                blocks.extend(take_start(&mut texts, length).map(ContentBlock::Text))
            }
            // Text after a call would part it from its result.
            (CALL_PLACE, _) => {
                blocks.extend(texts.drain(..).map(ContentBlock::Text).chain(calls.next()))
            }
            _ => blocks.push(ContentBlock::Thinking(detail)),
        }
    }
    blocks.extend(texts.into_iter().map(ContentBlock::Text).chain(calls));
    blocks.extend(step.exchanges.iter().map(ContentBlock::Result));
    blocks
}

/// The client got as one message what the model wrote as several blocks.
fn take_start<'c>(texts: &mut VecDeque<Text<'c>>, length: usize) -> Option<Text<'c>> {
    let whole = texts.pop_front()?;
    let decoded = whole.decode();
    match decoded.split_at_checked(length) {
        Some((start, rest)) if !start.trim().is_empty() && !rest.trim().is_empty() => {
            texts.push_front(Text::plain(rest));
            Some(Text::plain(start))
        }
        _ => Some(whole),
    }
}

pub(super) fn write(writer: &mut Writer, prepared: &Prepared<'_, '_>) {
    let blocks = prepared
        .conversation
        .turns
        .iter()
        .flat_map(|turn| match turn {
            Turn::User(parts) => parts.iter().map(ContentBlock::Part).collect(),
            Turn::Assistant(step) => blocks_of(step, !prepared.has(Quirk::NoReasoningReplay)),
        });
    let blocks: Vec<_> = blocks.collect();
    let messages: Vec<_> = blocks
        .chunk_by(|one, next| one.is_users() == next.is_users())
        .collect();
    writer.array(messages.iter().enumerate(), |list, (index, blocks)| {
        // The ends of this request and of the one before it.
        let is_marked =
            prepared.target.quirks.marks_cache() && [1, 3].contains(&(messages.len() - index));
        list.object(|message| {
            message.key("role").value(if blocks[0].is_users() {
                "user"
            } else {
                "assistant"
            });
            message
                .key("content")
                .array(blocks.iter().enumerate(), |list, (place, block)| {
                    write_one(
                        list,
                        block,
                        prepared,
                        is_marked && place + 1 == blocks.len(),
                    );
                });
        });
    });
}

pub(super) fn write_system(writer: &mut Writer, prepared: &Prepared<'_, '_>) {
    let texts = &prepared.conversation.system;
    writer.array([texts], |list, texts| {
        write_block(
            list,
            "text",
            prepared.target.quirks.marks_cache(),
            |block| block.key("text").paragraphs(texts),
        )
    });
}

fn write_text(list: &mut Writer, text: &Text<'_>, is_marked: bool) {
    write_block(list, "text", is_marked, |block| {
        block.key("text").text(text)
    });
}

fn write_block(list: &mut Writer, kind: &str, is_marked: bool, members: impl FnOnce(&mut Writer)) {
    list.object(|block| {
        block.key("type").word(kind);
        members(block);
        if is_marked {
            block.key("cache_control").raw(r#"{"type":"ephemeral"}"#);
        }
    });
}

fn write_one(
    list: &mut Writer,
    block: &ContentBlock<'_, '_>,
    prepared: &Prepared<'_, '_>,
    is_marked: bool,
) {
    match block {
        ContentBlock::Thinking(signed) => list.raw(signed.get()),
        ContentBlock::Text(text) => write_text(list, text, false),
        ContentBlock::Part(part) => write_part(list, part, is_marked),
        ContentBlock::Call(AnsweredCall { call, .. }) => {
            write_block(list, "tool_use", false, |block| {
                block.key("id").word(&call.id);
                block
                    .key("name")
                    .word(&prepared.tools.wire_name(&call.tool));
                block.key("input").raw(&call.arguments.decode());
            })
        }
        ContentBlock::Result(exchange) => write_block(list, "tool_result", is_marked, |block| {
            block.key("tool_use_id").word(&exchange.call.id);
            block
                .key("content")
                .array(&*exchange.result_parts(), |list, part| {
                    write_part(list, part, false)
                });
            if exchange.is_error {
                block.key("is_error").value(&true);
            }
        }),
    }
}

fn write_part(list: &mut Writer, part: &Part<'_>, is_marked: bool) {
    let attachment = match part {
        Part::Text(text) => return write_text(list, text, is_marked),
        Part::Attachment(attachment) => attachment,
    };
    // Any other is written anew, since a mark of the client's would be one too many beside ours.
    if matches!(attachment.source, Source::Foreign) {
        return list.raw(attachment.written);
    }
    let kind = if attachment.is_image {
        "image"
    } else {
        "document"
    };
    write_block(list, kind, is_marked, |block| {
        block.key("source").object(|source| {
            if let Source::Inline(data) = &attachment.source {
                source.key("type").value("base64");
                source.key("media_type").word(attachment.media_type());
                source.key("data").text(data);
            } else {
                source.key("type").value("url");
                source.key("url").joined(&[attachment.content()]);
            }
        });
        if let Some(name) = &attachment.name {
            block.key("title").text(name);
        }
    });
}
