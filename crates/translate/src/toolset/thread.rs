//! Retells a thread of Codex's as the model wrote it: actions and their outcomes, in place of the calls that did them.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::action::{ANSWER, Action, CHAT, Kind, MARK, Written};
use super::codex::{COMMAND_TOOL, Codex, Pending, derived_id};
use super::looking::Seen;
use super::outcome::{Effect, Outcome};
use super::turn::{Turn, without_caveat};
use super::{context, work};
use crate::conversation::names::flat_name;
use crate::conversation::{ToolRef, Toolset, is_own_note};

/// A longer request is not repeated after each result.
const LONGEST_REMINDER: usize = 300;
const UNFINISHED: &str = "That was interrupted before it ended.";
const ANSWER_OR_DEBUG: &str = "If the request asks for a fix, use debug. If not, answer.";
const HOW_TO_ASK: &str =
    "If the sandbox stopped it, run it again with your question to the user in outside_sandbox.";

/// A thread as the model is to see it.
pub(super) struct Retold {
    pub items: Vec<Value>,
    pub turn: Turn,
    /// The last action is not over, and this is its next call.
    pub pending: Option<Pending>,
    /// The last action as the model wrote it, if it is not over and no answer has followed.
    pub unfinished: Option<String>,
    pub may_ask: bool,
}

/// What a retelling goes by.
pub(super) struct Teller<'t> {
    pub toolset: Toolset,
    pub stock_prompt: &'t str,
    pub has_patch_tool: bool,
}

pub(super) fn message(role: &str, text: &str) -> Value {
    let kind = if role == "assistant" {
        "output_text"
    } else {
        "input_text"
    };
    json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] })
}

fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        _ => String::new(),
    }
}

fn kind(item: &Value) -> &str {
    item["type"].as_str().unwrap_or("message")
}

fn call_id(item: &Value) -> &str {
    item["call_id"].as_str().unwrap_or_default()
}

fn is_result(item: &Value) -> bool {
    kind(item).ends_with("_output")
}

fn is_call(item: &Value) -> bool {
    !call_id(item).is_empty() && !is_result(item)
}

/// The actions that a call was the first of.
fn marked(item: &Value) -> Option<Vec<Written>> {
    if item["name"] != COMMAND_TOOL {
        return None;
    }
    let arguments: Value = serde_json::from_str(item["arguments"].as_str()?).ok()?;
    Vec::deserialize(arguments.get(MARK)?).ok()
}

/// The state of one retelling.
struct Telling<'t> {
    teller: &'t Teller<'t>,
    results: &'t HashMap<String, String>,
    retold: Retold,
    seen: Seen,
    /// The calls that an outcome stands for.
    told: HashSet<String>,
    listing: String,
}

impl Teller<'_> {
    pub fn retell(&self, items: Vec<Value>) -> Retold {
        let results = items
            .iter()
            .filter(|item| is_result(item))
            .map(|item| (call_id(item).to_owned(), text_of(&item["output"])))
            .collect();
        let mut telling = Telling {
            teller: self,
            results: &results,
            retold: Retold {
                items: Vec::new(),
                turn: Turn::default(),
                pending: None,
                unfinished: None,
                may_ask: false,
            },
            seen: Seen::default(),
            told: HashSet::new(),
            listing: String::new(),
        };
        let mut items = items.into_iter().peekable();
        while let Some(item) = items.next() {
            telling.take(item, items.peek().is_some_and(is_call));
        }
        telling.retold.turn.files = telling.seen.files_in_view();
        telling.retold
    }
}

