//! The changes that a call makes to files. Agents send fragments, or call an old file new, so the
//! files are looked at.

use std::path::Path;

use serde_json::{Value, json};

use crate::files::disclosure::{Files, Found, diff};

pub(super) fn is_edit(call: &Value) -> bool {
    matches!(call["kind"].as_str(), Some("edit" | "delete" | "move"))
}

pub(super) fn changes(call: &Value, files: &Files) -> Vec<Value> {
    let change = |path: &Value, old: &Value, new: &Value| {
        let [path, old, new] = [path, old, new].map(|text| text.as_str().unwrap_or_default());
        let path = files.workspace.join(path);
        let (kind, diff) = match (old, new) {
            (_, "") if call["kind"] == "delete" => match files.at(&path) {
                Found::Text(lost) => ("delete", lost),
                _ => ("delete", old.to_owned()),
            },
            ("", _) => ("add", new.to_owned()),
            _ => (
                "update",
                diff_in_place(call, &path, old, new, files).unwrap_or_else(|| diff(old, new)),
            ),
        };
        json!({ "path": path, "kind": kind, "diff": diff })
    };
    let diffs = call["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|part| part["type"] == "diff");
    let mut changes: Vec<_> = diffs
        .map(|diff| change(&diff["path"], &diff["oldText"], &diff["newText"]))
        .collect();
    // A file that is written or deleted may come with no diff.
    let written = &call["rawInput"]["content"];
    if changes.is_empty() && is_edit(call) && (written.is_string() || call["kind"] == "delete") {
        let paths = call["locations"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|place| &place["path"])
            .filter(|path| path.is_string());
        changes.extend(paths.map(|path| change(path, &Value::Null, written)));
    }
    if call["status"] != "completed" {
        files.reveal_overwrites(&mut changes);
    }
    changes
}

/// With the file's own line numbers. `None` if it is not plain where in the file the fragment is.
fn diff_in_place(call: &Value, path: &Path, old: &str, new: &str, files: &Files) -> Option<String> {
    let Found::Text(now) = files.at(path) else {
        return None;
    };
    let is_made = call["status"] == "completed";
    let is_everywhere = !is_made
        && ["replace_all", "replaceAll"]
            .iter()
            .any(|flag| call["rawInput"][flag] == true);
    let (from, to) = if is_made { (new, old) } else { (old, new) };
    let found = now.matches(from).count();
    if from.is_empty() || found == 0 || (found > 1 && !is_everywhere) {
        return None;
    }
    let other = now.replace(from, to);
    Some(if is_made {
        diff(&other, &now)
    } else {
        diff(&now, &other)
    })
}
