//! Turns a model's actions into the first call of Codex's that they need, and its answer into plain text.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::action::{ANSWER, Action, CHAT, Kind, MARK, Written};
use super::codex::Codex;
use super::looking::Seen;
use super::work;
use crate::conversation::delta::{Delta, Ending, Piece, WireCall, push};
use crate::conversation::{Class, Failure, Finish, Plan, Toolset};
use crate::json::{Pieces, Text};
use crate::repair::tools::arguments::repair as repair_arguments;

/// Enough for a thought and the start of an answer. Past it, an action is only gathered.
const LONGEST_OPENING: usize = 2000;

/// How far the text of a constrained reply has come.
enum State {
    /// Nothing has been passed on. The text is all here.
    Gathering(String),
    /// Inside the string of an answer, with the start of an escape that a piece ended in.
    Answering(Pieces, String),
    Answered,
    /// It is no action, so it is passed on as it is.
    Prose,
}

/// Reads one reply under a toolset.
pub(crate) struct ActionReader(State);

impl ActionReader {
    /// `None` for a model that uses Codex's own tools.
    pub fn of(plan: &Plan) -> Option<Self> {
        match plan.toolset {
            Toolset::Native => None,
            Toolset::Lean => Some(Self(State::Prose)),
            Toolset::Constrained => Some(Self(State::Gathering(String::new()))),
        }
    }

    /// Takes the actions out of the text, and leaves only an answer's words.
    pub fn pass(&mut self, deltas: &mut Vec<Delta>, plan: &Plan) {
        for Delta(piece) in std::mem::take(deltas) {
            match piece {
                Piece::Text(text) => self.text(text, plan, deltas),
                Piece::TextWasReasoning if plan.toolset == Toolset::Constrained => {
                    self.0 = State::Gathering(String::new());
                    push(deltas, piece);
                }
                piece => push(deltas, piece),
            }
        }
    }

    fn text(&mut self, text: String, plan: &Plan, out: &mut Vec<Delta>) {
        match &mut self.0 {
            State::Prose => push(out, Piece::Text(text)),
            State::Answered => {}
            State::Answering(pieces, held) => {
                *held += &text;
                let (whole, is_closed) = whole_part(held);
                let string = format!("\"{}\"", held.drain(..whole).as_str());
                let piece = Text::from_json(&string).unwrap_or_default();
                push(out, Piece::Text(pieces.decode(&piece)));
                if is_closed {
                    self.0 = State::Answered;
                }
            }
            State::Gathering(gathered) => {
                let may_open = gathered.len() < LONGEST_OPENING && !plan.wants_json;
                *gathered += &text;
                let start = gathered.trim_start();
                if !start.is_empty() && !start.starts_with('{') {
                    push(out, Piece::Text(std::mem::take(gathered)));
                    self.0 = State::Prose;
                } else if may_open && let Some(at) = start_of_answer(gathered) {
                    let rest = gathered.split_off(at);
                    self.0 = State::Answering(Pieces::default(), String::new());
                    self.text(rest, plan, out);
                }
            }
        }
    }