impl Telling<'_> {
    fn is_constrained(&self) -> bool {
        self.teller.toolset == Toolset::Constrained
    }

    fn take(&mut self, item: Value, is_before_a_call: bool) {
        if self.told.contains(call_id(&item)) {
            return;
        }
        if let Some(actions) = marked(&item) {
            return self.actions(call_id(&item), actions);
        }
        match kind(&item) {
            "message" if item["role"] == "assistant" => self.answer(item, is_before_a_call),
            "message" => self.heard(item),
            _ if is_call(&item) => self.other_call(item),
            "additional_tools" => {}
            _ if is_result(&item) && self.is_constrained() => self.other_result(&item),
            _ => self.retold.items.push(item),
        }
    }

    fn heard(&mut self, mut item: Value) {
        let mut parts = match item["content"].take() {
            Value::Array(parts) => parts,
            text => vec![json!({ "type": "input_text", "text": text })],
        };
        let is_the_users = item["role"] == "user";
        parts.retain_mut(|part| {
            let Some(text) = part["text"].as_str() else {
                return true;
            };
            self.retold.may_ask = context::may_ask(text).unwrap_or(self.retold.may_ask);
            let Some(text) = context::kept(text, self.teller.stock_prompt) else {
                return false;
            };
            if is_the_users && context::is_typed(&text) {
                self.retold.turn = Turn::for_request(&text);
                self.seen.start_turn(&text);
            }
            part["text"] = json!(text);
            true
        });
        if parts.is_empty() {
            return;
        }
        if is_the_users {
            self.retold.pending = None;
        }
        item["content"] = json!(parts);
        self.retold.items.push(item);
    }

    fn answer(&mut self, mut item: Value, is_before_a_call: bool) {
        if let Some(Value::String(text)) = item.pointer_mut("/content/0/text") {
            text.truncate(without_caveat(text).len());
        }
        let text = text_of(&item["content"]);
        if is_own_note(&text) {
            return;
        }
        self.retold.pending = None;
        self.retold.unfinished = None;
        if self.is_constrained() && !is_before_a_call {
            let has_worked = !self.retold.turn.steps.is_empty();
            let name = if has_worked { ANSWER } else { CHAT };
            let written = json!({ "action": name, "text": text });
            self.say("assistant", &written.to_string());
        } else {
            self.retold.items.push(item);
        }
    }

    fn say(&mut self, role: &str, text: &str) {
        self.retold.items.push(message(role, text));
    }

    fn actions(&mut self, first_id: &str, actions: Vec<Written>) {
        let mut codex = Codex::new(self.results, first_id, self.teller.has_patch_tool);
        self.retold.pending = None;
        for (place, written) in actions.into_iter().enumerate() {
            let outcome = if self.retold.pending.is_some() {
                Outcome::saying(UNFINISHED)
            } else {
                work::perform(&written.action, &mut codex, &mut self.seen).unwrap_or_else(|call| {
                    self.retold.pending = Some(call);
                    let edit = self.seen.unchecked.take();
                    edit.unwrap_or(Outcome::saying(UNFINISHED))
                })
            };
            let id = match place {
                0 => first_id.to_owned(),
                _ => derived_id(first_id, &format!("action {place}")),
            };
            self.step(&id, written, outcome);
        }
        // A call that was made and never answered is not made again: it may have run.
        if codex.used.len() == 1 {
            self.retold.pending = None;
        }
        self.told.extend(codex.used);
    }

    fn step(&mut self, id: &str, written: Written, outcome: Outcome) {
        let mut words = outcome.words;
        self.retold.unfinished = (words == UNFINISHED).then(|| json!(written.action).to_string());
        let is_a_list = outcome.effect == Effect::Listed;
        if is_a_list && words == std::mem::replace(&mut self.listing, words.clone()) {
            words = "The files are the same as before.".to_owned();
        }
        if outcome.effect == Effect::Blocked && self.retold.may_ask {
            words = format!("{words}\n{HOW_TO_ASK}");
        }
        if self.is_constrained() {
            // After a file or a command's output, a small model has forgotten the question.
            let request = &self.seen.request;
            if !is_a_list && (1..=LONGEST_REMINDER).contains(&request.len()) {
                words = format!("{words}\n\nThe request was: {request}");
            }
            if outcome.effect == Effect::Failed && !self.retold.turn.is_for_a_change() {
                words = format!("{words}\n{ANSWER_OR_DEBUG}");
            }
            self.say("assistant", &json!(written).to_string());
            self.say("user", &words);
        } else {
            let (name, arguments) = match &written.action {
                Action::Explore | Action::Change => {
                    let arguments = Map::from_iter([("path".to_owned(), json!("."))]);
                    ("read".to_owned(), arguments)
                }
                Action::Execute { .. } | Action::Debug { .. } => {
                    ("run".to_owned(), written.action.parts().1)
                }
                action => action.parts(),
            };
            self.exchange(id, &name, &json!(arguments).to_string(), &words);
        }
        let step = (Some(written.action), outcome.effect);
        self.retold.turn.steps.push(step);
        self.seen.has_acted = true;
    }

    fn exchange(&mut self, id: &str, name: &str, arguments: &str, result: &str) {
        self.retold.items.extend([
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments }),
            json!({ "type": "function_call_output", "call_id": id, "output": result }),
        ]);
    }

    /// A call to another tool, one that another model made, or an action that was written wrongly.
    fn other_call(&mut self, item: Value) {
        let name = flat_name(&ToolRef {
            namespace: item["namespace"].as_str().map(Into::into),
            name: item["name"].as_str().unwrap_or(kind(&item)).into(),
        });
        let arguments = match &item["arguments"] {
            Value::String(text) => text.clone(),
            Value::Null => json!({ "input": item["input"] }).to_string(),
            object => object.to_string(),
        };
        let fault = match Action::of(&name, &arguments) {
            Err(fault) if Kind::is_named(&name) => Some(format!("That was not done: {fault}.")),
            _ => None,
        };
        let effect = if fault.is_some() {
            self.told.insert(call_id(&item).to_owned());
            Effect::None
        } else {
            Effect::Ran
        };
        self.retold.turn.steps.push((None, effect));
        if !self.is_constrained() {
            return match fault {
                Some(fault) => self.exchange(call_id(&item), &name, &arguments, &fault),
                None => self.retold.items.push(item),
            };
        }
        let arguments: Value = serde_json::from_str(&arguments).unwrap_or(json!(arguments));
        let mut written = Map::from_iter([("action".to_owned(), json!(name))]);
        match arguments {
            Value::Object(members) if fault.is_some() => written.extend(members),
            arguments => drop(written.insert("arguments".to_owned(), arguments)),
        }
        self.say("assistant", &json!(written).to_string());
        if let Some(fault) = fault {
            self.say("user", &fault);
        }
    }

    fn other_result(&mut self, item: &Value) {
        let mut result = message("user", "Result:");
        match &item["output"] {
            Value::Array(parts) => {
                let heading = result["content"][0].take();
                result["content"] = std::iter::once(heading).chain(parts.clone()).collect();
            }
            Value::String(text) => result = message("user", &format!("Result:\n{text}")),
            _ => result = message("user", "The tools that were found can now be used."),
        }
        self.retold.items.push(result);
    }
}
