//! Making an approval show all that it grants. Agents call a file new when they replace one, so the
//! host looks.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::Dir;
use crossdex_session::{Approval, Environment, change_verb, diff_lines};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::files::disk::{StoreFiles, read_up_to};

const TIME_TO_DIFF: Duration = Duration::from_millis(500);
const LARGEST_FILE: u64 = 4 << 20;

/// A session's files, as far as they may be shown.
#[derive(Clone, Default)]
pub(crate) struct Files {
    pub workspace: PathBuf,
    pub store: StoreFiles,
    /// An agent in a sandbox must not get the host to read what lies outside it.
    pub is_confined: bool,
    pub environment: Environment,
}

/// What is at a path.
#[derive(Clone, PartialEq)]
pub(crate) enum Found {
    Nothing,
    Text(String),
    /// It is no text, too large, or out of bounds.
    Unshown,
}

impl Files {
    /// Looks at what is at this path now.
    pub fn at(&self, path: &Path) -> Found {
        let opened = if self.is_confined {
            self.open_inside_workspace(path)
        } else {
            self.store.open(path)
        };
        match opened
            .and_then(|file| read_up_to(file, LARGEST_FILE))
            .map(String::from_utf8)
        {
            Ok(Ok(text)) => Found::Text(self.environment.without_secrets(text)),
            Err(error) if error.kind() == ErrorKind::NotFound || !path.exists() => Found::Nothing,
            _ => Found::Unshown,
        }
    }

    fn open_inside_workspace(&self, path: &Path) -> io::Result<File> {
        let inside = path
            .strip_prefix(&self.workspace)
            .map_err(|_| ErrorKind::PermissionDenied)?;
        self.store.open_inside(
            &Dir::open_ambient_dir(&self.workspace, cap_std::ambient_authority())?,
            inside,
        )
    }

    /// Corrects the changes that would replace a file without saying so. They must not have been
    /// made yet.
    pub fn reveal_overwrites(&self, changes: &mut Vec<Value>) {
        let mut displaced = Vec::new();
        for change in changes.iter_mut() {
            if let Some(target) = change["move_to"]
                .as_str()
                .filter(|target| change["path"] != *target)
            {
                match self.at(&self.workspace.join(target)) {
                    Found::Nothing => {}
                    Found::Text(lost) => {
                        displaced.push(json!({ "path": target, "kind": "delete", "diff": lost, "overwrites": true }))
                    }
                    Found::Unshown => {
                        displaced.push(json!({ "path": target, "kind": "delete", "diff": "", "overwrites": true }))
                    }
                }
            } else if change["kind"] == "add" {
                let written = change["diff"].as_str().unwrap_or_default();
                match self.at(&self
                    .workspace
                    .join(change["path"].as_str().unwrap_or_default()))
                {
                    Found::Nothing => {}
                    // An agent that needs no approval may have written it already.
                    Found::Text(old) if old.is_empty() || old == written => {}
                    Found::Text(old) => {
                        change["diff"] = diff(&old, written).into();
                        change["kind"] = "update".into();
                        change["overwrites"] = true.into();
                    }
                    Found::Unshown => change["overwrites"] = true.into(),
                }
            }
        }
        changes.extend(displaced);
    }
}

pub(crate) fn diff(old: &str, new: &str) -> String {
    TextDiff::configure()
        .timeout(TIME_TO_DIFF)
        .diff_lines(old, new)
        .unified_diff()
        .to_string()
}

/// Says in the reason what would be lost. `command` is for clients that show nothing else, as doctl
/// does.
pub(crate) fn describe_changes(approval: &mut Approval, changes: &[Value]) {
    let mut summary = Vec::new();
    for change in changes {
        let path = change["path"].as_str().unwrap_or_default();
        let verb = change_verb(change);
        let lines = diff_lines(change);
        let [added, lost] =
            ['+', '-'].map(|sign| lines.iter().filter(|line| line.starts_with(sign)).count());
        let target = change["move_to"]
            .as_str()
            .map(|to| format!(" to {to}"))
            .unwrap_or_default();
        summary.push(format!("{verb} {path}{target} (+{added} -{lost})"));
        let loss = match lost {
            0 if change["kind"] != "update" => "what it holds is lost".to_owned(),
            1 => "1 line is lost".to_owned(),
            _ => format!("{lost} lines are lost"),
        };
        if verb == "delete" || verb == "overwrite" {
            add_reason(approval, &format!("This {verb}s {path}: {loss}."));
        }
    }
    if let Some(root) = approval
        .details
        .get("grantRoot")
        .and_then(Value::as_str)
        .map(str::to_owned)
    {
        add_reason(
            approval,
            &format!("It also lets the agent write under {root} for the rest of the session."),
        );
    }
    if !summary.is_empty() {
        approval
            .details
            .insert("command".to_owned(), summary.join("; ").into());
    }
}

pub(crate) fn add_reason(approval: &mut Approval, more: &str) {
    let reason = match approval
        .details
        .get("reason")
        .and_then(Value::as_str)
        .filter(|given| !given.is_empty())
    {
        Some(given) => format!("{given} {more}"),
        None => more.to_owned(),
    };
    approval.details.insert("reason".to_owned(), reason.into());
}
