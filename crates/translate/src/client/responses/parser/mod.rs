//! A Responses request, parsed without copying its text.

mod content;
mod items;
mod tools;

use crate::client::parsing::{RequestError, fault_in, source_of};
use crate::conversation::ToolSource;
use crate::conversation::Wire;
use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::conversation::{Effort, Format, Notices, Request};
use crate::json::{Cursor, Field};

const MEMBERS: [&str; 17] = [
    "presence_penalty",
    "frequency_penalty",
    "metadata",
    "model",
    "instructions",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "reasoning",
    "text",
    "stream",
    "temperature",
    "top_p",
    "max_output_tokens",
    "prompt_cache_key",
    "previous_response_id",
    "conversation",
];

#[derive(Deserialize)]
struct Reasoning {
    effort: Option<String>,
}

#[derive(Deserialize)]
struct TextOptions<'a> {
    #[serde(borrow)]
    format: Option<RawFormat<'a>>,
}

#[derive(Deserialize)]
struct RawFormat<'a> {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    strict: Option<bool>,
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
}

/// The members of a request beside `input`, in the order of [`MEMBERS`].
struct TopMembers<'a>([Field<'a>; MEMBERS.len()]);

impl<'a> TopMembers<'a> {
    fn field(&self, name: &str) -> Field<'a> {
        let place = MEMBERS.iter().position(|known| *known == name);
        place.map(|place| self.0[place]).unwrap_or_default()
    }

    fn typed<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>, RequestError> {
        let Some(json) = self.field(name).0 else {
            return Ok(None);
        };
        serde_json::from_str(json)
            .map(Some)
            .map_err(|error| RequestError::Shape(format!("in `{name}`, {error}")))
    }

    /// Zero is none.
    fn penalty(&self, name: &str) -> Option<f64> {
        self.field(name).parse().filter(|penalty| *penalty != 0.0)
    }

    fn effort(&self, notices: &mut Notices) -> Result<Option<Effort>, RequestError> {
        let Some(Reasoning { effort: Some(name) }) = self.typed("reasoning")? else {
            return Ok(None);
        };
        let effort = Effort::from_name(&name);
        if effort.is_none() {
            notices.add(format!("left out the unknown reasoning effort {name:.40}"));
        }
        Ok(effort)
    }

    fn format(&self) -> Result<Option<Format<'a>>, RequestError> {
        match self.typed("text")? {
            Some(TextOptions { format: Some(raw) }) if raw.kind != "text" => Ok(Some(Format {
                name: raw.name,
                strict: raw.strict,
                schema: raw.schema.map(Cow::Borrowed),
            })),
            _ => Ok(None),
        }
    }

    /// The one that asks for a stored conversation, if any does.
    fn needing_state(&self) -> Option<&'static str> {
        if self.field("previous_response_id").string().is_some() {
            return Some("previous_response_id");
        }
        self.field("conversation").0.map(|_| "conversation")
    }
}

pub fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let source = source_of(bytes)?;
    // The history is most of a request, so it is read during this one pass.
    let mut input = None;
    let members = Cursor::whole(source, |cursor| {
        cursor.fields_with(MEMBERS, |cursor, name| {
            if name == "input" {
                cursor.nested(&mut input, items::scan_input)
            } else {
                cursor.field()
            }
        })
    });
    let members = TopMembers(members.ok_or_else(|| {
        fault_in(
            source,
            "`input` as a string or a list of items, each a JSON object",
        )
    })?);
    let input = input.ok_or(RequestError::Missing("input"))?;

    let mut notices = Notices::default();
    let effort = members.effort(&mut notices)?;
    let model = members.typed::<String>("model")?;
    let instructions = members.field("instructions").text();
    let mut request = Request {
        model: model.filter(|model| !model.is_empty()).map(Cow::Owned),
        stream: members.typed("stream")?.unwrap_or(false),
        effort,
        cache_key: members.field("prompt_cache_key").string(),
        needs_state: input.needs_state.or(members.needing_state()),
        knows_of_fallback: input.knows_of_fallback,
        source,
        compacts: input.compacts,
        size: bytes.len(),
        instructions: instructions.filter(|text| !text.is_blank()),
        items: input.items,

        has_tool_list: members.field("tools").0.is_some(),
        tool_choice: tools::choice(members.field("tool_choice")),
        allowed_tools: tools::allowed(members.field("tool_choice")),
        presence_penalty: members.penalty("presence_penalty"),
        frequency_penalty: members.penalty("frequency_penalty"),
        metadata: members.field("metadata"),
        parallel_tool_calls: members.typed("parallel_tool_calls")?,
        format: members.format()?,
        temperature: members.typed("temperature")?,
        top_p: members.typed("top_p")?,
        max_output_tokens: members.typed("max_output_tokens")?,
        notices,
        wire: Wire::Responses,
        ..Request::default()
    };
    if tools::declare(&mut request, members.field("tools"), ToolSource::List).is_none() {
        let expected = "in `tools`, expected a list of tools, each a JSON object";
        return Err(RequestError::Shape(expected.to_owned()));
    }
    // What the history declared comes after `tools`, wherever `input` stood.
    request.tools.extend(input.tools);
    for notice in input.notices.iter() {
        request.notices.add(notice);
    }
    Ok(request)
}
