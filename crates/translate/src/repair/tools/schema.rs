//! Reshapes a tool's JSON Schema for providers that take only part of the standard.

use serde_json::{Value, json};

use super::plain::{self, Schema, adopt};
use crate::conversation::Change;
use crate::json::{Cursor, Field, may_have_surrogates, to_json};

pub(super) const ANY_OBJECT: &str = r#"{"type":"object","properties":{}}"#;
/// Inlining can grow a schema exponentially. Past these bounds a reference becomes an open object.
const MOST_INLINED_BYTES: usize = 256 * 1024;
const DEEPEST: usize = 24;
const UNIONS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
/// How much of a schema a provider takes, from all to the least.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Form {
    Whole,
    Inlined,
    Plain,
    Bare,
}

/// `None` if the schema is not an object, or is nested too deeply to read.
pub(super) fn lower(parameters: Field<'_>, form: Form, changes: &[Change]) -> Option<String> {
    let Some(parameters) = parameters.0 else {
        return Some(ANY_OBJECT.to_owned());
    };
    let flat = form >= Form::Inlined;
    let refused = changes.iter().filter_map(|change| match change {
        Change::NoKeyword(keyword) if parameters.contains(keyword) => Some(keyword),
        _ => None,
    });
    let refused: Vec<_> = refused.collect();
    if !flat
        && refused.is_empty()
        && !may_have_surrogates(parameters)
        && Cursor::whole(parameters, is_fit).is_some()
    {
        return Some(parameters.to_owned());
    }
    let mut root: Schema = serde_json::from_str(parameters).ok()?;
    if flat || root.contains_key("$ref") || UNIONS.iter().any(|union| root.contains_key(*union)) {
        let document = Value::Object(root.clone());
        root.retain(|keyword, _| keyword != "$defs" && keyword != "definitions");
        Inliner {
            document: &document,
            open: vec!["#".to_owned()],
            budget: MOST_INLINED_BYTES,
        }
        .inline(&mut root, 0);
        merge_root_unions(&mut root);
    }
    if root.get("type") != Some(&json!("object")) {
        root.insert("type".into(), json!("object"));
    }
    if !root.get("properties").is_some_and(Value::is_object) {
        root.insert("properties".into(), json!({}));
    }
    visit(&mut root, &mut |schema| {
        // Codex's own keyword, meant for OpenAI.
        schema.shift_remove("encrypted");
        schema.retain(|keyword, value| !(keyword == "required" && value.is_null()));
        if form >= Form::Plain {
            plain::keep_plain_keywords(schema);
        }
        plain::move_to_description(schema, |keyword, _| {
            refused.iter().any(|refused| *refused == keyword)
        });
        if flat {
            push_type_into_branches(schema);
        }
    });
    if form == Form::Bare {
        root = plain::bare(&root);
    }
    Some(to_json(&root))
}

/// `Some` if [`lower`] would change nothing for a provider that takes the whole standard, as is
/// usual.
pub(super) fn is_fit(cursor: &mut Cursor<'_>) -> Option<()> {
    let (mut is_object, mut has_properties) = (false, false);
    cursor.object(|cursor, keyword| {
        match keyword {
            "type" => return cursor.value().map(|kind| is_object = kind == r#""object""#),
            "properties" => has_properties = cursor.peek()? == b'{',
            _ if keyword == "$ref" || UNIONS.contains(&keyword) => return None,
            _ => {}
        }
        has_nothing_to_remove(cursor, keyword, 0)
    })?;
    (is_object && has_properties).then_some(())
}

/// Takes any name for a keyword, so it may give `None` needlessly.
fn has_nothing_to_remove(cursor: &mut Cursor<'_>, name: &str, depth: usize) -> Option<()> {
    match cursor.peek()? {
        _ if name == "encrypted" || depth > DEEPEST => None,
        b'n' if name == "required" => None,
        b'{' => cursor.object(|cursor, name| has_nothing_to_remove(cursor, name, depth + 1)),
        b'[' => cursor.array(|cursor| has_nothing_to_remove(cursor, "", depth + 1)),
        _ => cursor.value().map(drop),
    }
}

/// The schemas directly inside one. Property names and example values are never mistaken for
/// keywords.
fn children(schema: &mut Schema) -> Vec<&mut Schema> {
    let mut found = Vec::new();
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                found.extend(named.values_mut().filter_map(Value::as_object_mut));
            }
            ("oneOf" | "anyOf" | "allOf" | "prefixItems" | "items", Value::Array(list)) => {
                found.extend(list.iter_mut().filter_map(Value::as_object_mut));
            }
            (
                "items" | "additionalProperties" | "not" | "if" | "then" | "else" | "contains",
                Value::Object(one),
            ) => found.push(one),
            _ => {}
        }
    }
    found
}

