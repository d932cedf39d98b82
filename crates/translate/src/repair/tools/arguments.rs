//! Mends a call's arguments where the mistake has one reading. Sound arguments pass byte for byte.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{is_object, to_json};
use crate::repair::fence::unfenced;

const DEEPEST: usize = 32;

/// `numbers_are_integers`: Codex declares `number` for its own tools and then refuses `1000.0`.
pub(crate) fn repair<'a>(
    arguments: &'a str,
    schema: &str,
    numbers_are_integers: bool,
) -> Cow<'a, str> {
    let Some(object) = as_object(arguments) else {
        return arguments.into();
    };
    let root = serde_json::from_str(schema).unwrap_or(Value::Null);
    Fitter {
        root: &root,
        numbers_are_integers,
    }
    .fit(&object, &root, 0)
    .map_or(object, Cow::Owned)
}

fn as_object(arguments: &str) -> Option<Cow<'_, str>> {
    if is_object(arguments) {
        return Some(arguments.into());
    }
    let bare = unfenced(arguments).trim();
    if bare.is_empty() || bare == "null" {
        return Some("{}".into());
    }
    let mended = serde_json::from_str::<String>(bare).unwrap_or_else(|_| mend_syntax(bare));
    is_object(&mended).then_some(mended.into())
}

/// Escapes raw line breaks and tabs inside strings, and drops a comma before a closing bracket.
fn mend_syntax(json: &str) -> String {
    let mut mended = String::with_capacity(json.len());
    let (mut in_string, mut escaped) = (false, false);
    for letter in json.chars() {
        match letter {
            '\n' if in_string => mended.push_str("\\n"),
            '\r' if in_string => mended.push_str("\\r"),
            '\t' if in_string => mended.push_str("\\t"),
            '}' | ']' if !in_string => {
                mended.truncate(
                    mended
                        .trim_end()
                        .strip_suffix(',')
                        .map_or(mended.len(), str::len),
                );
                mended.push(letter);
            }
            _ => mended.push(letter),
        }
        in_string ^= letter == '"' && !escaped;
        escaped = letter == '\\' && !escaped;
    }
    mended
}

struct Fitter<'s> {
    root: &'s Value,
    numbers_are_integers: bool,
}

impl<'s> Fitter<'s> {
    /// The value as the schema's type would have it; `None` if it needs no change.
    fn fit(&self, json: &str, schema: &'s Value, depth: usize) -> Option<String> {
        if depth > DEEPEST {
            return None;
        }
        let mut options = Vec::new();
        self.collect_options(schema, &mut options, 0);
        let taking = |kind: &str| options.iter().copied().find(|option| allows(option, kind));
        let json = json.trim();
        match json.bytes().next()? {
            b'{' => {
                let schema = taking("object")?;
                let members: IndexMap<String, &RawValue> = serde_json::from_str(json).ok()?;
                let values = members
                    .iter()
                    .map(|(name, value)| (*value, &schema["properties"][name]));
                let fitted = self.fit_each(values, depth)?;
                let members: Vec<_> = members
                    .keys()
                    .zip(fitted)
                    .map(|(name, value)| format!("{}:{value}", to_json(name)))
                    .collect();
                Some(format!("{{{}}}", members.join(",")))
            }
            b'[' => {
                let schema = &taking("array")?["items"];
                let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
                Some(format!(
                    "[{}]",
                    self.fit_each(items.into_iter().map(|item| (item, schema)), depth)?
                        .join(",")
                ))
            }
            b'"' if options
                .iter()
                .all(|option| !allows(option, "string") && !is_open(option)) =>
            {
                let text: String = serde_json::from_str(json).ok()?;
                let inner = match text.trim() {
                    "True" => "true",
                    "False" => "false",
                    other => serde_json::from_str::<&RawValue>(other).ok()?.get(),
                };
                let kinds: &[&str] = match inner.bytes().next()? {
                    b'{' => &["object"],
                    b'[' => &["array"],
                    b't' | b'f' => &["boolean"],
                    b'n' => &["null"],
                    b'"' => &[],
                    _ => &["number", "integer"],
                };
                kinds.iter().find_map(|kind| taking(kind))?;
                Some(
                    self.fit(inner, schema, depth + 1)
                        .unwrap_or_else(|| inner.to_owned()),
                )
            }
            b'-' | b'0'..=b'9' if json.contains(['.', 'e', 'E']) => {
                let wants_integer = if taking("number").is_some() {
                    self.numbers_are_integers
                } else {
                    taking("integer").is_some()
                };
                let number: f64 = json.parse().ok()?;
                (wants_integer && number.fract() == 0.0 && number.abs() < 1e15)
                    .then(|| format!("{number:.0}"))
            }
            _ => None,
        }
    }

    fn fit_each<'v>(
        &self,
        values: impl Iterator<Item = (&'v RawValue, &'s Value)>,
        depth: usize,
    ) -> Option<Vec<Cow<'v, str>>> {
        let fitted: Vec<_> = values
            .map(|(value, schema)| {
                self.fit(value.get(), schema, depth + 1)
                    .map_or(value.get().into(), Cow::Owned)
            })
            .collect();
        fitted
            .iter()
            .any(|value| matches!(value, Cow::Owned(_)))
            .then_some(fitted)
    }

    /// The alternatives that a schema stands for, through references and unions.
    fn collect_options(&self, schema: &'s Value, options: &mut Vec<&'s Value>, depth: usize) {
        let follow = depth < 4 && options.len() < 64 && schema.get("type").is_none();
        let target = schema["$ref"]
            .as_str()
            .and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        match (
            target,
            schema["anyOf"].as_array().or(schema["oneOf"].as_array()),
        ) {
            (Some(target), _) if follow => self.collect_options(target, options, depth + 1),
            (_, Some(branches)) if follow => branches
                .iter()
                .for_each(|branch| self.collect_options(branch, options, depth + 1)),
            _ => options.push(schema),
        }
    }
}

fn allows(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind
        || schema["type"]
            .as_array()
            .is_some_and(|kinds| kinds.iter().any(|allowed| allowed == kind))
}

fn is_open(schema: &Value) -> bool {
    schema.get("type").is_none()
}
