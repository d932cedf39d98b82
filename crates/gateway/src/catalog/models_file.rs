//! The user's models file: Codex catalog entries, as JSON with comments, in which only `slug` is
//! required.

use crossdex_translate::Effort;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::catalog::facts::Facts;

#[derive(Debug, thiserror::Error)]
pub enum ModelsFileError {
    #[error("{0}")]
    Syntax(jsonc_parser::errors::ParseError),
    #[error(r#"expected {{"models": [{{"slug": "…"}}]}}"#)]
    Shape,
    #[error("model {position}: `{field}` must be {expected}")]
    Field {
        position: usize,
        field: &'static str,
        expected: &'static str,
    },
    #[error("the slug `{0}` is there twice")]
    Repeated(String),
}

/// The user's own entries for Codex's catalog, by slug.
#[derive(Default)]
pub struct ModelsFile(pub(crate) IndexMap<String, Map<String, Value>>);

type Check = (&'static [&'static str], &'static str, fn(&Value) -> bool);

/// One bad entry makes Codex discard the whole catalog without a word, so it is refused here.
const CHECKS: [Check; 12] = [
    (
        &["display_name", "base_instructions"],
        "a string",
        Value::is_string,
    ),
    (&["description"], "a string", |value| {
        value.is_string() || value.is_null()
    }),
    (
        &["priority", "effective_context_window_percent"],
        "a whole number",
        |value| value.as_i64().is_some_and(|n| i32::try_from(n).is_ok()),
    ),
    (
        &[
            "context_window",
            "max_context_window",
            "auto_compact_token_limit",
        ],
        "a whole number above 0",
        |value| value.is_null() || value.as_i64().is_some_and(|tokens| tokens > 0),
    ),
    (
        &[
            "supported_in_api",
            "support_verbosity",
            "supports_reasoning_summaries",
            "supports_parallel_tool_calls",
            "supports_search_tool",
        ],
        "true or false",
        Value::is_boolean,
    ),
    (&["visibility"], r#""list", "hide" or "none""#, |value| {
        one_of(value, &["list", "hide", "none"])
    }),
    (
        &["shell_type"],
        r#""shell_command", "unified_exec", "default", "local" or "disabled""#,
        |value| {
            one_of(
                value,
                &[
                    "shell_command",
                    "unified_exec",
                    "default",
                    "local",
                    "disabled",
                ],
            )
        },
    ),
    (
        &["apply_patch_tool_type"],
        r#""freeform" or null"#,
        |value| value.is_null() || value == "freeform",
    ),
    (
        &["input_modalities"],
        r#"a list of "text" and "image""#,
        |value| each(value, |kind| one_of(kind, &["text", "image"])),
    ),
    (
        &["experimental_supported_tools"],
        "a list of strings",
        |value| each(value, Value::is_string),
    ),
    (
        &["supported_reasoning_levels"],
        r#"a list such as [{"effort": "high"}]"#,
        |value| each(value, |level| level["effort"].is_string()),
    ),
    (
        &["truncation_policy"],
        r#"like {"mode": "tokens", "limit": 10000}"#,
        |value| {
            value.is_object()
                && value
                    .get("mode")
                    .is_none_or(|mode| one_of(mode, &["tokens", "bytes"]))
                && value.get("limit").is_none_or(Value::is_u64)
        },
    ),
];

/// Their strings are words from a fixed list.
const CHOICES: [&str; 5] = [
    "visibility",
    "shell_type",
    "apply_patch_tool_type",
    "input_modalities",
    "truncation_policy",
];

fn tidy_words(value: &mut Value) {
    match value {
        Value::String(word) => *word = word.trim().to_ascii_lowercase(),
        Value::Array(list) => list.iter_mut().for_each(tidy_words),
        Value::Object(members) => members.values_mut().for_each(tidy_words),
        _ => {}
    }
}

fn one_of(value: &Value, words: &[&str]) -> bool {
    value.as_str().is_some_and(|word| words.contains(&word))
}

fn each(value: &Value, is_valid: fn(&Value) -> bool) -> bool {
    value
        .as_array()
        .is_some_and(|list| list.iter().all(is_valid))
}

impl ModelsFile {
    pub fn parse(text: &str) -> Result<Self, ModelsFileError> {
        let file: Value = jsonc_parser::parse_to_serde_value(
            text.trim_start_matches('\u{feff}'),
            &jsonc_parser::ParseOptions::default(),
        )
        .map_err(ModelsFileError::Syntax)?;
        let mut entries = IndexMap::new();
        for (entry, position) in file["models"]
            .as_array()
            .ok_or(ModelsFileError::Shape)?
            .iter()
            .zip(1..)
        {
            let mut entry = entry.as_object().ok_or(ModelsFileError::Shape)?.clone();
            let invalid = |field, expected| ModelsFileError::Field {
                position,
                field,
                expected,
            };
            let slug = entry
                .get("slug")
                .and_then(Value::as_str)
                .map(str::trim)
                .filter(|slug| !slug.is_empty());
            let slug = slug.ok_or(invalid("slug", "the model's id"))?.to_owned();
            entry
                .iter_mut()
                .filter(|(field, _)| CHOICES.contains(&field.as_str()))
                .for_each(|(_, value)| tidy_words(value));
            for (fields, expected, is_valid) in CHECKS {
                if let Some(field) = fields
                    .iter()
                    .find(|field| entry.get(**field).is_some_and(|value| !is_valid(value)))
                {
                    return Err(invalid(field, expected));
                }
            }
            entry.insert("slug".into(), json!(slug));
            for level in entry
                .get_mut("supported_reasoning_levels")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
            {
                if let Some(effort) = level["effort"].as_str().and_then(Effort::from_name) {
                    level["effort"] = json!(effort);
                }
                if !level["description"].is_string() {
                    level["description"] = level["effort"].clone();
                }
            }
            if entries.insert(slug.clone(), entry).is_some() {
                return Err(ModelsFileError::Repeated(slug));
            }
        }
        Ok(Self(entries))
    }

    /// One provider's entries, by its own ids. `all` is empty if it is the only one.
    pub(crate) fn of_provider(
        &self,
        name: Option<&String>,
        is_first: bool,
        all: &[String],
    ) -> Self {
        let own = |(slug, entry): (&String, &Map<String, Value>)| match slug
            .split_once('/')
            .filter(|(prefix, _)| all.iter().any(|known| known == prefix))
        {
            Some((prefix, id)) => name
                .is_some_and(|name| name == prefix)
                .then(|| (id.to_owned(), entry.clone())),
            None => is_first.then(|| (slug.clone(), entry.clone())),
        };
        Self(self.0.iter().filter_map(own).collect())
    }

    /// The fields of an entry that translation must know too.
    pub(crate) fn facts(&self, slug: &str) -> Facts {
        let Some(entry) = self.0.get(slug) else {
            return Facts::default();
        };
        let list = |field: &str| entry.get(field).and_then(Value::as_array);
        let effort = |level: &Value| Effort::from_name(level["effort"].as_str()?);
        Facts {
            context_window: entry
                .get("context_window")
                .and_then(|tokens| tokens.as_u64()?.try_into().ok()),
            images: list("input_modalities").map(|kinds| kinds.contains(&json!("image"))),
            efforts: list("supported_reasoning_levels")
                .map(|levels| levels.iter().filter_map(effort).collect()),
            ..Facts::default()
        }
    }
}
