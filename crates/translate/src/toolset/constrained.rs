//! The toolset for models that cannot call tools: the server holds each reply to a schema of the actions that may come next.

use serde_json::{Map, Value, json};

use super::action::{ANSWER, Action, CHAT, Kind, OPENINGS, Options, WORK};
use super::outcome::Effect;
use super::thread::{Turn, message};
use crate::conversation::Function;

const INTRODUCTION: &str = "You are a coding agent in the user's project folder. Each reply of yours is one action, as JSON. You then get its result.";
const RULES: &str = "Never guess what a file holds. Read a file before you change it. If the user says that something fails, run it to see the error. \
    Where instructions name exec_command or apply_patch, use these actions.";
/// The model is shown these as earlier turns. They are of languages and names that few jobs share, so that it copies only their form.
const EXAMPLES: [(&str, &str); 9] = [
    (
        "Which timeout does the mailer use?",
        r#"{"action":"explore"}"#,
    ),
    (
        "Files:\ngeo.rb\nmail.js",
        r#"{"action":"search","text":"timeout"}"#,
    ),
    (
        "mail.js\n3:const timeout = 45;",
        r#"{"thought":"Line 3 sets timeout to 45.","action":"answer","text":"45, set in mail.js."}"#,
    ),
    (
        "Thanks! What is a mutex?",
        r#"{"action":"chat","text":"A lock that one thread holds at a time."}"#,
    ),
    (
        "area is wrong, and we need a function half(x).",
        r#"{"action":"change"}"#,
    ),
    (
        "Files:\ngeo.rb\nmail.js",
        r#"{"action":"read","path":"geo.rb"}"#,
    ),
    (
        "geo.rb:\ndef area(w, h)\n    abs(w + h)\nend",
        r#"{"thought":"area must multiply w and h, but it has w + h. So + must become *.","action":"replace","path":"geo.rb","old":"abs(w + h)","new":"abs(w * h)"}"#,
    ),
    (
        "Changed geo.rb.",
        r#"{"thought":"half does not exist yet, so I must append it.","action":"append","path":"geo.rb","text":"def half(x)\n    x / 2.0\nend\n"}"#,
    ),
    (
        "Changed geo.rb.",
        r#"{"thought":"All is done.","action":"answer","text":"I fixed area and added half."}"#,
    ),
];
const END_OF_EXAMPLES: &str = "(Those were examples. The real project begins here.)";
/// A model that was asked for a change, and has made none, may give up after this many steps.
const STEPS_BEFORE_GIVING_UP: usize = 5;
const MOST_STEPS: usize = 40;
const LONGEST_THOUGHT: usize = 200;
const LONGEST_DESCRIPTION: usize = 400;

fn line(kind: &Kind) -> String {
    match kind.arguments {
        [] => format!("- {}: {}\n", kind.name, kind.about),
        arguments => format!(
            "- {} ({}): {}\n",
            kind.name,
            arguments.join(", "),
            kind.about
        ),
    }
}

pub(super) fn prompt(others: &[&Function]) -> String {
    let openings: String = OPENINGS.iter().map(line).collect();
    let work: String = WORK.iter().map(line).collect();
    let others: String = others
        .iter()
        .map(|tool| {
            let about = tool.description.decode();
            let (name, schema) = (&tool.wire_name, &tool.parameters);
            format!("- {name} (arguments): {about:.LONGEST_DESCRIPTION$} Its arguments: {schema}\n")
        })
        .collect();
    format!(
        "{INTRODUCTION}\n\nBegin each request with one of these:\n\
        {openings}- {CHAT} (text): for greetings, arithmetic, questions about you, and general knowledge that has nothing to do with this project.\n\n\
        Then work with these:\n{work}{others}\
        - {ANSWER} (text): tells the user the outcome, and ends your turn.\n\n{RULES}"
    )
}

pub(super) fn examples() -> Vec<Value> {
    EXAMPLES
        .iter()
        .flat_map(|(heard, reply)| [message("user", heard), message("assistant", reply)])
        .chain([message("user", END_OF_EXAMPLES)])
        .collect()
}

