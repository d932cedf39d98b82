//! The items of `input`.

use std::borrow::Cow;

use super::content;
use super::tools::{TOOL_SEARCH, declare};
use crate::client::parsing::Settings;
use crate::conversation::envelope::{Envelope, Search, summary_in};
use crate::conversation::ids::{LONGEST_CALL_ID, is_own_item};
use crate::conversation::names::flat_name;
use crate::conversation::{
    FALLBACK_NOTE, Few, Input, Item, LOSS_ASIDE, Part, Place, Request, Role, ToolRef, ToolSource,
    Wire, is_own_note,
};
use crate::json::{Cursor, Field, Text};

const ASK_FOR_SUMMARY: &str = "Stop work and write a summary of this conversation. It will replace the history, so it must be \
    enough to carry on from: what the user wants and has ruled out, what was done and found, the files and commands that \
    matter, and what is left. Call no tool.";

/// The fields of every kind of item.
#[derive(Default)]
struct RawItem<'a> {
    kind: Field<'a>,
    id: Field<'a>,
    role: Field<'a>,
    content: Few<Part<'a>>,
    summary: Few<Part<'a>>,
    encrypted_content: Field<'a>,
    call_id: Field<'a>,
    name: Field<'a>,
    namespace: Field<'a>,
    arguments: Field<'a>,
    input: Field<'a>,
    action: Field<'a>,
    output: Few<Part<'a>>,
    tools: Field<'a>,
    written: &'a str,
}

impl<'a> RawItem<'a> {
    fn scan(&mut self, cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<()> {
        cursor.object(|cursor, name| {
            match name {
                "content" => self.content = content::scan(cursor, request, "input.content")?,
                "summary" => self.summary = content::scan(cursor, request, "input.summary")?,
                "output" => self.output = content::scan(cursor, request, "input.output")?,
                "type" => self.kind = cursor.field()?,
                "id" => self.id = cursor.field()?,
                "role" => self.role = cursor.field()?,
                "encrypted_content" => self.encrypted_content = cursor.field()?,
                "call_id" => self.call_id = cursor.field()?,
                "name" => self.name = cursor.field()?,
                "namespace" => self.namespace = cursor.field()?,
                "arguments" => self.arguments = cursor.field()?,
                "input" => self.input = cursor.field()?,
                "action" => self.action = cursor.field()?,
                "tools" => self.tools = cursor.field()?,
                "status" => drop(cursor.value()?),
                _ => {
                    let json = cursor.value()?;
                    request.unread.add(Place::History, "input", name, json);
                }
            }
            Some(())
        })
    }

    /// Whether it may need an edit before a provider of this wire takes it.
    fn is_strange(&self) -> bool {
        let inside = |field: Field<'a>| field.0.unwrap_or_default().trim_matches('"');
        let (kind, id) = (inside(self.kind), inside(self.id));
        let first_words = self.content.first().and_then(Part::text);
        Envelope::is_sealed(inside(self.encrypted_content))
            || is_own_item(id)
            || (kind == "reasoning" && id.is_empty() && self.encrypted_content.0.is_none())
            || (kind != "function_call" && id.starts_with("fc_"))
            || inside(self.call_id).len() > LONGEST_CALL_ID
            || first_words.is_some_and(|words| is_own_note(words.escaped()))
    }

    fn call(&self, name: Option<Cow<'a, str>>, input: Input<'a>) -> Item<'a> {
        Item::Call {
            id: self.call_id.string().unwrap_or_default(),
            tool: ToolRef {
                namespace: self.namespace.string(),
                name: name.unwrap_or(Cow::Borrowed("unnamed_tool")),
            },
            input,
        }
    }

    fn declare_tools(&self, request: &mut Request<'a>, source: ToolSource) {
        let as_tool =
            |tool| Settings::of(Wire::Responses, Place::Tools, "input.tools".into(), tool);
        let tools = self.tools.entries().into_iter().filter_map(as_tool);
        declare(request, tools.collect(), source);
    }
}

pub(super) fn scan_input<'a>(cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<()> {
    if cursor.peek()? == b'"' {
        let text = Part::Text(cursor.field()?.text()?);
        request.items.push(Item::Message(Role::User, [text].into()));
        return Some(());
    }
    cursor.array(|cursor| {
        let mut raw = RawItem::default();
        raw.written = cursor.span(|cursor| raw.scan(cursor, request))?;
        request.has_strange_items |= raw.is_strange();
        if let Some(item) = read_item(request, &mut raw) {
            request.items.push(item);
        }
        Some(())
    })
}

