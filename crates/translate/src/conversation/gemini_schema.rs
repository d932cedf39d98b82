//! Gemini's own form of a schema, as JSON Schema.

use serde_json::{Map, Value, json};

use crate::json::{Field, camel_case};

pub(crate) fn rewritten(written: Field<'_>) -> Option<Value> {
    written.parse().map(rewrite)
}

fn rewrite(schema: Value) -> Value {
    let members = match schema {
        Value::Object(members) => members,
        Value::Array(schemas) => return schemas.into_iter().map(rewrite).collect(),
        other => return other,
    };
    let mut rewritten = Map::new();
    for (name, value) in members {
        let name = camel_case(&name).into_owned();
        let value = match (name.as_str(), value) {
            ("type", Value::String(kind)) if kind == "TYPE_UNSPECIFIED" => continue,
            ("type", Value::String(kind)) => kind.to_lowercase().into(),
            ("properties" | "$defs" | "definitions", Value::Object(each)) => each
                .into_iter()
                .map(|(name, schema)| (name, rewrite(schema)))
                .collect(),
            (
                "items" | "prefixItems" | "anyOf" | "oneOf" | "allOf" | "additionalProperties",
                inner,
            ) => rewrite(inner),
            // Its 64-bit numbers are strings.
            (bound, Value::String(count))
                if bound.starts_with("min") || bound.starts_with("max") =>
            {
                count.parse::<u64>().map_or(json!(count), Value::from)
            }
            (_, value) => value,
        };
        rewritten.insert(name, value);
    }
    if let Some(Value::Array(order)) = rewritten.shift_remove("propertyOrdering")
        && let Some(Value::Object(properties)) = rewritten.get_mut("properties")
    {
        let mut named = Map::new();
        for name in order.iter().filter_map(Value::as_str) {
            named.extend(
                properties
                    .get(name)
                    .map(|schema| (name.to_owned(), schema.clone())),
            );
        }
        named.append(properties);
        *properties = named;
    }
    if rewritten.shift_remove("nullable") == Some(true.into())
        && let Some(kind) = rewritten.get_mut("type").filter(|kind| kind.is_string())
    {
        *kind = json!([kind, "null"]);
    }
    rewritten.into()
}
