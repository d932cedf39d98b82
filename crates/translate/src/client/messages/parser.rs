//! A Messages request, parsed without copying its text.

use std::borrow::Cow;

use crate::client::parsing::{
    RequestError, Settings, anchor_of, arguments, data_url, declare, effort_named, fault_in, file,
    leave_out, note_in_place_of, source_of, tool_named,
};
use crate::conversation::{
    Call, Effort, Few, Format, Holder, Item, Others, Part, Request, Role, Shape, ToolChoice, Wire,
};
use crate::json::{Cursor, Field, Text};

/// Claude Code's first system block. It is no instruction, and would void prompt caches.
const BILLING_LINE: &str = "x-anthropic-billing-header:";
const BLOCK_MEMBERS: [&str; 12] = [
    "type",
    "text",
    "id",
    "name",
    "input",
    "tool_use_id",
    "content",
    "source",
    "thinking",
    "signature",
    "data",
    "tool_name",
];

struct RawBlock<'a> {
    fields: [Field<'a>; BLOCK_MEMBERS.len()],
    others: Others<'a>,
    /// Those of a tool's result.
    inner: Option<Vec<RawBlock<'a>>>,
    source: Option<[Field<'a>; 4]>,
}

/// A string stands for one block of text.
fn scan_blocks<'a>(cursor: &mut Cursor<'a>) -> Option<Vec<RawBlock<'a>>> {
    if cursor.peek()? != b'[' {
        let mut fields = [Field::default(); BLOCK_MEMBERS.len()];
        fields[1] = cursor
            .field()
            .filter(|text| text.0.is_none() || text.text().is_some())?;
        return Some(
            fields[1]
                .0
                .map(|_| RawBlock {
                    fields,
                    others: Vec::new(),
                    inner: None,
                    source: None,
                })
                .into_iter()
                .collect(),
        );
    }
    cursor.items(|cursor| {
        let (mut inner, mut source) = (None, None);
        let (fields, others) =
            cursor.fields_and_others(BLOCK_MEMBERS, |cursor, name| match name {
                "content" => cursor.nested_if(b'[', &mut inner, scan_blocks),
                "source" => cursor.nested_if(b'{', &mut source, |cursor| {
                    cursor.fields(["type", "media_type", "data", "url"])
                }),
                _ => cursor.field(),
            })?;
        Some(RawBlock {
            fields,
            others,
            inner,
            source,
        })
    })
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let source = source_of(bytes)?;
    let mut request = Request {
        wire: Wire::Anthropic,
        size: bytes.len(),
        ..Request::default()
    };
    let (mut system, mut history) = (None, None);
    let scanned = Cursor::whole(source, |cursor| {
        cursor.fields_and_others(["system", "messages"], |cursor, name| match name {
            "system" => cursor.nested(&mut system, scan_blocks),
            _ => cursor.nested(&mut history, |cursor| {
                cursor.array(|cursor| scan_message(cursor, &mut request))
            }),
        })
    });
    let (_, others) = scanned.ok_or_else(|| {
        fault_in(
            source,
            "`messages` as a list of objects, and each content as a string or a list of blocks",
        )
    })?;
    history.ok_or(RequestError::Missing("messages"))?;
    let is_an_instruction = |block: &RawBlock<'_>| {
        !block.fields[1]
            .text()
            .is_some_and(|text| text.escaped().starts_with(BILLING_LINE))
    };
    let system: Few<_> = system
        .into_iter()
        .flatten()
        .filter(is_an_instruction)
        .map(|block| part(block, &mut request))
        .collect();
    request
        .items
        .insert(0, Item::Message(Role::Developer, system));
    read_settings(Settings(others), &mut request)?;
    Ok(request)
}

fn read_settings<'a>(
    mut settings: Settings<'a>,
    request: &mut Request<'a>,
) -> Result<(), RequestError> {
    request.model = settings.model()?;
    request.stream = settings.typed("stream")?.unwrap_or(false);
    request.max_output_tokens = settings.typed("max_tokens")?;
    request.temperature = settings.typed("temperature")?;
    request.top_p = settings.typed("top_p")?;
    request.stop_sequences = settings.stop_sequences("stop_sequences")?;

    let [effort, format] = settings.take("output_config").fields(["effort", "format"]);
    let effort = effort_named(effort, &mut request.notices);
    let [thinking, budget] = settings.take("thinking").fields(["type", "budget_tokens"]);
    let thinking = thinking.string();
    request.effort = match thinking.as_deref() {
        Some("disabled") => Some(Effort::None),
        Some(_) => effort
            .or(budget.parse().map(Effort::of_budget))
            .or(Some(Effort::High)),
        None => effort,
    };
    request.hides_reasoning = thinking.is_none_or(|kind| kind == "disabled");
    let [schema] = Field(format.0.or(settings.take("output_format").0)).fields(["schema"]);
    request.format = schema.parse().map(|schema| Format {
        name: None,
        strict: None,
        schema: Some(Cow::Borrowed(schema)),
    });

    let [choice, name, one_at_a_time] =
        settings
            .take("tool_choice")
            .fields(["type", "name", "disable_parallel_tool_use"]);
    request.parallel_tool_calls = (one_at_a_time.0 == Some("true")).then_some(false);
    request.tool_choice = match choice.string().as_deref() {
        Some("any") => ToolChoice::Required,
        Some("none") => ToolChoice::None,
        Some("tool") => ToolChoice::Named(tool_named(name)),
        _ => ToolChoice::Auto,
    };
    read_tools(settings.objects("tools")?, request)?;
    settings.keep_the_rest(
        Holder::Body,
        &["anthropic_version", "output_format"],
        request,
    );
    Ok(())
}

