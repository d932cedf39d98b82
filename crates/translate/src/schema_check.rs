//! Whether an answer fits an output schema that the provider did not enforce.
//!
//! It checks structure, types, constants and bounds. It is our own, since the schema is a
//! client's: one that refers to itself, or has a slow pattern, must not hold up the gateway.

use serde_json::Value;

const DEEPEST: usize = 128;
const MOST_STEPS: usize = 1_000_000;

/// The error says what does not fit, and holds no text of the answer.
pub(crate) fn fit(answer: &Value, schema: &Value) -> Result<(), String> {
    let mut check = Check {
        root: schema,
        steps: 0,
    };
    check.value(answer, schema, 0)
}

struct Check<'s> {
    root: &'s Value,
    steps: usize,
}

fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_of_type(value: &Value, kind: &Value) -> bool {
    match (kind.as_str(), value) {
        (Some("integer"), Value::Number(number)) => {
            number.as_f64().is_some_and(|n| n.fract() == 0.0)
        }
        (Some("number"), Value::Number(_))
        | (Some("string"), Value::String(_))
        | (Some("boolean"), Value::Bool(_))
        | (Some("array"), Value::Array(_))
        | (Some("object"), Value::Object(_))
        | (Some("null"), Value::Null) => true,
        _ => false,
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    one == other || (one.is_number() && one.as_f64() == other.as_f64())
}

impl<'s> Check<'s> {
    fn value(&mut self, value: &Value, schema: &'s Value, depth: usize) -> Result<(), String> {
        self.steps += 1;
        if depth > DEEPEST || self.steps > MOST_STEPS {
            return Err("the schema is too involved to be checked".to_owned());
        }
        if *schema == false {
            return Err("it has a member or an entry that is not allowed".to_owned());
        }
        if value.is_null() && schema["nullable"] == true {
            return Ok(());
        }
        let pointer = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        let referred = pointer.and_then(|pointer| self.root.pointer(pointer));
        for part in entries(&schema["allOf"]).iter().chain(referred) {
            self.value(value, part, depth + 1)?;
        }
        for union in ["anyOf", "oneOf"] {
            let options = entries(&schema[union]);
            let fits = |option| self.value(value, option, depth + 1).is_ok();
            if !options.is_empty() && !options.iter().any(fits) {
                return Err(format!("a value fits nothing in `{union}`"));
            }
        }
        check_own_keywords(value, schema)?;
        self.inside(value, schema, depth + 1)
    }

    fn inside(&mut self, value: &Value, schema: &'s Value, depth: usize) -> Result<(), String> {
        let leading = entries(&schema["prefixItems"]);
        for (place, entry) in entries(value).iter().enumerate() {
            self.value(entry, leading.get(place).unwrap_or(&schema["items"]), depth)?;
        }
        let Value::Object(members) = value else {
            return Ok(());
        };
        for name in entries(&schema["required"])
            .iter()
            .filter_map(Value::as_str)
        {
            if !members.contains_key(name) {
                return Err(format!("`{name:.64}` is missing"));
            }
        }
        for (name, member) in members {
            match schema["properties"].get(name) {
                Some(own) => self.value(member, own, depth)?,
                None if schema["patternProperties"].is_object() => {}
                None => self.value(member, &schema["additionalProperties"], depth)?,
            }
        }
        Ok(())
    }
}

fn check_own_keywords(value: &Value, schema: &Value) -> Result<(), String> {
    let breaks = |keyword: &str| Err(format!("a value breaks `{keyword}`"));
    let has_its_type = match &schema["type"] {
        Value::Array(kinds) => kinds.iter().any(|kind| is_of_type(value, kind)),
        kind => !kind.is_string() || is_of_type(value, kind),
    };
    if !has_its_type {
        return breaks("type");
    }
    if schema["enum"].is_array()
        && !entries(&schema["enum"])
            .iter()
            .any(|one| is_same(one, value))
    {
        return breaks("enum");
    }
    if schema
        .get("const")
        .is_some_and(|only| !is_same(only, value))
    {
        return breaks("const");
    }
    let (size, [least, most]) = match value {
        Value::Number(number) => (number.as_f64().unwrap_or_default(), ["minimum", "maximum"]),
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"]),
        Value::Array(list) => (list.len() as f64, ["minItems", "maxItems"]),
        _ => return Ok(()),
    };
    let is_past = |keyword: &str, test: fn(&f64, &f64) -> bool| {
        schema[keyword]
            .as_f64()
            .is_some_and(|bound| test(&size, &bound))
    };
    if is_past(least, f64::lt) || (value.is_number() && is_past("exclusiveMinimum", f64::le)) {
        return breaks(least);
    }
    if is_past(most, f64::gt) || (value.is_number() && is_past("exclusiveMaximum", f64::ge)) {
        return breaks(most);
    }
    Ok(())
}
