//! A Responses request, parsed without copying its text.

mod content;
mod items;
mod tools;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::conversation::{Effort, Format, Notices, Request};
use crate::json::{Cursor, DEEPEST, Field};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request is not UTF-8")]
    Encoding,
    #[error("the request is not a Responses request: {0}")]
    Shape(String),
    #[error(
        "`{0}` is not supported: no conversation is stored here, so send the whole history in `input`"
    )]
    NeedsState(&'static str),
    #[error("`input` is missing")]
    NoInput,
}

const MEMBERS: [&str; 14] = [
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

pub fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let json = simdutf8::basic::from_utf8(bytes).map_err(|_| RequestError::Encoding)?;
    let source = json.trim_start_matches('\u{feff}');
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
    let members = members.ok_or_else(|| RequestError::Shape(fault_in(source)))?;
    let member = |name| {
        NamedField(
            name,
            MEMBERS
                .iter()
                .zip(members)
                .find(|(known, _)| **known == name)
                .map(|(_, field)| field)
                .unwrap_or_default(),
        )
    };
    let stateful = [
        (
            "previous_response_id",
            member("previous_response_id").1.string().is_some(),
        ),
        ("conversation", member("conversation").1.0.is_some()),
    ];
    let Request {
        items,
        tools: later_tools,
        notices: later_notices,
        knows_of_fallback,
        compacts,
        needs_state,
        ..
    } = input.ok_or(RequestError::NoInput)?;
    let mut notices = Notices::default();
    let effort = member("reasoning")
        .typed::<Reasoning>()?
        .and_then(|reasoning| reasoning.effort)
        .and_then(|name| {
            let effort = Effort::from_name(&name);
            if effort.is_none() {
                notices.add(format!("left out the unknown reasoning effort {name:.40}"));
            }
            effort
        });
    let mut request = Request {
        model: member("model")
            .typed::<String>()?
            .filter(|model| !model.is_empty())
            .map(Cow::Owned),
        stream: member("stream").typed()?.unwrap_or(false),
        effort,
        cache_key: member("prompt_cache_key").1.string(),
        needs_state: needs_state.or(stateful
            .into_iter()
            .find_map(|(member, is_set)| is_set.then_some(member))),
        knows_of_fallback,
        source,
        compacts,
        size: bytes.len(),
        instructions: member("instructions")
            .1
            .text()
            .filter(|text| !text.is_blank()),
        items,
        tools: Vec::new(),
        tool_choice: tools::choice(member("tool_choice").1),
        parallel_tool_calls: member("parallel_tool_calls").typed()?,
        format: member("text")
            .typed::<TextOptions>()?
            .and_then(|text| text.format)
            .filter(|format| format.kind != "text")
            .map(
                |RawFormat {
                     name,
                     strict,
                     schema,
                     ..
                 }| Format {
                    name,
                    strict,
                    schema,
                },
            ),
        temperature: member("temperature").typed()?,
        top_p: member("top_p").typed()?,
        max_output_tokens: member("max_output_tokens").typed()?,
        notices,
    };
    let not_tools = || {
        RequestError::Shape("in `tools`, expected a list of tools, each a JSON object".to_owned())
    };
    tools::declare(&mut request, member("tools").1, false).ok_or_else(not_tools)?;
    request.tools.extend(later_tools);
    later_notices
        .iter()
        .for_each(|notice| request.notices.add(notice));
    Ok(request)
}

struct NamedField<'a>(&'static str, Field<'a>);

impl<'a> NamedField<'a> {
    fn typed<T: Deserialize<'a>>(self) -> Result<Option<T>, RequestError> {
        let Self(name, Field(json)) = self;
        json.map(serde_json::from_str)
            .transpose()
            .map_err(|error| RequestError::Shape(format!("in `{name}`, {error}")))
    }
}

/// Why the scan stopped.
fn fault_in(source: &str) -> String {
    let nesting = Cursor::depth_at_fault(source);
    match serde_json::from_str::<&RawValue>(source) {
        _ if nesting > DEEPEST => {
            format!("its nesting is over the recursion limit of {DEEPEST} levels")
        }
        Err(error) => error.to_string(),
        Ok(value) if !value.get().starts_with('{') => "expected a JSON object".to_owned(),

        Ok(_) => "expected `input` as a string or a list of items, each a JSON object".to_owned(),
    }
}
