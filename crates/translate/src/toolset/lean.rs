//! The toolset for small models that call tools: a short prompt, and each action as a plain function.

use serde_json::{Value, json};

use super::action::{Options, WORK};

pub(super) const PROMPT: &str = "You are a coding agent in the user's project folder. You work by calling tools, and paths start from that folder.\n\
    Never guess what a file holds: search or read it. Read a file before you change it. \
    If the user asks for a change, make it yourself with the tools. If the user asks a question, change nothing.\n\
    Answer greetings and general questions with no tool. When you are done, say briefly what you found or changed.\n\
    Where instructions name exec_command or apply_patch, use the tools that you have.";

pub(super) fn tools(may_ask: bool) -> impl Iterator<Item = Value> {
    let options = Options {
        from_line: true,
        outside_sandbox: may_ask,
    };
    WORK.iter().map(move |kind| {
        let parameters = json!({
            "type": "object",
            "properties": kind.properties(options),
            "required": kind.arguments,
        });
        json!({ "type": "function", "name": kind.name, "description": kind.about, "parameters": parameters })
    })
}