fn visit(schema: &mut Schema, change: &mut impl FnMut(&mut Schema)) {
    change(schema);
    children(schema)
        .into_iter()
        .for_each(|child| visit(child, change));
}

struct Inliner<'d> {
    document: &'d Value,
    open: Vec<String>,
    budget: usize,
}

impl Inliner<'_> {
    fn inline(&mut self, schema: &mut Schema, depth: usize) {
        let outer = self.open.len();
        while let Some(Value::String(reference)) = schema.shift_remove("$ref") {
            let target = (depth < DEEPEST && self.budget > 0 && !self.open.contains(&reference))
                .then(|| {
                    self.document
                        .pointer(reference.strip_prefix('#')?)?
                        .as_object()
                })
                .flatten();
            let Some(target) = target else {
                schema.entry("type").or_insert(json!("object"));
                break;
            };
            self.budget = self.budget.saturating_sub(to_json(target).len());
            self.open.push(reference);
            adopt(schema, target.clone());
        }
        children(schema)
            .into_iter()
            .for_each(|child| self.inline(child, depth + 1));
        self.open.truncate(outer);
    }
}

fn merge_root_unions(root: &mut Schema) {
    for union in UNIONS {
        let Some(Value::Array(mut branches)) = root.shift_remove(union) else {
            continue;
        };
        let mut branches: Vec<_> = branches
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .collect();
        branches
            .iter_mut()
            .for_each(|branch| merge_root_unions(branch));
        let mut required = names_required(root);
        for name in branches.iter().flat_map(|branch| names_required(branch)) {
            let always = union == "allOf"
                || branches
                    .iter()
                    .all(|branch| names_required(branch).contains(&name));
            if always && !required.contains(&name) {
                required.push(name);
            }
        }
        let mut properties = root
            .get("properties")
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default();
        for (name, schema) in branches
            .iter()
            .filter_map(|branch| branch.get("properties")?.as_object())
            .flatten()
        {
            widen(
                properties.entry(name).or_insert_with(|| schema.clone()),
                schema,
            );
        }
        root.insert("properties".into(), properties.into());
        if !required.is_empty() {
            root.insert("required".into(), required.into());
        }
    }
}

fn names_required(schema: &Schema) -> Vec<Value> {
    schema
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default()
}

/// Branches often differ in one tag property, and every value of it must stay possible.
fn widen(known: &mut Value, other: &Value) {
    if known == other {
        return;
    }
    match known.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(options) if options.contains(other) => {}
        Some(options) => options.push(other.clone()),
        None => *known = json!({ "anyOf": [known.take(), other] }),
    }
}

fn push_type_into_branches(schema: &mut Schema) {
    if schema.contains_key("anyOf")
        && let Some(kind) = schema.shift_remove("type")
        && let Some(Value::Array(branches)) = schema.get_mut("anyOf")
    {
        for branch in branches.iter_mut().filter_map(Value::as_object_mut) {
            branch.entry("type").or_insert_with(|| kind.clone());
        }
    }
}
