//! The form that an MCP server asks to have filled in. Its schema is flat: text, numbers, yes or no, and choices.

use crossdex_session::Result;
use maud::{Markup, html};
use serde_json::{Map, Value};

use crate::form::Form;
use crate::state::invalid;

struct Field<'s> {
    id: &'s str,
    schema: &'s Value,
    is_required: bool,
}

fn fields_of(schema: &Value) -> impl Iterator<Item = Field<'_>> {
    let is_required = |id: &str| {
        schema["required"]
            .as_array()
            .is_some_and(|ids| ids.iter().any(|one| one == id))
    };
    let all = schema["properties"].as_object().into_iter().flatten();
    all.map(move |(id, schema)| Field {
        id,
        schema,
        is_required: is_required(id),
    })
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

impl Field<'_> {
    /// Prefixed, so that it cannot shadow a property of the form.
    fn name(&self) -> String {
        format!("field:{}", self.id)
    }

    fn title(&self) -> &str {
        self.schema["title"].as_str().unwrap_or(self.id)
    }

    fn kind(&self) -> &str {
        self.schema["type"].as_str().unwrap_or_default()
    }

    /// Each value, with its words.
    fn choices(&self) -> Vec<(Value, String)> {
        if self.kind() == "boolean" {
            return vec![
                (true.into(), "Yes".to_owned()),
                (false.into(), "No".to_owned()),
            ];
        }
        let one = self.schema.get("items").unwrap_or(self.schema);
        let listed = ["oneOf", "anyOf", "enum"]
            .into_iter()
            .find_map(|member| one[member].as_array());
        let choice = |(place, entry): (usize, &Value)| {
            let value = entry.get("const").unwrap_or(entry);
            (
                value.clone(),
                as_text(
                    entry
                        .get("title")
                        .or(one["enumNames"].get(place))
                        .unwrap_or(value),
                ),
            )
        };
        listed
            .into_iter()
            .flatten()
            .enumerate()
            .map(choice)
            .collect()
    }

    fn control(&self) -> Markup {
        let choices = self.choices();
        let default = &self.schema["default"];
        let bound = |member| self.schema.get(member).map(as_text);
        let kind = match (self.kind(), self.schema["format"].as_str()) {
            ("number" | "integer", _) => "number",
            (_, Some(format @ ("email" | "date"))) => format,
            _ => "text",
        };
        html! {
            @if choices.is_empty() {
                input type=(kind) name=(self.name()) value=(as_text(default)) required[self.is_required] autocomplete="off"
                    step=[(self.kind() == "number").then_some("any")] min=[bound("minimum")] max=[bound("maximum")]
                    minlength=[bound("minLength")] maxlength=[bound("maxLength")];
            } @else {
                select name=(self.name()) required[self.is_required] multiple[self.kind() == "array"] {
                    @if self.kind() != "array" { option value="" { "Choose…" } }
                    @for (value, words) in choices {
                        option value=(as_text(&value)) selected[*default == value || default.as_array().is_some_and(|all| all.contains(&value))] { (words) }
                    }
                }
            }
        }
    }

    fn value_of(&self, given: &str) -> Result<Value> {
        let choices = self.choices();
        let value = match self.kind() {
            _ if !choices.is_empty() => choices
                .into_iter()
                .map(|(value, _)| value)
                .find(|value| as_text(value) == given),
            "integer" => given.trim().parse::<i64>().ok().map(Value::from),
            "number" => given
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|number| number.is_finite())
                .map(Value::from),
            _ => Some(given.into()),
        };
        value.ok_or_else(|| invalid(format!("{} cannot be {given:.100}.", self.title())))
    }
}

pub(crate) fn has_fields(schema: &Value) -> bool {
    fields_of(schema).next().is_some()
}

pub(crate) fn fields(schema: &Value) -> Markup {
    html! {
        @for field in fields_of(schema) {
            label.writes { span { (field.title()) @if field.is_required { " " span.badge { "required" } } " " small { (as_text(&field.schema["description"])) } } (field.control()) }
        }
    }
}

pub(crate) fn filled(schema: &Value, form: &Form) -> Result<Value> {
    let mut content = Map::new();
    for field in fields_of(schema) {
        let mut values = form
            .all(&field.name())
            .into_iter()
            .map(|given| field.value_of(given))
            .collect::<Result<Vec<_>>>()?;
        let value = if field.kind() == "array" && !values.is_empty() {
            Some(values.into())
        } else {
            values.pop()
        };
        match value {
            Some(value) => drop(content.insert(field.id.to_owned(), value)),
            None if field.is_required => {
                return Err(invalid(format!("{} is needed.", field.title())));
            }
            None => {}
        }
    }
    Ok(content.into())
}