/// What the next reply may be.
pub(super) struct Choice<'c> {
    kinds: Vec<&'static Kind>,
    others: &'c [&'c Function],
    /// The name under which it may answer, if it may.
    answer: Option<&'static str>,
    has_thought: bool,
    options: Options,
}

impl<'c> Choice<'c> {
    pub fn answer_only() -> Self {
        Self {
            kinds: Vec::new(),
            others: &[],
            answer: Some(ANSWER),
            has_thought: false,
            options: Options::default(),
        }
    }

    /// The model first says what kind of request it has. Having said that it needs the project, it
    /// cannot answer without looking, or claim a change that it has not tried to make.
    pub fn next_in(turn: &Turn, others: &'c [&'c Function], may_ask: bool) -> Self {
        let steps = &turn.steps[..];
        let Some((last, last_effect)) = steps.last() else {
            return Self {
                kinds: OPENINGS.iter().collect(),
                others,
                answer: Some(CHAT),
                ..Self::answer_only()
            };
        };
        let has = |effect| steps.iter().any(|(_, other)| *other == effect);
        if turn.is_looping() || steps.len() >= MOST_STEPS {
            return Self::answer_only();
        }
        let is_change_owed = steps[0].0 == Some(Action::Change)
            && ![Effect::Changed, Effect::Ran, Effect::Declined]
                .into_iter()
                .any(has);
        let has_only_opened = matches!(last, Some(Action::Explore | Action::Change));
        let must_go_on = has_only_opened
            || (steps.len() < STEPS_BEFORE_GIVING_UP
                && (is_change_owed || *last_effect == Effect::Broke));
        let repeated = match last {
            Some(action) if turn.repeats() > 1 => action.parts().0,
            _ => String::new(),
        };
        Self {
            kinds: WORK.iter().filter(|kind| kind.name != repeated).collect(),
            others,
            answer: (!must_go_on || *last_effect == Effect::Declined).then_some(ANSWER),
            has_thought: !has_only_opened,
            options: Options {
                from_line: has(Effect::ShowedAPart),
                outside_sandbox: may_ask && *last_effect == Effect::Blocked,
            },
        }
    }

    /// `answer` is the schema of the final answer, if the client has one.
    pub fn schema(&self, answer: Option<Value>) -> Value {
        let mut root = Map::new();
        let mut branches: Vec<_> = self
            .kinds
            .iter()
            .map(|kind| self.branch(kind.name, kind.properties(self.options), kind.arguments))
            .collect();
        for tool in self.others {
            // A reference would be looked up in our schema, and not in the tool's.
            let arguments = match serde_json::from_str(&tool.parameters) {
                Ok(schema) if !tool.parameters.contains("$ref") => schema,
                _ => json!({ "type": "object" }),
            };
            let properties = Map::from_iter([("arguments".to_owned(), arguments)]);
            branches.push(self.branch(&tool.wire_name, properties, &["arguments"]));
        }
        if let Some(name) = self.answer {
            let mut text = answer.unwrap_or(json!({ "type": "string", "minLength": 1 }));
            if let Some(schema) = text.as_object_mut() {
                let definitions =
                    ["$defs", "definitions"].map(|name| schema.shift_remove_entry(name));
                root.extend(definitions.into_iter().flatten());
            }
            let properties = Map::from_iter([("text".to_owned(), text)]);
            branches.push(self.branch(name, properties, &["text"]));
        }
        root.insert("anyOf".to_owned(), json!(branches));
        Value::Object(root)
    }

    fn branch(&self, name: &str, arguments: Map<String, Value>, needed: &[&str]) -> Value {
        let mut properties = Map::new();
        if self.has_thought {
            let thought = json!({ "type": "string", "maxLength": LONGEST_THOUGHT });
            properties.insert("thought".to_owned(), thought);
        }
        properties.insert("action".to_owned(), json!({ "const": name }));
        let ours = properties.keys().map(String::as_str);
        let required = json!(ours.chain(needed.iter().copied()).collect::<Vec<_>>());
        properties.extend(arguments);
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    }
}
