//! An agent's form as questions for the user, and the answers as the filled form.

use crossdex_session::rpc::Reply;
use crossdex_session::{Answer, Approval, ApprovalKind, Error, Outcome, Pending, Result};
use serde_json::{Map, Value, json};

use crate::requests::native_answer;

/// The member of an approval that holds the form's fields.
const FIELDS: &str = "fields";
/// Claude Code has such a field beside each choice, for an answer in the user's own words.
const OWN_WORDS: &str = "_custom";
/// How the TUI marks what the user typed.
const TYPED: &str = "user_note: ";

pub(super) fn cancelled() -> Value {
    json!({ "action": "cancel" })
}

struct FormOption {
    label: String,
    description: String,
    value: Value,
}

fn choices(field: &Value) -> Vec<FormOption> {
    let choice = |label: &str, description: &Value, value: &Value| FormOption {
        label: label.to_owned(),
        description: description.as_str().unwrap_or_default().to_owned(),
        value: value.clone(),
    };
    if field["type"] == "boolean" {
        return vec![
            choice("Yes", &Value::Null, &json!(true)),
            choice("No", &Value::Null, &json!(false)),
        ];
    }
    let one = field.get("items").unwrap_or(field);
    let listed = ["oneOf", "anyOf", "enum"]
        .into_iter()
        .find_map(|list| one[list].as_array());
    let read = |entry: &Value| {
        let value = entry.get("const").unwrap_or(entry);
        Some(choice(
            entry["title"].as_str().or(value.as_str())?,
            &entry["description"],
            value,
        ))
    };
    listed.into_iter().flatten().filter_map(read).collect()
}

/// `None` for a request that is no form, such as a link to open.
pub(super) fn approval_for(request: &Value) -> Option<Approval> {
    let fields = request["requestedSchema"]["properties"]
        .as_object()
        .filter(|fields| !fields.is_empty())?;
    let is_own_words = |name: &str| {
        name.strip_suffix(OWN_WORDS)
            .is_some_and(|choice| fields.contains_key(choice))
    };
    let question = |(name, field): (&String, &Value)| {
        let options: Vec<_> = choices(field)
            .iter()
            .map(|choice| json!({ "label": choice.label, "description": choice.description }))
            .collect();
        let words: Vec<_> = [&request["message"], &field["description"]]
            .into_iter()
            .filter_map(Value::as_str)
            .collect();
        json!({
            "id": name,
            "header": field["title"].as_str().unwrap_or(name),
            "question": words.join(" "),
            "isOther": fields.contains_key(&format!("{name}{OWN_WORDS}")),
            "isSecret": false,
            "options": Some(options).filter(|options| !options.is_empty()),
        })
    };
    let questions: Value = fields
        .iter()
        .filter(|(name, _)| !is_own_words(name))
        .map(question)
        .collect();
    let details = [
        ("itemId", json!(uuid::Uuid::new_v4())),
        ("questions", questions),
        (FIELDS, json!(fields)),
    ];
    Some(Approval {
        kind: ApprovalKind::Question,
        details: details
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    })
}

pub(super) fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply> {
    if answer.outcome != Outcome::Approve {
        return Ok(Ok(json!({ "action": "decline" })));
    }
    let given = native_answer(answer)?
        .map(|result| result["answers"].clone())
        .or(answer.content.clone());
    let Some(Value::Object(given)) = given else {
        return Err(Error::Invalid(
            "this needs more than a yes; answer it in the TUI or on the web page, or reject it"
                .to_owned(),
        ));
    };
    let (fields, mut form) = (
        pending.payload.details.get(FIELDS).unwrap_or(&Value::Null),
        Map::new(),
    );
    for (name, answers) in &given {
        for text in answers["answers"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            fill(&mut form, fields, name, text)?;
        }
    }
    Ok(Ok(json!({ "action": "accept", "content": form })))
}

fn fill(form: &mut Map<String, Value>, fields: &Value, name: &str, text: &str) -> Result<()> {
    let (field, own_words, typed) = (
        &fields[name],
        format!("{name}{OWN_WORDS}"),
        text.strip_prefix(TYPED).unwrap_or(text),
    );
    let (choices, unfit) = (choices(field), || {
        Error::Invalid(format!("`{typed:.100}` is no answer to {name:.100}"))
    });
    let value = match (
        choices.iter().find(|choice| choice.label == text),
        field["type"].as_str(),
    ) {
        (Some(choice), _) => choice.value.clone(),
        _ if fields[&own_words].is_object() => {
            form.insert(own_words, typed.into());
            return Ok(());
        }
        (None, Some("number" | "integer")) => {
            Value::Number(typed.trim().parse().map_err(|_| unfit())?)
        }
        (None, Some(_)) if choices.is_empty() => typed.into(),
        _ => return Err(unfit()),
    };
    match form.entry(name).or_insert(if field["type"] == "array" {
        json!([])
    } else {
        Value::Null
    }) {
        Value::Array(values) => values.push(value),
        single => *single = value,
    }
    Ok(())
}
