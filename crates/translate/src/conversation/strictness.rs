//! Which schemas OpenAI's wires can enforce.

use serde_json::Value;

/// Those that every server with a strict mode takes.
const KEYWORDS: [&str; 9] = [
    "type",
    "title",
    "description",
    "enum",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
];

/// Whether a schema may be sent as strict just as it is.
pub(crate) fn can_be_strict(schema: &str) -> bool {
    serde_json::from_str(schema)
        .is_ok_and(|root: Value| root["type"] == "object" && is_closed(&root))
}

/// Each object requires all of its properties, and has no others.
fn is_closed(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else {
        return false;
    };
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let kind = schema["type"].to_string();
    let mut branches = schema["anyOf"].as_array().into_iter().flatten();
    keywords.keys().all(|name| KEYWORDS.contains(&&**name))
        && (keywords.contains_key("type") || keywords.contains_key("anyOf"))
        && (!kind.contains("object") || schema["additionalProperties"] == false)
        && (!kind.contains("array") || is_closed(&schema["items"]))
        && properties
            .all(|(name, property)| required.iter().any(|one| one == name) && is_closed(property))
        && branches.all(is_closed)
}