    /// Makes the action a call of Codex's. Half an action is never run.
    pub fn end(
        &mut self,
        ending: &mut Ending,
        plan: &Plan,
        out: &mut Vec<Delta>,
    ) -> Result<(), Failure> {
        let mut thought = None;
        let is_done = matches!(ending.finish(), Finish::Done);
        if !is_done {
            let is_whole = |call: &WireCall| serde_json::from_str::<Value>(&call.arguments).is_ok();
            ending.calls.retain(is_whole);
        }
        match std::mem::replace(&mut self.0, State::Answered) {
            State::Gathering(text) if !text.trim().is_empty() && is_done => {
                let mut members: Map<String, Value> =
                    serde_json::from_str(&text).map_err(|_| {
                        Failure::new(
                            Class::Overload,
                            "the model wrote an action that is not JSON",
                        )
                    })?;
                thought = members.shift_remove("thought");
                match members.shift_remove("action") {
                    Some(name) if is_an_answer(&name) => {
                        let answer = match members.shift_remove("text").unwrap_or_default() {
                            Value::String(text) if !plan.wants_json => text,
                            value => value.to_string(),
                        };
                        push(out, Piece::Text(answer));
                    }
                    Some(Value::String(name)) => {
                        let arguments = members.shift_remove("arguments");
                        ending.calls.push(WireCall {
                            name,
                            arguments: arguments.unwrap_or(json!(members)).to_string(),
                            ..WireCall::default()
                        });
                    }
                    _ => push(out, Piece::Text(text)),
                }
            }
            _ => {}
        }
        let thought = thought.as_ref().and_then(Value::as_str);
        lower(&mut ending.calls, thought, plan);
        if let Some(caveat) = &plan.caveat
            && ending.calls.is_empty()
            && !plan.wants_json
        {
            push(out, Piece::Text(caveat.to_owned()));
        }
        Ok(())
    }
}

fn is_an_answer(name: &Value) -> bool {
    name == ANSWER || name == CHAT
}

/// Where the answer's text starts, if this is the start of an answer.
fn start_of_answer(gathered: &str) -> Option<usize> {
    gathered.match_indices("\"text\"").find_map(|(at, key)| {
        let value = gathered[at + key.len()..].trim_start().strip_prefix(':')?;
        let inside = value.trim_start().strip_prefix('"')?;
        let start = gathered.len() - inside.len();
        let closed: Value = serde_json::from_str(&format!("{}\"}}", &gathered[..start])).ok()?;
        is_an_answer(&closed["action"]).then_some(start)
    })
}

/// How much of the inside of a JSON string can be decoded now, and whether the string ends there.
fn whole_part(inside: &str) -> (usize, bool) {
    let bytes = inside.as_bytes();
    let mut at = 0;
    while let Some(byte) = bytes.get(at) {
        let length = match (byte, bytes.get(at + 1)) {
            (b'"', _) => return (at, true),
            (b'\\', Some(b'u')) => 6,
            (b'\\', _) => 2,
            _ => 1,
        };
        if at + length > bytes.len() {
            break;
        }
        at += length;
    }
    let boundary = (0..=at).rfind(|at| inside.is_char_boundary(*at));
    (boundary.unwrap_or_default(), false)
}

/// All the actions of a reply become one call, so that they run in order. One that is written wrongly
/// stays as it is: Codex refuses it, and the model is then told why.
fn lower(calls: &mut Vec<WireCall>, thought: Option<&str>, plan: &Plan) {
    let mut actions = Vec::new();
    let mut first = None;
    let mut others = Vec::new();
    for mut call in std::mem::take(calls) {
        let name = match plan.tools.resolve(&call.name) {
            Some((tool, _)) if tool.namespace.is_some() => "",
            Some((tool, _)) => &tool.name,
            None => &call.name,
        };
        let schema = plan
            .tools
            .resolve(name)
            .map_or("{}", |(_, tool)| &tool.parameters);
        let arguments = repair_arguments(&call.arguments, schema, true);
        match Action::of(name, &arguments) {
            Ok(action) if Kind::is_named(name) => {
                let thought = thought.map(str::to_owned);
                actions.push(Written { thought, action });
                first.get_or_insert(std::mem::take(&mut call));
            }
            _ => others.push(call),
        }
    }
    let nothing_yet = HashMap::new();
    if let (Some(mut call), Some(written)) = (first, actions.first())
        && let Err(mut pending) = work::perform(
            &written.action,
            &mut Codex::new(&nothing_yet, "", true),
            &mut Seen::default(),
        )
    {
        pending.arguments[MARK] = json!(actions);
        call.name = pending.tool.to_owned();
        call.arguments = pending.arguments.to_string();
        calls.push(call);
    }
    calls.extend(others);
}
