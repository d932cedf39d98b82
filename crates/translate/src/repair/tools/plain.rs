//! The plainest forms of a schema. What a keyword said is kept in words.

use serde_json::{Map, Value, json};

pub(super) type Schema = Map<String, Value>;

/// These tell a model nothing that it needs.
const UNSPOKEN: [&str; 8] = [
    "$schema",
    "$id",
    "$comment",
    "$defs",
    "definitions",
    "title",
    "strict",
    "additionalProperties",
];

/// Takes the keywords that `schema` does not have yet.
pub(super) fn adopt(schema: &mut Schema, other: Schema) {
    for (keyword, value) in other {
        schema.entry(keyword).or_insert(value);
    }
}

/// The subset that Gemini's function declarations know.
pub(super) fn keep_plain_keywords(schema: &mut Schema) {
    if let Some(Value::Array(parts)) = schema.shift_remove("allOf") {
        for part in parts.iter().filter_map(Value::as_object) {
            adopt(schema, part.clone());
        }
    }
    if let Some(options) = schema.shift_remove("oneOf") {
        schema.entry("anyOf").or_insert(options);
    }
    if let Some(constant) = schema.shift_remove("const") {
        schema.insert("enum".into(), json!([constant]));
    }
    settle_type(schema);
    let kind = schema.get("type").cloned().unwrap_or_default();
    let properties = schema
        .get("properties")
        .and_then(Value::as_object)
        .filter(|_| kind == "object");
    let (has_properties, names) = (
        properties.is_some(),
        Vec::from_iter(properties.into_iter().flat_map(Map::keys).cloned()),
    );
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| names.iter().any(|known| name == known));
    }
    let is_word = |value: &Value| value.as_str().is_some_and(|word| !word.is_empty());
    move_to_description(schema, |keyword, value| match keyword {
        "type" | "nullable" | "description" => false,
        "properties" => !has_properties,
        "required" => !has_properties || !value.is_array(),
        "items" => kind != "array" || !value.is_object(),
        "anyOf" => has_properties,
        "enum" => {
            kind != "string"
                || !value
                    .as_array()
                    .is_some_and(|values| values.iter().all(is_word))
        }
        _ => true,
    });
    if kind == "array" && schema.get("items").is_none_or(|items| *items == json!({})) {
        schema.insert("items".into(), json!({ "type": "string" }));
    }
}

/// One type or none, and the one that the other keywords imply if none is stated.
fn settle_type(schema: &mut Schema) {
    if let Some(Value::Array(kinds)) = schema.get("type").cloned() {
        let (nulls, kinds): (Vec<_>, Vec<_>) = kinds.into_iter().partition(|kind| kind == "null");
        schema.shift_remove("type");
        match &kinds[..] {
            [] => None,
            [kind] => schema.insert("type".into(), kind.clone()),
            _ => schema.insert(
                "anyOf".into(),
                kinds.iter().map(|kind| json!({ "type": kind })).collect(),
            ),
        };
        if !nulls.is_empty() {
            schema.insert("nullable".into(), json!(true));
        }
    }
    let implied = match schema.get("enum").map(|values| &values[0]) {
        _ if schema.contains_key("anyOf") => return,
        Some(Value::String(_)) => "string",
        Some(Value::Number(_)) => "number",
        Some(Value::Bool(_)) => "boolean",
        _ if schema.contains_key("properties") => "object",
        _ if schema.contains_key("items") => "array",
        _ => return,
    };
    schema.entry("type").or_insert(json!(implied));
}

pub(super) fn move_to_description(schema: &mut Schema, is_refused: impl Fn(&str, &Value) -> bool) {
    let mut told = Vec::new();
    schema.retain(|keyword, value| {
        let is_refused = is_refused(keyword, value);
        let is_a_map = keyword == "additionalProperties" && value.is_object();
        if is_refused && *value != json!([]) && (is_a_map || !UNSPOKEN.contains(&keyword.as_str()))
        {
            told.push(format!("{keyword}: {value}"));
        }
        !is_refused
    });
    if !told.is_empty() {
        let earlier = schema
            .get("description")
            .and_then(Value::as_str)
            .unwrap_or_default();
        let description = format!("{earlier} ({})", told.join("; "));
        schema.insert("description".into(), description.trim_start().into());
    }
}

/// Of a plain schema, only the name and the type of each argument.
pub(super) fn bare(plain: &Schema) -> Schema {
    fn type_of(schema: &Value) -> &str {
        let mut kinds = [schema]
            .into_iter()
            .chain(schema["anyOf"].as_array().into_iter().flatten());
        kinds
            .find_map(|schema| schema["type"].as_str().filter(|kind| *kind != "null"))
            .unwrap_or("string")
    }
    let argument = |schema: &Value| match (type_of(schema), type_of(&schema["items"])) {
        ("array", "array") => {
            json!({ "type": "array", "items": { "type": "array", "items": { "type": "string" } } })
        }
        ("array", entries) => json!({ "type": "array", "items": { "type": entries } }),
        (kind, _) => json!({ "type": kind }),
    };
    let properties = plain
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flatten();
    let properties: Schema = properties
        .map(|(name, schema)| (name.clone(), argument(schema)))
        .collect();
    Schema::from_iter([
        ("type".into(), json!("object")),
        ("properties".into(), properties.into()),
    ])
}
