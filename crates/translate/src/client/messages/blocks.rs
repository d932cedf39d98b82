//! The `system` and the `messages` of a Messages request.

use crate::client::parsing::{foreign, tool_named};
use crate::conversation::{Attachment, Few, Input, Item, Part, Request, Role, Source};
use crate::json::{Cursor, Field, Text};

/// Claude Code's first system block. It is no instruction, and would void prompt caches.
const BILLING_LINE: &str = "x-anthropic-billing-header:";
const IN_MESSAGES: &str = "messages.content";
const BLOCK_MEMBERS: [&str; 16] = [
    "type",
    "text",
    "id",
    "name",
    "input",
    "tool_use_id",
    "content",
    "is_error",
    "source",
    "title",
    "context",
    "thinking",
    "signature",
    "data",
    "tool_name",
    "tool",
];

/// The members of any kind of block.
#[derive(Default)]
struct RawBlock<'a> {
    fields: [Field<'a>; BLOCK_MEMBERS.len()],
    /// What the list under `content` says.
    inner: Option<Few<Part<'a>>>,
    written: &'a str,
}

impl<'a> RawBlock<'a> {
    #[inline(always)]
    fn get(&self, name: &str) -> Field<'a> {
        let place = BLOCK_MEMBERS.iter().position(|known| *known == name);
        place.map(|place| self.fields[place]).unwrap_or_default()
    }

    fn kind(&self) -> &'a str {
        self.get("type").0.unwrap_or_default().trim_matches('"')
    }

    /// `content`, as a string or as blocks.
    fn take_content(&mut self) -> Few<Part<'a>> {
        let text = self.get("content").text().map(Part::Text);
        self.inner
            .take()
            .unwrap_or_else(|| text.into_iter().collect())
    }
}

/// Gives `take` each block of a list whose path is `holder`. A string stands for one block of text.
fn scan_blocks<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    holder: &'static str,
    take: &mut dyn FnMut(RawBlock<'a>, &mut Request<'a>),
) -> Option<()> {
    if cursor.peek()? != b'[' {
        let mut block = RawBlock::default();
        block.fields[1] = cursor.field()?;
        if block.fields[1].0.is_some() {
            block.fields[1].text()?;
            take(block, request);
        }
        return Some(());
    }
    cursor.array(|cursor| {
        let mut inner = None;
        let (fields, written) = cursor.with_span(|cursor| {
            cursor.in_history(request, holder, BLOCK_MEMBERS, |cursor, request, name| {
                if name != "content" {
                    return cursor.field();
                }
                cursor.nested_if(b'[', &mut inner, |cursor| {
                    scan_parts(cursor, request, "messages.content.content")
                })
            })
        })?;
        let block = RawBlock {
            fields,
            inner,
            written,
        };
        take(block, request);
        Some(())
    })
}

fn scan_parts<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    holder: &'static str,
) -> Option<Few<Part<'a>>> {
    let mut parts = Few::new();
    scan_blocks(cursor, request, holder, &mut |block, request| {
        add_parts(block, request, &mut parts)
    })?;
    Some(parts.into_iter().map(|part| part.held_by(holder)).collect())
}

pub(super) fn scan_system<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
) -> Option<Few<Part<'a>>> {
    let mut parts = scan_parts(cursor, request, "system")?;
    parts.retain(|part| {
        !part
            .text()
            .is_some_and(|text| text.escaped().starts_with(BILLING_LINE))
    });
    Some(parts)
}

pub(super) fn scan_message<'a>(cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<()> {
    let first = request.items.len();
    let [role, _] = cursor.in_history(
        request,
        "messages",
        ["role", "content"],
        |cursor, request, name| match name {
            "content" => {
                let mut add = |block, request: &mut Request<'a>| add_item(block, request, first);
                scan_blocks(cursor, request, IN_MESSAGES, &mut add).map(|()| Field::default())
            }
            _ => cursor.field(),
        },
    )?;
    // The role may stand after the content.
    let role = match role.string().as_deref() {
        Some("assistant") => Role::Assistant,
        Some("system") => Role::Developer,
        _ => return Some(()),
    };
    for item in &mut request.items[first..] {
        if let Item::Message(speaker, _) = item {
            *speaker = role;
        }
    }
    Some(())
}

