//! The items of `input`.

use crate::client::parsing::{arguments, wrapped};
use crate::conversation::ToolSource;
use crate::conversation::envelope::Search;
use std::borrow::Cow;

use super::content::RawContent;
use super::tools::{TOOL_SEARCH, declare};
use crate::conversation::envelope::summary_in;
use crate::conversation::names::flat_name;
use crate::conversation::{
    Call, FALLBACK_NOTE, FREEFORM_ARGUMENT, Item, LOSS_ASIDE, OWN_NOTES, Part, Request, Role,
    ToolRef,
};
use crate::json::{Cursor, Field, Text};

const ASK_FOR_SUMMARY: &str = "Stop work and write a summary of this conversation. It will replace the history, so it must be \
    enough to carry on from: what the user wants and has ruled out, what was done and found, the files and commands that \
    matter, and what is left. Call no tool.";

/// The fields of every kind of item.
#[derive(Default)]
struct RawItem<'a> {
    kind: Field<'a>,
    role: Field<'a>,
    content: RawContent<'a>,
    summary: RawContent<'a>,
    encrypted_content: Field<'a>,
    call_id: Field<'a>,
    name: Field<'a>,
    namespace: Field<'a>,
    arguments: Field<'a>,
    input: Field<'a>,
    action: Field<'a>,
    output: RawContent<'a>,
    tools: Field<'a>,
}

impl<'a> RawItem<'a> {
    fn scan(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        cursor.object(|cursor, name| {
            let field = match name {
                "content" => return self.content.scan(cursor),
                "summary" => return self.summary.scan(cursor),
                "output" => return self.output.scan(cursor),
                "type" => &mut self.kind,
                "role" => &mut self.role,
                "encrypted_content" => &mut self.encrypted_content,
                "call_id" => &mut self.call_id,
                "name" => &mut self.name,
                "namespace" => &mut self.namespace,
                "arguments" => &mut self.arguments,
                "input" => &mut self.input,
                "action" => &mut self.action,
                "tools" => &mut self.tools,
                _ => &mut Field::default(),
            };
            cursor.field().map(|read| *field = read)
        })
    }
}

/// A request that has nothing but this `input`.
pub(super) fn scan_input<'a>(cursor: &mut Cursor<'a>) -> Option<Request<'a>> {
    let mut request = Request::default();
    if cursor.peek()? == b'"' {
        request.items.push(Item::Message(
            Role::User,
            [Part::Text(cursor.field()?.text()?)].into(),
        ));
        return Some(request);
    }
    cursor.array(|cursor| {
        let mut raw = RawItem::default();
        raw.scan(cursor)?;
        if let Some(item) = read_item(&mut request, &raw) {
            request.items.push(item);
        }
        Some(())
    })?;
    Some(request)
}

fn read_item<'a>(request: &mut Request<'a>, raw: &RawItem<'a>) -> Option<Item<'a>> {
    let kind = raw.kind.string().unwrap_or(Cow::Borrowed("message"));
    let call_id = raw.call_id.string().unwrap_or_default();
    let call = |name: Option<Cow<'a, str>>, arguments| {
        let tool = ToolRef {
            namespace: raw.namespace.string(),
            name: name.unwrap_or(Cow::Borrowed("unnamed_tool")),
        };
        Item::Call(Call {
            id: call_id.clone(),
            tool,
            arguments,
        })
    };
    Some(match &*kind {
        "message" => return message(request, raw),
        "agent_message" => Item::Message(Role::User, raw.content.parts(&mut request.notices)),
        "reasoning" => return reasoning(request, raw),
        // It has no results. Those of our own searches are in the next item.
        "web_search_call" => return None,
        "function_call" => call(raw.name.string(), arguments(request, raw.arguments)),
        "custom_tool_call" => call(
            raw.name.string(),
            wrapped(FREEFORM_ARGUMENT, &raw.input.text().unwrap_or_default()),
        ),
        "tool_search_call" => call(Some(TOOL_SEARCH.into()), arguments(request, raw.arguments)),
        "local_shell_call" => call(Some("local_shell".into()), arguments(request, raw.action)),
        "function_call_output" | "custom_tool_call_output" | "local_shell_call_output" => {
            Item::Output {
                call_id,
                parts: raw.output.parts(&mut request.notices),
            }
        }
        "tool_search_output" => Item::Output {
            call_id,
            parts: [search_result(request, raw)].into(),
        },
        "additional_tools" => {
            declare(request, raw.tools, ToolSource::History);
            return None;
        }
        "compaction" | "context_compaction" | "compaction_summary" => {
            let summary = summary(request, raw);
            Item::Message(Role::User, [Part::note(&summary)].into())
        }
        "compaction_trigger" => {
            request.compacts = true;
            Item::Message(Role::User, [Part::note(ASK_FOR_SUMMARY)].into())
        }
        "item_reference" => {
            request.needs_state = Some("item_reference");
            return None;
        }
        _ => {
            request
                .notices
                .add(format!("left out a history item of type {kind:.40}"));
            return None;
        }
    })
}

