//! What a tool call does, in canonical form.

use std::path::Path;
use std::time::Duration;

use crossdex_session::tools;
use serde_json::{Value, json};
use similar::TextDiff;

const TIME_TO_DIFF: Duration = Duration::from_millis(500);

/// The tool's name and input.
pub(super) fn describe(call: &Value, folder: &str) -> (String, Value) {
    let (changes, raw) = (changes(call, folder), &call["rawInput"]);
    let (name, input) = match call["kind"].as_str() {
        Some("execute") => {
            let own = ["workdir", "cwd", "dir_path"].iter().find_map(|name| raw[name].as_str()).unwrap_or_default();
            (
                tools::COMMAND,
                json!({ "command": command(call), "cwd": Path::new(folder).join(own).components().as_path() }),
            )
        }
        _ if !changes.is_empty() => (tools::FILE_CHANGE, json!({ "changes": changes })),
        Some(kind) if kind != "other" => {
            (kind, if raw.is_null() { json!({ "title": title(call) }) } else { raw.clone() })
        }
        _ => (title(call), if raw.is_null() { json!({}) } else { raw.clone() }),
    };
    (name.to_owned(), input)
}

pub(super) fn is_edit(call: &Value) -> bool {
    matches!(call["kind"].as_str(), Some("edit" | "delete" | "move"))
}

pub(super) fn title(call: &Value) -> &str {
    call["title"].as_str().unwrap_or("tool")
}

pub(super) fn text_in(call: &Value) -> String {
    content(call).filter_map(|part| part["content"]["text"].as_str()).collect::<Vec<_>>().join("\n")
}

fn content(call: &Value) -> impl Iterator<Item = &Value> {
    call["content"].as_array().into_iter().flatten()
}

fn command(call: &Value) -> String {
    match &call["rawInput"]["command"] {
        Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).unwrap_or_default(),
        script => tools::command_for(script.as_str().unwrap_or(title(call))),
    }
}

fn changes(call: &Value, folder: &str) -> Vec<Value> {
    let change = |path: &Value, old: &Value, new: &Value| {
        let [path, old, new] = [path, old, new].map(|text| text.as_str().unwrap_or_default());
        let (kind, diff) = match (old, new) {
            ("", _) => ("add", new.to_owned()),
            (_, "") if call["kind"] == "delete" => ("delete", old.to_owned()),
            _ => {
                ("update", TextDiff::configure().timeout(TIME_TO_DIFF).diff_lines(old, new).unified_diff().to_string())
            }
        };
        json!({ "path": Path::new(folder).join(path), "kind": kind, "diff": diff })
    };
    let diffs = content(call).filter(|part| part["type"] == "diff");
    let changes: Vec<_> = diffs.map(|diff| change(&diff["path"], &diff["oldText"], &diff["newText"])).collect();
    // A file that is written without asking may come with no diff.
    let (path, written) = (&call["locations"][0]["path"], &call["rawInput"]["content"]);
    if changes.is_empty() && is_edit(call) && path.is_string() && written.is_string() {
        vec![change(path, &Value::Null, written)]
    } else {
        changes
    }
}