fn read_tools<'a>(tools: Vec<Settings<'a>>, request: &mut Request<'a>) -> Result<(), RequestError> {
    let mut of_servers = Vec::new();
    for mut tool in tools {
        if let Some(kind) = tool.take("type").string().filter(|kind| kind != "custom") {
            of_servers.push(kind.into_owned());
            continue;
        }
        // Every tool is offered at once, so none has to be looked up.
        tool.take("defer_loading");
        tool.take("eager_input_streaming");
        let strict = tool
            .0
            .iter()
            .any(|(name, value)| name == "strict" && *value == "true");
        let shape = Shape::Function {
            parameters: tool.take("input_schema"),
            strict,
        };
        let anchor = declare(request, tool.take("name"), tool.take("description"), shape);
        request.kept.keep(Holder::Tool, anchor, tool.0);
    }
    leave_out(request, &of_servers)
}

fn scan_message<'a>(cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<()> {
    let mut blocks = None;
    let [role] = cursor.fields_with(["role"], |cursor, name| {
        if name == "content" {
            cursor.nested(&mut blocks, scan_blocks)
        } else {
            cursor.field()
        }
    })?;
    let role = match role.string().as_deref() {
        Some("assistant") => Role::Assistant,
        Some("system") => Role::Developer,
        _ => Role::User,
    };
    let mut parts = Few::new();
    for block in blocks.unwrap_or_default() {
        let [
            kind,
            _,
            id,
            name,
            input,
            _,
            _,
            _,
            thinking,
            signature,
            data,
            _,
        ] = block.fields;
        let item = match kind.text().as_ref().map(Text::escaped) {
            Some("thinking") => Item::Reasoning {
                envelope: signature.text(),
                readable: thinking.text().into_iter().collect(),
            },
            Some("redacted_thinking") => Item::Reasoning {
                envelope: data.text(),
                readable: Vec::new(),
            },
            Some("tool_use") => {
                let call = Call {
                    id: id.string().unwrap_or_default(),
                    tool: tool_named(name),
                    arguments: arguments(request, input),
                };
                request
                    .kept
                    .keep(Holder::Call, anchor_of(&call.tool), block.others);
                Item::Call(call)
            }
            Some("tool_result") => result(block, request),
            _ => {
                parts.push(part(block, request));
                continue;
            }
        };
        if !parts.is_empty() {
            request
                .items
                .push(Item::Message(role, std::mem::take(&mut parts)));
        }
        request.items.push(item);
    }
    request
        .items
        .extend((!parts.is_empty()).then(|| Item::Message(role, parts)));
    Some(())
}

fn result<'a>(block: RawBlock<'a>, request: &mut Request<'a>) -> Item<'a> {
    let [_, _, _, _, _, call_id, content, ..] = block.fields;
    let call_id = call_id.string().unwrap_or_default();
    if !block.others.is_empty() {
        // Its call is among the last items. The bound keeps a crafted history from taking long.
        let call = request
            .items
            .iter()
            .rev()
            .take(256)
            .find_map(|item| match item {
                Item::Call(call) if call.id == call_id => anchor_of(&call.tool),
                _ => None,
            });
        request.kept.keep(Holder::Result, call, block.others);
    }
    let parts = match block.inner {
        Some(blocks) => blocks
            .into_iter()
            .map(|block| part(block, request))
            .collect(),
        None => content.text().map(Part::Text).into_iter().collect(),
    };
    Item::Output { call_id, parts }
}

fn part<'a>(block: RawBlock<'a>, request: &mut Request<'a>) -> Part<'a> {
    let [kind, text, .., tool_name] = block.fields;
    if let Some(text) = text.text() {
        request
            .kept
            .keep(Holder::Part, Some(text.escaped()), block.others);
        return Part::Text(text);
    }
    request.kept.keep(Holder::Part, None, block.others);
    let [origin, media_type, data, url] = block.source.unwrap_or_default();
    let url = url
        .text()
        .or_else(|| Some(data_url(media_type, &data.text()?)));
    match (&*kind.string().unwrap_or_default(), url) {
        ("document", Some(_)) if origin.0 == Some(r#""text""#) => {
            Part::Text(data.text().unwrap_or_default())
        }
        ("document", Some(url)) => file(url, Text::plain("document.pdf")),
        ("image", Some(url)) => Part::Image { url, detail: None },
        ("tool_reference", _) => Part::note(&format!(
            "This tool can now be called: {}",
            tool_name.string().unwrap_or_default()
        )),
        (kind, _) => note_in_place_of(kind, &mut request.notices),
    }
}
