//! The changes that a call makes to files. Agents send fragments, or call an old file new, so the
//! files are looked at.

use std::path::Path;

use serde_json::{Value, json};

use super::tool_call::ToolCall;
use crate::files::disclosure::{Files, Found, diff};

pub(super) fn changes(call: &ToolCall, files: &Files) -> Vec<Value> {
    let mut changes = Vec::new();
    for part in call.content.iter().flatten() {
        if part.r#type == "diff" {
            changes.push(change(
                call,
                &part.path,
                &part.old_text,
                &part.new_text,
                files,
            ));
        }
    }
    // A file that is written or deleted may come with no diff.
    if changes.is_empty() && call.is_edit() {
        let written = call.input().content;
        if written.is_some() || call.is_of_kind("delete") {
            let written = written.unwrap_or_default();
            let paths = call
                .locations
                .iter()
                .flatten()
                .flat_map(|place| &place.path);
            changes.extend(paths.map(|path| change(call, path, "", &written, files)));
        }
    }
    if !call.is_completed() {
        files.reveal_overwrites(&mut changes);
    }
    changes
}

fn change(call: &ToolCall, path: &str, old: &str, new: &str, files: &Files) -> Value {
    let path = files.workspace.join(path);
    let (kind, diff) = match (old, new) {
        (_, "") if call.is_of_kind("delete") => match files.at(&path) {
            Found::Text(lost) => ("delete", lost),
            _ => ("delete", old.to_owned()),
        },
        ("", _) => ("add", new.to_owned()),
        _ => {
            let in_place = diff_in_place(call, &path, old, new, files);
            ("update", in_place.unwrap_or_else(|| diff(old, new)))
        }
    };
    json!({ "path": path, "kind": kind, "diff": diff })
}

/// With the file's own line numbers. `None` if it is not plain where in the file the fragment is.
fn diff_in_place(
    call: &ToolCall,
    path: &Path,
    old: &str,
    new: &str,
    files: &Files,
) -> Option<String> {
    let Found::Text(now) = files.at(path) else {
        return None;
    };
    let is_made = call.is_completed();
    let input = call.input();
    let is_everywhere = !is_made && (input.replace_all || input.replace_all_in_snake_case);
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
