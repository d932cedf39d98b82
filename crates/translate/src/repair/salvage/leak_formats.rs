//! The markup in which models write calls: Hermes JSON, Qwen XML, DSML and its kin, GLM pairs, Kimi's
//! and Gemma's tokens.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::conversation::Toolbox;
use crate::conversation::delta::WireCall;
use crate::conversation::names::is_name_letter;
use crate::json::{Text, is_object, to_json};

pub(super) const OPENERS: [&str; 14] = [
    "<|tool_call>",
    "<start_function_call>",
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    "<minimax:tool_call>",
    "<｜DSML",
    "<｜｜DSML",
    "<|DSML",
    "<||DSML",
    "<‖DSML",
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>",
];
const WRAPPERS: [&str; 6] = [
    "tool_call",
    "tool_calls",
    "function_calls",
    "minimax:tool_call",
    "|tool_calls_section_begin|",
    "|tool_calls_section_end|",
];
const BARS: [char; 3] = ['｜', '|', '‖'];

type Parsed<'t> = Option<(WireCall, &'t str)>;

pub(super) fn names_a_tool(head: &str, tools: &Toolbox) -> bool {
    head.split(|letter| !is_name_letter(letter))
        .any(|word| !word.is_empty() && tools.resolve(word).is_some())
}

/// The complete calls to declared tools at the start of `text`, and the length of their markup.
pub(super) fn parse(text: &str, tools: &Toolbox) -> Option<(Vec<WireCall>, usize)> {
    let (mut calls, mut rest, mut after_calls) = (Vec::new(), text, text);
    loop {
        rest = rest.trim_start();
        if let Some((name, after)) =
            tag(rest).filter(|(name, _)| WRAPPERS.contains(&name.trim_start_matches('/')))
        {
            rest = after;
            if name.starts_with('/') || name.ends_with("end|") {
                after_calls = rest;
            }
            continue;
        }
        let parsed = hermes(rest)
            .or_else(|| element(rest))
            .or_else(|| kimi(rest))
            .or_else(|| gemma(rest))
            .or_else(|| glm(rest));
        let Some((call, after)) = parsed.filter(|(call, _)| tools.resolve(&call.name).is_some())
        else {
            break;
        };
        calls.push(call);
        (rest, after_calls) = (after, after);
    }
    // JSON with no tag around it and prose after it is an example.
    let is_example = text.starts_with('{') && !rest.is_empty();
    (!calls.is_empty() && !is_example)
        .then_some((calls, text.len() - after_calls.trim_start().len()))
}

/// The inside of the tag that `text` starts with, less any DSML prefix, and the text after it.
fn tag(text: &str) -> Option<(String, &str)> {
    let text = text.strip_prefix('<')?;
    let end = text.bytes().take(512).position(|byte| byte == b'>')?;
    let (slash, inside) = text[..end]
        .strip_prefix('/')
        .map_or(("", &text[..end]), |inside| ("/", inside));
    let name = inside
        .trim_start_matches(BARS)
        .strip_prefix("DSML")
        .map_or(inside, |name| name.trim_start_matches(BARS));
    Some((format!("{slash}{}", name.trim()), &text[end + 1..]))
}

/// `function=NAME`, or `invoke name="NAME"`.
fn named<'t>(tag: &'t str, element: &str) -> Option<&'t str> {
    let attributes = tag.strip_prefix(element)?;
    match attributes.strip_prefix('=') {
        Some(name) => Some(name.trim().trim_matches('"')),
        None => attributes.split_once("name=\"")?.1.split('"').next(),
    }
}

fn call(name: &str, members: &[(String, String)]) -> WireCall {
    let members: Vec<_> = members
        .iter()
        .map(|(key, json)| format!("{}:{json}", to_json(key)))
        .collect();
    WireCall {
        name: name.to_owned(),
        arguments: format!("{{{}}}", members.join(",")),
        ..WireCall::default()
    }
}

fn hermes(text: &str) -> Parsed<'_> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written<'a> {
        name: String,
        #[serde(borrow, alias = "parameters")]
        arguments: &'a RawValue,
    }
    text.strip_prefix('{')?;
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Written>();
    let Written { name, arguments } = values.next()?.ok()?;
    let arguments = Text::from_json(arguments.get())
        .map_or(arguments.get().into(), |text| text.decode())
        .into_owned();
    is_object(&arguments).then(|| {
        (
            WireCall {
                name,
                arguments,
                ..WireCall::default()
            },
            &text[values.byte_offset()..],
        )
    })
}

