//! A Responses request, parsed without copying its text.

mod content;
mod items;
mod tools;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

pub(crate) use self::items::summary_in;
pub(crate) use self::tools::{Declared, Shape};
use crate::conversation::{Item, ToolRef};
use crate::json::{Cursor, DEEPEST, Field, Text};
use crate::{Effort, Notices};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request is not UTF-8")]
    Encoding,
    #[error("the request is not a Responses request: {0}")]
    Shape(String),
    #[error("`{0}` is not supported: no conversation is stored here, so send the whole history in `input`")]
    NeedsState(&'static str),
    #[error("`input` is missing")]
    NoInput,
}

#[derive(Default)]
pub struct Request<'a> {
    pub model: Option<Cow<'a, str>>,
    pub stream: bool,
    pub effort: Option<Effort>,
    pub cache_key: Option<Cow<'a, str>>,
    /// The member that asks for state which only a provider that is passed the request could have.
    pub needs_state: Option<&'static str>,
    /// This turn's history has [the note of a fallback](crate::Reply::answer_as) already.
    pub knows_of_fallback: bool,
    pub(crate) source: &'a str,
    /// It asks for a summary that will stand for the history.
    pub(crate) compacts: bool,
    pub(crate) size: usize,
    pub(crate) instructions: Option<Text<'a>>,
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) tools: Vec<Declared<'a>>,
    pub(crate) tool_choice: ToolChoice<'a>,
    pub(crate) parallel_tool_calls: Option<bool>,
    pub(crate) format: Option<Format<'a>>,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) notices: Notices,
}

#[derive(Default)]
pub(crate) enum ToolChoice<'a> {
    #[default]
    Auto,
    None,
    Required,
    Named(ToolRef<'a>),
}

/// A demand for JSON; for any object if there is no schema.
#[derive(Deserialize)]
pub(crate) struct Format<'a> {
    #[serde(rename = "type")]
    kind: String,
    pub name: Option<String>,
    pub strict: Option<bool>,
    #[serde(borrow)]
    pub schema: Option<&'a RawValue>,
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
    format: Option<Format<'a>>,
}

impl<'a> Request<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, RequestError> {
        let json = simdutf8::basic::from_utf8(bytes).map_err(|_| RequestError::Encoding)?;
        let source = json.trim_start_matches('\u{feff}');
        let mut input = None;
        let members = Cursor::whole(source, |cursor| {
            cursor.fields_with(MEMBERS, |cursor, name| {
                if name == "input" { cursor.nested(&mut input, Self::scan_input) } else { cursor.field() }
            })
        });
        let members = members.ok_or_else(|| RequestError::Shape(fault_in(source)))?;
        let member = |name| {
            Member(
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
            ("previous_response_id", member("previous_response_id").1.string().is_some()),
            ("conversation", member("conversation").1.0.is_some()),
        ];
        let Self {
            items, tools: later_tools, notices: later_notices, knows_of_fallback, compacts, needs_state, ..
        } = input.ok_or(RequestError::NoInput)?;
        let mut notices = Notices::default();
        let effort =
            member("reasoning").typed::<Reasoning>()?.and_then(|reasoning| reasoning.effort).and_then(|name| {
                let effort = Effort::from_name(&name);
                if effort.is_none() {
                    notices.add(format!("left out the unknown reasoning effort {name:.40}"));
                }
                effort
            });
        let mut request = Self {
            model: member("model").typed::<String>()?.filter(|model| !model.is_empty()).map(Cow::Owned),
            stream: member("stream").typed()?.unwrap_or(false),
            effort,
            cache_key: member("prompt_cache_key").1.string(),
            needs_state: needs_state.or(stateful.into_iter().find_map(|(member, is_set)| is_set.then_some(member))),
            knows_of_fallback,
            source,
            compacts,
            size: bytes.len(),
            instructions: member("instructions").1.text().filter(|text| !text.is_blank()),
            items,
            tools: Vec::new(),
            tool_choice: tools::choice(member("tool_choice").1),
            parallel_tool_calls: member("parallel_tool_calls").typed()?,
            format: member("text")
                .typed::<TextOptions>()?
                .and_then(|text| text.format)
                .filter(|format| format.kind != "text"),
            temperature: member("temperature").typed()?,
            top_p: member("top_p").typed()?,
            max_output_tokens: member("max_output_tokens").typed()?,
            notices,
        };
        let not_tools = || RequestError::Shape("in `tools`, expected a list of tools, each a JSON object".to_owned());
        request.declare(member("tools").1, false).ok_or_else(not_tools)?;
        request.tools.extend(later_tools);
        later_notices.iter().for_each(|notice| request.notices.add(notice));
        Ok(request)
    }

    /// A person, and no program, reads the reply.
    pub fn wants_prose(&self) -> bool {
        self.format.is_none() && !self.compacts && !self.tools.is_empty()
    }
}

struct Member<'a>(&'static str, Field<'a>);

impl<'a> Member<'a> {
    fn typed<T: Deserialize<'a>>(self) -> Result<Option<T>, RequestError> {
        let Self(name, Field(json)) = self;
        json.map(serde_json::from_str).transpose().map_err(|error| RequestError::Shape(format!("in `{name}`, {error}")))
    }
}

/// Why the scan stopped.
fn fault_in(source: &str) -> String {
    let nesting = Cursor::depth_at_fault(source);
    match serde_json::from_str::<&RawValue>(source) {
        _ if nesting > DEEPEST => format!("its nesting is over the recursion limit of {DEEPEST} levels"),
        Err(error) => error.to_string(),
        Ok(value) if !value.get().starts_with('{') => "expected a JSON object".to_owned(),

        Ok(_) => "expected `input` as a string or a list of items, each a JSON object".to_owned(),
    }
}
