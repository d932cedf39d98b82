//! Joining the pieces of a streamed value, whatever members it has.

use serde_json::{Map, Value};

/// Strings that each piece may repeat. Any other string is taken to come in pieces.
const LABELS: [&str; 7] = ["role", "type", "id", "name", "format", "channel", "status"];
/// Strings that come in pieces even if two in a row are the same.
const STREAMED: [&str; 12] = [
    "content",
    "text",
    "refusal",
    "reasoning",
    "reasoning_content",
    "reasoning_text",
    "summary",
    "thinking",
    "arguments",
    "partial_json",
    "input",
    "transcript",
];

/// An object's members. A value of another kind is first replaced by an empty object.
pub(super) fn members(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(members) => members,
        other => {
            *other = Value::Object(Map::new());
            members(other)
        }
    }
}

/// The member of this name, which is first added as null.
pub(super) fn member<'v>(object: &'v mut Value, name: &str) -> &'v mut Value {
    members(object).entry(name).or_insert(Value::Null)
}

/// A list's entries. A value of another kind is first replaced by an empty list.
pub(super) fn entries(value: &mut Value) -> &mut Vec<Value> {
    match value {
        Value::Array(entries) => entries,
        other => {
            *other = Value::Array(Vec::new());
            entries(other)
        }
    }
}

/// Adds each of these members that the object lacks. True if there was one.
pub(super) fn fill(object: &mut Value, mut usual: Value) -> bool {
    let mut has_added = false;
    for (name, value) in std::mem::take(members(&mut usual)) {
        let known = member(object, &name);
        if known.is_null() {
            *known = value;
            has_added = true;
        }
    }
    has_added
}

pub(super) fn take(object: &mut Value, name: &str) -> Value {
    members(object).shift_remove(name).unwrap_or_default()
}

/// The entry with the same `index` as `like`, which is first added. No index counts as 0.
pub(super) fn entry_for<'v>(list: &'v mut Value, like: &Value) -> &'v mut Value {
    let index_of = |entry: &Value| entry["index"].as_u64().unwrap_or(0);
    let list = entries(list);
    let known = list
        .iter()
        .rposition(|entry| index_of(entry) == index_of(like));
    let place = known.unwrap_or_else(|| {
        list.push(Value::Object(Map::new()));
        list.len() - 1
    });
    &mut list[place]
}

/// Each member of `later` replaces the one of its name, unless it is null or empty.
pub(super) fn update(earlier: &mut Value, mut later: Value) {
    for (name, value) in std::mem::take(members(&mut later)) {
        let known = member(earlier, &name);
        if known.is_null() || !(value.is_null() || value == "") {
            *known = value;
        }
    }
}

/// As `update`, but lists grow. With `repeats`, an entry that is there already is not added again.
pub(super) fn grow(earlier: &mut Value, mut later: Value, repeats: bool) {
    for (name, value) in std::mem::take(members(&mut later)) {
        match (member(earlier, &name), value) {
            (Value::Array(list), Value::Array(mut more)) => {
                more.retain(|entry| !repeats || entry.is_number() || !list.contains(entry));
                list.append(&mut more);
            }
            (known, value) if known.is_null() || !(value.is_null() || value == "") => {
                *known = value
            }
            _ => {}
        }
    }
}

/// Choices are read by their place, and may have begun in any order.
pub(super) fn sort_by_index(document: &mut Value, name: &str) {
    if let Some(Value::Array(list)) = document.get_mut(name) {
        list.sort_by_key(|entry| entry["index"].as_u64().unwrap_or(0));
    }
}

/// Adds a piece to the value so far: strings and lists grow, and entries with an `index` join theirs.
pub(super) fn append(whole: &mut Value, mut piece: Value) {
    for (name, more) in std::mem::take(members(&mut piece)) {
        match (member(whole, &name), more) {
            (_, Value::Null) => {}
            (Value::String(text), Value::String(more)) => {
                let is_a_label = LABELS.contains(&&*name) && !text.is_empty();
                if STREAMED.contains(&&*name) || !(is_a_label || *text == more) {
                    text.push_str(&more);
                }
            }
            (Value::Array(list), Value::Array(more)) => {
                for entry in more {
                    append_entry(list, entry);
                }
            }
            (known @ Value::Object(_), more @ Value::Object(_)) => append(known, more),
            // Mistral's content is a list while the model reasons, and then a string.
            (Value::Array(list), Value::String(text)) if name == "content" => {
                if !text.is_empty() {
                    append_entry(list, text_part(text));
                }
            }
            (known @ Value::String(_), Value::Array(more)) if name == "content" && *known != "" => {
                let earlier = text_part(known.take());
                *known = [earlier].into_iter().chain(more).collect();
            }
            (known, more) => *known = more,
        }
    }
}

fn text_part(text: impl Into<Value>) -> Value {
    serde_json::json!({ "type": "text", "text": text.into() })
}

fn append_entry(list: &mut Vec<Value>, entry: Value) {
    let is_same_kind = |known: &Value| {
        entry["type"].is_null() || known["type"].is_null() || known["type"] == entry["type"]
    };
    // An encrypted record comes whole.
    let place = if entry["index"].is_u64() && entry["data"].is_null() {
        list.iter()
            .rposition(|known| known["index"] == entry["index"] && is_same_kind(known))
    } else {
        let goes_on = |last: &Value| {
            let is_words = entry["type"] == "text" || entry["type"] == "thinking";
            is_words
                && last["type"] == entry["type"]
                && last["signature"].as_str().is_none_or(str::is_empty)
        };
        list.last().is_some_and(goes_on).then(|| list.len() - 1)
    };
    match place {
        Some(place) => append(&mut list[place], entry),
        None => list.push(entry),
    }
}

/// Wherever in a value it stands.
pub(super) fn replace_string(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) if text == old => new.clone_into(text),
        Value::Array(list) => list
            .iter_mut()
            .for_each(|entry| replace_string(entry, old, new)),
        Value::Object(members) => members
            .values_mut()
            .for_each(|member| replace_string(member, old, new)),
        _ => {}
    }
}