/// `first` is the place of this message's first item.
fn add_item<'a>(mut block: RawBlock<'a>, request: &mut Request<'a>, first: usize) {
    let item = match block.kind() {
        "thinking" | "redacted_thinking" => Item::Reasoning {
            envelope: block.get("signature").text().or(block.get("data").text()),
            readable: block.get("thinking").text().into_iter().collect(),
            record: Field(Some(block.written)),
        },
        "tool_use" => Item::Call {
            id: block.get("id").string().unwrap_or_default(),
            tool: tool_named(block.get("name")),
            input: Input::Arguments(block.get("input")),
        },
        "tool_result" => Item::Output {
            call_id: block.get("tool_use_id").string().unwrap_or_default(),
            is_error: block.get("is_error").is_true(),
            parts: block.take_content(),
        },
        kind if kind.ends_with("_tool_use") || kind.ends_with("_tool_result") => Item::Foreign {
            kind: kind.into(),
            written: block.written,
        },
        _ => {
            let mut parts = Few::new();
            add_parts(block, request, &mut parts);
            if let Some(Item::Message(_, earlier)) = request.items[first..].last_mut() {
                return earlier.extend(parts);
            }
            Item::Message(Role::User, parts)
        }
    };
    request.items.push(item);
}

fn add_parts<'a>(mut block: RawBlock<'a>, request: &mut Request<'a>, parts: &mut Few<Part<'a>>) {
    if let Some(text) = block.get("text").text() {
        return parts.push(Part::Text(text));
    }
    let [kind_added, name_added] = block.get("tool").fields(["type", "name"]);
    let callable = |name: Field<'_>| {
        let name = name.string().unwrap_or_default();
        Part::note(&format!("This tool can now be called: {name}"))
    };
    match block.kind() {
        "image" | "document" => add_source(&block, request, parts),
        "search_result" => {
            parts.push(heading("Search result", &block, ["title", "source"]));
            parts.extend(block.take_content());
        }
        "compaction" if block.get("content").0.is_some() => {
            parts.push(Part::note("[A summary of the conversation so far]"));
            parts.extend(block.take_content());
        }
        "tool_reference" => parts.push(callable(block.get("tool_name"))),
        "tool_addition" if kind_added.0 == Some(r#""tool_reference""#) => {
            parts.push(callable(name_added))
        }
        _ => parts.push(foreign(block.written)),
    }
}

/// A line that says what the text after it is.
fn heading<const N: usize>(kind: &str, block: &RawBlock<'_>, names: [&str; N]) -> Part<'static> {
    let mut words = vec![kind.into()];
    words.extend(
        names
            .into_iter()
            .filter_map(|name| block.get(name).string()),
    );
    Part::note(&format!("[{}]", words.join(" | ")))
}

/// An image or a document.
fn add_source<'a>(block: &RawBlock<'a>, request: &mut Request<'a>, parts: &mut Few<Part<'a>>) {
    if block.get("title").0.or(block.get("context").0).is_some() {
        parts.push(heading("Document", block, ["title", "context"]));
    }
    let [kind, media_type, data, url, content] =
        block
            .get("source")
            .fields(["type", "media_type", "data", "url", "content"]);
    let source = match (kind.text().as_ref().map(Text::escaped), data.text()) {
        (Some("text"), Some(text)) => return parts.push(Part::Text(text)),
        (Some("content"), _) => {
            let holder = "messages.content.source.content";
            match content.scan(|cursor| scan_parts(cursor, request, holder)) {
                Some(inner) => return parts.extend(inner),
                None => Source::Foreign,
            }
        }
        (_, Some(data)) => Source::Inline(data),
        _ => url.text().map_or(Source::Foreign, Source::Address),
    };
    parts.push(Part::Attachment(Box::new(Attachment {
        is_image: block.kind() == "image",
        stated_type: media_type.string(),
        ..Attachment::new(source, block.written)
    })));
}
