//! The members of a Chat Completions chunk that we read.

use serde_json::Value;

use crate::conversation::Few;
use crate::json::{Cursor, Field};

pub(super) struct Chunk<'a> {
    pub choices: Option<Few<Choice<'a>>>,
    pub usage: Field<'a>,
    pub service_tier: Field<'a>,
    pub x_groq: Field<'a>,
    pub reports_an_error: bool,
}

pub(super) struct Choice<'a> {
    pub delta: Option<ChoiceContent<'a>>,
    pub message: Option<ChoiceContent<'a>>,
    pub finish_reason: Field<'a>,
    /// What a router's own provider gave as the reason.
    pub native_reason: Field<'a>,
    pub usage: Field<'a>,
    pub error: Field<'a>,
}

#[derive(Default)]
pub(super) struct ChoiceContent<'a> {
    pub content: Field<'a>,
    pub refusal: Field<'a>,
    pub reasoning_content: Field<'a>,
    pub reasoning: Field<'a>,
    pub reasoning_text: Field<'a>,
    pub reasoning_details: Field<'a>,
    /// Claude's signed thinking, as LiteLLM carries it.
    pub thinking_blocks: Field<'a>,
    pub extra_content: Field<'a>,
    pub audio: Field<'a>,
    /// As OpenRouter returns them.
    pub images: Field<'a>,
    pub tool_calls: Option<Vec<Fragment<'a>>>,
    /// What came before `tool_calls`.
    pub function_call: Option<Fragment<'a>>,
}

/// A call, or a piece of one.
#[derive(Default)]
pub(super) struct Fragment<'a> {
    pub index: Field<'a>,
    pub id: Field<'a>,
    pub name: Field<'a>,
    pub arguments: Field<'a>,
    pub extra_content: Field<'a>,
}

/// PHP writes an object with no members as `[]`.
#[inline(always)]
fn members<'a, const N: usize>(
    cursor: &mut Cursor<'a>,
    names: [&str; N],
    read: impl FnMut(&mut Cursor<'a>, &str) -> Option<Field<'a>>,
) -> Option<[Field<'a>; N]> {
    if cursor.peek()? == b'[' {
        cursor.array(|_| None).map(|()| [Field::default(); N])
    } else {
        cursor.fields_with(names, read)
    }
}

impl<'a> Chunk<'a> {
    pub fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (names, mut choices) = (
            [
                "usage",
                "service_tier",
                "x_groq",
                "error",
                "base_resp",
                "message",
                "msg",
                "detail",
                "code",
                "error_msg",
            ],
            None,
        );
        let [
            usage,
            service_tier,
            x_groq,
            error,
            base_resp,
            message,
            msg,
            detail,
            code,
            error_msg,
        ] = members(cursor, names, |cursor, name| match name {
            "choices" => cursor.nested(&mut choices, Choice::scan_all),
            _ => cursor.field(),
        })?;
        let is_success = || matches!(code.0, Some("0" | "200"));
        let has_words = || {
            [message, msg, error_msg]
                .iter()
                .any(|words| words.string().is_some())
                || detail.0.is_some()
        };
        let reports_an_error = [
            error,
            x_groq.fields(["error"])[0],
            base_resp.fields(["status_code"])[0],
        ]
        .into_iter()
        .any(is_set)
            || (choices.is_none() && has_words() && !is_success());
        Some(Self {
            choices,
            usage,
            service_tier,
            x_groq,
            reports_an_error,
        })
    }
}

/// Some servers send a blank error in every chunk.
pub(super) fn is_set(error: Field<'_>) -> bool {
    fn says_something(error: &Value) -> bool {
        match error {
            Value::Object(members) => members.values().any(says_something),
            other => !other.is_null() && other != "" && other != false && other != 0,
        }
    }
    error.0.is_some() && error.parse().is_none_or(|error| says_something(&error))
}

impl<'a> Choice<'a> {
    /// A `Vec` would take a block too large for the allocator's cache, for every token.
    fn scan_all(cursor: &mut Cursor<'a>) -> Option<Few<Self>> {
        let mut choices = Few::new();
        cursor
            .array(|cursor| Self::scan(cursor).map(|choice| choices.push(choice)))
            .map(|()| choices)
    }

    fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (mut delta, mut message) = (None, None);
        let [finish_reason, native_reason, usage, error] = members(
            cursor,
            ["finish_reason", "native_finish_reason", "usage", "error"],
            |cursor, name| match name {
                "delta" => cursor.nested(&mut delta, ChoiceContent::scan),
                "message" => cursor.nested(&mut message, ChoiceContent::scan),
                _ => cursor.field(),
            },
        )?;
        Some(Self {
            delta,
            message,
            finish_reason,
            native_reason,
            usage,
            error,
        })
    }
}

impl<'a> ChoiceContent<'a> {
    fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let names = [
            "content",
            "refusal",
            "reasoning_content",
            "reasoning",
            "reasoning_text",
            "reasoning_details",
            "thinking_blocks",
            "extra_content",
            "audio",
            "images",
        ];
        let (mut tool_calls, mut function_call) = (None, None);
        let [
            content,
            refusal,
            reasoning_content,
            reasoning,
            reasoning_text,
            reasoning_details,
            thinking_blocks,
            extra_content,
            audio,
            images,
        ] = members(cursor, names, |cursor, name| match name {
            "tool_calls" => cursor.nested(&mut tool_calls, |cursor| cursor.items(Fragment::scan)),
            "function_call" => cursor.nested(&mut function_call, Fragment::scan_function),
            _ => cursor.field(),
        })?;
        Some(Self {
            content,
            refusal,
            reasoning_content,
            reasoning,
            reasoning_text,
            reasoning_details,
            thinking_blocks,
            extra_content,
            audio,
            images,
            tool_calls,
            function_call,
        })
    }

    pub fn says_something(&self) -> bool {
        let texts = [
            self.content,
            self.reasoning_content,
            self.reasoning,
            self.reasoning_text,
        ];
        texts
            .iter()
            .any(|field| field.text().is_some_and(|text| !text.escaped().is_empty()))
            || self
                .tool_calls
                .as_ref()
                .is_some_and(|fragments| !fragments.is_empty())
    }
}

impl<'a> Fragment<'a> {
    fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let mut function = None;
        let [index, id, extra_content] = members(
            cursor,
            ["index", "id", "extra_content"],
            |cursor, name| match name {
                "function" => cursor.nested(&mut function, Self::scan_function),
                _ => cursor.field(),
            },
        )?;
        Some(Self {
            index,
            id,
            extra_content,
            ..function.unwrap_or_default()
        })
    }

    fn scan_function(cursor: &mut Cursor<'a>) -> Option<Self> {
        let [name, arguments] = members(cursor, ["name", "arguments"], |cursor, _| cursor.field())?;
        Some(Self {
            name,
            arguments,
            ..Self::default()
        })
    }
}