fn read_item<'a>(request: &mut Request<'a>, raw: &mut RawItem<'a>) -> Option<Item<'a>> {
    let is_only_an_id = raw.id.0.is_some() && raw.role.0.is_none() && raw.content.is_empty();
    let kind = raw.kind.string().unwrap_or(Cow::Borrowed(if is_only_an_id {
        "item_reference"
    } else {
        "message"
    }));
    let call_id = raw.call_id.string().unwrap_or_default();
    let arguments = Input::Arguments(raw.arguments);
    Some(match &*kind {
        "message" => return message(request, raw),
        "reasoning" => return reasoning(raw),
        "function_call" => raw.call(raw.name.string(), arguments),
        "function_call_output" | "custom_tool_call_output" | "local_shell_call_output" => {
            Item::Output {
                call_id,
                parts: std::mem::take(&mut raw.output),
                is_error: false,
            }
        }
        "item_reference" => {
            request
                .unread
                .add(Place::History, "input", &kind, raw.written);
            return None;
        }
        "custom_tool_call" => raw.call(raw.name.string(), Input::Freeform(raw.input)),
        "tool_search_call" => raw.call(Some(TOOL_SEARCH.into()), arguments),
        "local_shell_call" => raw.call(Some("local_shell".into()), Input::Arguments(raw.action)),
        "tool_search_output" => Item::Output {
            call_id,
            parts: [search_result(request, raw)].into(),
            is_error: false,
        },
        "additional_tools" => {
            request.is_in_codexs_terms = true;
            raw.declare_tools(request, ToolSource::History);
            return None;
        }
        "agent_message" => {
            request.is_in_codexs_terms = true;
            Item::Message(Role::User, std::mem::take(&mut raw.content))
        }
        "compaction" | "context_compaction" | "compaction_summary" => summary(request, raw, &kind),
        "compaction_trigger" => {
            request.is_in_codexs_terms = true;
            request.compacts = true;
            Item::Message(Role::User, [Part::note(ASK_FOR_SUMMARY)].into())
        }
        _ => Item::Foreign {
            kind,
            written: raw.written,
        },
    })
}

fn message<'a>(request: &mut Request<'a>, raw: &mut RawItem<'a>) -> Option<Item<'a>> {
    let role = match raw.role.string().as_deref() {
        Some("system" | "developer") => Role::Developer,
        Some("assistant") => Role::Assistant,
        _ => Role::User,
    };
    let parts = std::mem::take(&mut raw.content);
    if role == Role::Assistant
        && let Some(Part::Text(text)) = parts.first()
        && is_own_note(text.escaped())
    {
        request.knows_of_fallback |= text.escaped().starts_with(FALLBACK_NOTE);
        return None;
    }
    request.knows_of_fallback &= role != Role::User;
    Some(Item::Message(role, parts))
}

fn reasoning<'a>(raw: &RawItem<'a>) -> Option<Item<'a>> {
    let envelope = raw.encrypted_content.text();
    if let Some(search) = envelope
        .as_ref()
        .and_then(|sealed| Search::sealed_in(sealed.escaped()))
    {
        return Some(Item::Search(Box::new(search)));
    }
    let texts = |parts: &[Part<'a>]| -> Vec<Text<'a>> {
        parts.iter().filter_map(Part::text).cloned().collect()
    };
    let mut readable = texts(&raw.content);
    if readable.is_empty() {
        readable = texts(&raw.summary);
    }
    let is_our_aside = readable
        .first()
        .is_some_and(|text| text.escaped().starts_with(LOSS_ASIDE));
    (!is_our_aside).then_some(Item::Reasoning {
        envelope,
        readable,
        record: Field(Some(raw.written)),
    })
}

/// Any model can read a summary of ours, and only its own provider any other.
fn summary<'a>(request: &mut Request<'a>, raw: &RawItem<'a>, kind: &str) -> Item<'a> {
    let sealed = raw.encrypted_content.string();
    let summary = sealed.and_then(|sealed| summary_in(&sealed));
    let summary = summary.unwrap_or_else(|| {
        request.notices.give_up(
            &format!("input.{kind}"),
            "only the provider that wrote the summary can read it",
            "replaced another provider's compaction summary with a note".to_owned(),
        );
        "[Earlier turns were summarised by another provider, and the summary cannot be read here.]"
            .to_owned()
    });
    Item::Message(Role::User, [Part::note(&summary)].into())
}

/// Codex never adds found tools to `tools`, so they are declared from here.
fn search_result<'a>(request: &mut Request<'a>, raw: &RawItem<'a>) -> Part<'a> {
    let before = request.tools.len();
    raw.declare_tools(request, ToolSource::Found);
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
