//! The toolset for models that cannot call tools: the server holds each reply to a schema of the actions that may come next.

use serde_json::{Map, Value, json};

use super::action::{ANSWER, Action, CHAT, Kind, OPENINGS, Options, WORK};
use super::matching;
use super::outcome::Effect;
use super::turn::Turn;
use crate::conversation::Function;

const INTRODUCTION: &str = "You are a coding agent in the user's project folder. Each reply of yours is one action, as JSON. You then get its result.";
const RULES: &str = "Never guess what a file holds. Read a file before you change it. \
    Where instructions name exec_command or apply_patch, use these actions.";
/// A model that was asked for a change, and has not made it work, may give up after this many steps.
const STEPS_BEFORE_GIVING_UP: usize = 5;
/// What a model chooses from if its first opening did not fit.
const SECOND_OPENINGS: [&str; 2] = ["explore", "change"];
/// What a model may do while it has not said that the user wants a change.
const FOR_A_QUESTION: [&str; 4] = ["read", "search", "test", "run"];
/// In bytes, and in lines. Together they keep the schema under 60 KB.
const LONGEST_LISTED_FILES: usize = 1500;
const LONGEST_PIECE: usize = 8;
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

/// No edit is offered before the model has said that a change is wanted. Offered `rename` at any
/// step, a small model uses it for every edit.
fn kinds_in(turn: &Turn) -> impl Iterator<Item = &'static Kind> {
    let is_a_question = !turn.is_for_a_change();
    let renames = matches!(turn.steps.first(), Some((Some(Action::Rename { .. }), _)));
    let work = WORK.iter().filter(move |kind| match kind.name {
        name if is_a_question => FOR_A_QUESTION.contains(&name),
        name => name != "rename" || renames,
    });
    let openings = OPENINGS.iter();
    let way_on = if turn.has(Effect::Failed) {
        "debug"
    } else {
        "change"
    };
    work.chain(openings.filter(move |kind| is_a_question && kind.name == way_on))
}

/// A small model cannot copy text exactly, or choose a piece that is in its file only once. So where
/// the files are short, the schema lists their pieces.
fn pieces_in(turn: &Turn) -> Option<Vec<(&str, Vec<String>)>> {
    let bytes: usize = turn.files.iter().map(|(_, text)| text.len()).sum();
    if turn.has(Effect::ShowedAPart) || bytes > LONGEST_LISTED_FILES {
        return None;
    }
    // A small model would insist without a thought.
    let doubted = match turn.steps.last() {
        Some((Some(Action::Replace { old, .. }), Effect::Doubted)) => old.lines().next(),
        _ => None,
    };
    let files = turn.files.iter().map(|(path, text)| {
        let mut pieces = matching::pieces(text, LONGEST_PIECE);
        pieces.retain(|piece| !doubted.is_some_and(|line| piece.contains(line)));
        (&**path, pieces)
    });
    Some(files.filter(|(_, pieces)| !pieces.is_empty()).collect())
}

/// What the next reply may be.
pub(super) struct Choice<'c> {
    kinds: Vec<&'static Kind>,
    others: &'c [&'c Function],
    /// The name under which it may answer, if it may.
    answer: Option<&'static str>,
    has_thought: bool,
    options: Options,
    /// The path of each file that `replace` may change, and all that its `old` may be. `None` leaves both open.
    pieces: Option<Vec<(&'c str, Vec<String>)>>,
}

impl<'c> Choice<'c> {
    pub fn answer_only() -> Self {
        Self {
            kinds: Vec::new(),
            others: &[],
            answer: Some(ANSWER),
            has_thought: false,
            options: Options::default(),
            pieces: None,
        }
    }

    fn among(openings: &[&str]) -> Self {
        let kinds = OPENINGS.iter().filter(|kind| openings.contains(&kind.name));
        Self {
            kinds: kinds.collect(),
            answer: None,
            ..Self::answer_only()
        }
    }

    /// The model first says what kind of request it has. Having said that it needs the project, it
    /// cannot answer without looking, or claim a change that it has not tried to make.
    pub fn next_in(turn: &'c Turn, others: &'c [&'c Function], may_ask: bool) -> Self {
        let steps = &turn.steps[..];
        if turn.must_debug() {
            return Self::among(&["debug"]);
        }
        let Some((last, last_effect)) = steps.last() else {
            return Self {
                kinds: OPENINGS.iter().collect(),
                others,
                answer: Some(CHAT),
                ..Self::answer_only()
            };
        };
        if turn.is_looping() || steps.len() >= MOST_STEPS {
            return Self::answer_only();
        }
        if steps.len() == 1 && *last_effect == Effect::TurnedBack {
            return Self::among(&SECOND_OPENINGS);
        }
        let has_only_listed = *last_effect == Effect::Listed;
        let may_give_up = steps.len() >= STEPS_BEFORE_GIVING_UP || turn.has(Effect::Declined);
        let must_go_on = has_only_listed || (turn.caveat().is_some() && !may_give_up);
        // A small model would only send it again.
        let is_stuck = turn.repeats() > 1
            || (*last_effect == Effect::TurnedBack
                && matches!(last, Some(Action::Write { .. } | Action::Rename { .. })));
        let barred = last.as_ref().filter(|_| is_stuck).map(Action::parts);
        let is_barred = |kind: &Kind| barred.as_ref().is_some_and(|(name, _)| name == kind.name);
        Self {
            kinds: kinds_in(turn).filter(|kind| !is_barred(kind)).collect(),
            others,
            answer: (!must_go_on).then_some(ANSWER),
            has_thought: !has_only_listed,
            options: Options {
                from_line: turn.has(Effect::ShowedAPart),
                outside_sandbox: may_ask && *last_effect == Effect::Blocked,
            },
            pieces: pieces_in(turn),
        }
    }

    /// `answer` is the schema of the final answer, if the client has one.
    pub fn schema(&self, answer: Option<Value>) -> Value {
        let mut root = Map::new();
        let mut branches = Vec::new();
        for kind in &self.kinds {
            let mut properties = kind.properties(self.options);
            let Some(files) = self.pieces.as_ref().filter(|_| kind.name == "replace") else {
                branches.push(self.branch(kind.name, properties, kind.arguments));
                continue;
            };
            for (path, pieces) in files {
                properties["path"] = json!({ "const": path });
                properties["old"] = json!({ "enum": pieces });
                branches.push(self.branch(kind.name, properties.clone(), kind.arguments));
            }
        }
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