fn message<'a>(request: &mut Request<'a>, raw: &RawItem<'a>) -> Option<Item<'a>> {
    let role = match raw.role.string().as_deref() {
        Some("system" | "developer") => Role::Developer,
        Some("assistant") => Role::Assistant,
        _ => Role::User,
    };
    let parts = raw.content.parts(&mut request.notices);
    if role == Role::Assistant
        && let Some(Part::Text(text)) = parts.first()
        && let Some(start) = OWN_NOTES
            .into_iter()
            .find(|start| text.escaped().starts_with(start))
    {
        request.knows_of_fallback |= start == FALLBACK_NOTE;
        return None;
    }
    request.knows_of_fallback &= role != Role::User;
    Some(Item::Message(role, parts))
}

fn reasoning<'a>(request: &mut Request<'a>, raw: &RawItem<'a>) -> Option<Item<'a>> {
    let envelope = raw.encrypted_content.text();
    if let Some(search) = envelope
        .as_ref()
        .and_then(|sealed| Search::sealed_in(sealed.escaped()))
    {
        return Some(Item::Search(Box::new(search)));
    }
    let readable = readable(request, raw);
    let is_our_aside = readable
        .first()
        .is_some_and(|text| text.escaped().starts_with(LOSS_ASIDE));
    (!is_our_aside).then_some(Item::Reasoning { envelope, readable })
}

fn summary(request: &mut Request<'_>, raw: &RawItem<'_>) -> String {
    if let Some(summary) = raw
        .encrypted_content
        .string()
        .and_then(|sealed| summary_in(&sealed))
    {
        return summary;
    }
    request
        .notices
        .add("replaced another provider's compaction summary with a note");
    "[Earlier turns were summarised by another provider, and the summary cannot be read here.]"
        .to_owned()
}

fn readable<'a>(request: &mut Request<'a>, raw: &RawItem<'a>) -> Vec<Text<'a>> {
    let mut texts = |content: &RawContent<'a>| -> Vec<_> {
        content
            .parts(&mut request.notices)
            .iter()
            .filter_map(Part::text)
            .cloned()
            .collect()
    };
    Some(texts(&raw.content))
        .filter(|content| !content.is_empty())
        .unwrap_or_else(|| texts(&raw.summary))
}

/// Codex never adds found tools to `tools`, so they are declared from here.
fn search_result<'a>(request: &mut Request<'a>, raw: &RawItem<'a>) -> Part<'a> {
    let before = request.tools.len();
    declare(request, raw.tools, ToolSource::Found);
    let names: Vec<_> = request.tools[before..]
        .iter()
        .map(|found| flat_name(&found.tool))
        .collect();
    if names.is_empty() {
        Part::note("No tools matched.")
    } else {
        Part::note(&format!(
            "These tools can now be called: {}",
            names.join(", ")
        ))
    }
}