/// Values are taken as strings unless marked otherwise; the tool's schema gives them their types
/// later.
fn element(text: &str) -> Parsed<'_> {
    let (opening, mut rest) = tag(text)?;
    let name = named(&opening, "function").or_else(|| named(&opening, "invoke"))?;
    let mut members = Vec::new();
    loop {
        let (next, after) = tag(rest.trim_start())?;
        if next == "/function" || next == "/invoke" {
            return Some((call(name, &members), after));
        }
        let key = named(&next, "parameter")?;
        let mut closers = after
            .match_indices("</")
            .filter_map(|(at, _)| Some((at, tag(&after[at..])?)));
        let (end, (_, after_value)) = closers.find(|(_, (closer, _))| closer == "/parameter")?;
        let mut value = &after[..end];
        // Its own closer may be missing, so that it has swallowed what follows.
        if ["<parameter", "</function>", "</invoke>"]
            .iter()
            .any(|markup| value.contains(markup))
        {
            return None;
        }
        if next.starts_with("parameter=") {
            value = value.strip_prefix('\n').unwrap_or(value);
            value = value.strip_suffix('\n').unwrap_or(value);
        }
        let json = next
            .contains("string=\"false\"")
            .then(|| serde_json::from_str::<&RawValue>(value).ok())
            .flatten();
        members.push((
            key.to_owned(),
            json.map_or_else(|| to_json(value), |json| json.get().to_owned()),
        ));
        rest = after_value;
    }
}

fn kimi(text: &str) -> Parsed<'_> {
    let (id, rest) = text
        .strip_prefix("<|tool_call_begin|>")?
        .split_once("<|tool_call_argument_begin|>")?;
    let (arguments, rest) = rest.split_once("<|tool_call_end|>")?;
    let id = id.trim().to_owned();
    is_object(arguments).then(|| {
        (
            WireCall {
                name: id.clone(),
                id,
                arguments: arguments.trim().to_owned(),
                signature: None,
            },
            rest,
        )
    })
}

fn glm(text: &str) -> Parsed<'_> {
    let (name, mut rest) = text.split_at(text.find(|letter| !is_name_letter(letter))?);
    let mut members = Vec::new();
    while let Some(pair) = rest.trim_start().strip_prefix("<arg_key>") {
        let (key, after) = pair.split_once("</arg_key>")?;
        let (value, after) = after
            .trim_start()
            .strip_prefix("<arg_value>")?
            .split_once("</arg_value>")?;
        members.push((key.trim().to_owned(), to_json(value)));
        rest = after;
    }
    Some((
        call(name, &members),
        rest.trim_start().strip_prefix("</tool_call>")?,
    ))
}

/// `call:NAME{key:value}`, where keys are bare and a token of its own stands for the quote.
fn gemma(text: &str) -> Parsed<'_> {
    let dialects = [
        ("<|tool_call>", "<|\"|>", "<tool_call|>"),
        ("<start_function_call>", "<escape>", "<end_function_call>"),
    ];
    let (opener, quote, closer) = dialects
        .into_iter()
        .find(|(opener, ..)| text.starts_with(opener))?;
    let named = text[opener.len()..].trim_start().strip_prefix("call:")?;
    let (name, mut rest) = named.split_at(named.find('{')?);
    let mut arguments = String::new();
    while !rest.starts_with(closer) {
        if let Some(quoted) = rest.strip_prefix(quote) {
            let (string, after) = quoted.split_once(quote)?;
            arguments += &to_json(string);
            rest = after;
            continue;
        }
        let word_length =
            rest.find(|letter: char| !is_name_letter(letter) && !letter.is_alphanumeric())?;
        let (piece, after) = rest.split_at(if word_length > 0 {
            word_length
        } else {
            rest.chars().next()?.len_utf8()
        });
        let is_key = word_length > 0 && after.trim_start().starts_with(':');
        arguments += &if is_key {
            to_json(piece)
        } else {
            piece.to_owned()
        };
        rest = after;
    }
    let call = WireCall {
        name: name.trim().to_owned(),
        arguments,
        ..WireCall::default()
    };
    is_object(&call.arguments).then_some((call, &rest[closer.len()..]))
}
