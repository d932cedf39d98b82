//! An agent's form as questions for the user, and the answers as the filled form.

use crossdex_session::lenient::{member, read};
use crossdex_session::lenient_structs;
use crossdex_session::rpc::Reply;
use crossdex_session::{Answer, Approval, ApprovalKind, Error, Outcome, Pending};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::frames::FormRequest;
use super::outgoing::FormOutcome;
use crate::requests::native_answer;

/// The member of an approval that holds the form's fields.
const FIELDS: &str = "fields";
/// Claude Code has such a field beside each choice, for an answer in the user's own words.
const OWN_WORDS: &str = "_custom";
/// How the TUI marks what the user typed.
const TYPED: &str = "user_note: ";

lenient_structs! {
    /// The schema of one field, of a list's entries, or of one value to choose.
    struct FormField {
        r#type: Option<String>,
        title: Option<String>,
        description: Option<String>,
        items: Option<Box<FormField>>,
        one_of: Option<Vec<Value>>,
        any_of: Option<Vec<Value>>,
        r#enum: Option<Vec<Value>>,
    }

    /// What the user chose or typed for one question.
    struct Given {
        answers: Vec<Value>,
    }
}

/// A field, as Codex's clients show it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Question {
    id: String,
    header: String,
    question: String,
    /// The user may type an answer of their own.
    is_other: bool,
    is_secret: bool,
    options: Option<Vec<FormOption>>,
}

#[derive(Serialize)]
struct FormOption {
    label: String,
    description: String,
    #[serde(skip)]
    value: Value,
}

impl FormField {
    fn choices(&self) -> Vec<FormOption> {
        if self.r#type.as_deref() == Some("boolean") {
            let option = |(label, value): (&str, bool)| FormOption {
                label: label.to_owned(),
                description: String::new(),
                value: value.into(),
            };
            return [("Yes", true), ("No", false)].map(option).into();
        }
        let one = self.items.as_deref().unwrap_or(self);
        let listed = [&one.one_of, &one.any_of, &one.r#enum]
            .into_iter()
            .find_map(Option::as_ref);
        listed
            .into_iter()
            .flatten()
            .filter_map(option_for)
            .collect()
    }
}

/// `entry` is a bare value, or a schema with a `const`.
fn option_for(entry: &Value) -> Option<FormOption> {
    let about: FormField = read(entry);
    let value = entry.get("const").unwrap_or(entry);
    Some(FormOption {
        label: about.title.or(value.as_str().map(str::to_owned))?,
        description: about.description.unwrap_or_default(),
        value: value.clone(),
    })
}

/// `None` for a request that is no form, such as a link to open.
pub(super) fn approval_for(request: &FormRequest) -> Option<Approval> {
    let fields = &request.requested_schema.properties;
    if fields.is_empty() {
        return None;
    }
    let mut questions = Vec::new();
    for (name, field) in fields {
        if name
            .strip_suffix(OWN_WORDS)
            .is_some_and(|choice| fields.contains_key(choice))
        {
            continue;
        }
        let field: FormField = read(field);
        let words = [&request.message, &field.description];
        let words: Vec<_> = words.into_iter().flatten().cloned().collect();
        questions.push(Question {
            id: name.clone(),
            header: field.title.clone().unwrap_or_else(|| name.clone()),
            question: words.join(" "),
            is_other: fields.contains_key(&format!("{name}{OWN_WORDS}")),
            is_secret: false,
            options: Some(field.choices()).filter(|options| !options.is_empty()),
        });
    }
    let details = Map::from_iter([
        ("itemId".to_owned(), json!(uuid::Uuid::new_v4())),
        ("questions".to_owned(), json!(questions)),
        (FIELDS.to_owned(), json!(fields)),
    ]);
    Some(Approval {
        kind: ApprovalKind::Question,
        details,
    })
}

pub(super) fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply, Error> {
    if answer.outcome != Outcome::Approve {
        return Ok(Ok(FormOutcome::Decline.result()));
    }
    let given = match native_answer(answer)? {
        Some(result) => result.get("answers").cloned(),
        None => answer.content.clone(),
    };
    let Some(Value::Object(given)) = given else {
        return Err(Error::Invalid(
            "this needs more than a yes; answer it in the TUI or on the web page, or reject it"
                .to_owned(),
        ));
    };
    let fields = pending.payload.details.get(FIELDS).unwrap_or(&Value::Null);
    let mut content = Map::new();
    for (name, answers) in &given {
        let Given { answers } = read(answers);
        for text in answers.iter().filter_map(Value::as_str) {
            fill(&mut content, fields, name, text)?;
        }
    }
    Ok(Ok(FormOutcome::Accept { content }.result()))
}

fn fill(
    form: &mut Map<String, Value>,
    fields: &Value,
    name: &str,
    text: &str,
) -> Result<(), Error> {
    let field: FormField = read(&fields[name]);
    let choices = field.choices();
    let kind = field.r#type.as_deref();
    let own_words = format!("{name}{OWN_WORDS}");
    let typed = text.strip_prefix(TYPED).unwrap_or(text);
    let unfit = || Error::Invalid(format!("`{typed:.100}` is no answer to {name:.100}"));
    let value = match (choices.iter().find(|choice| choice.label == text), kind) {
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
    let empty = match kind {
        Some("array") => Value::Array(Vec::new()),
        _ => Value::Null,
    };
    match form.entry(name).or_insert(empty) {
        Value::Array(values) => values.push(value),
        single => *single = value,
    }
    Ok(())
}
