//! The few things that a model can do under a toolset, and how it is told of them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The member of a first call's arguments that holds what the model asked for. Codex passes over it.
/// It stays in users' histories, as do the names below, so none of them may change.
pub(super) const MARK: &str = "crossdex";
pub(super) const ANSWER: &str = "answer";
/// An answer that needs no action. Offered as `answer`, a small model takes it for any question.
pub(super) const CHAT: &str = "chat";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum Action {
    /// Opens a turn that changes no file. Like `Change`, it lists the files.
    Explore,
    Change,
    /// Opens a turn that is about what a command prints.
    Execute {
        command: String,
    },
    /// Opens a turn that is to make a failing command pass.
    Debug {
        command: String,
    },
    Read {
        path: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from_line: Option<u32>,
    },
    Search {
        text: String,
    },
    Replace {
        path: String,
        old: String,
        new: String,
    },
    Append {
        path: String,
        text: String,
    },
    Write {
        path: String,
        text: String,
    },
    Rename {
        old: String,
        new: String,
    },
    Test,
    Run {
        command: String,
        /// The model's question to the user.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        outside_sandbox: Option<String>,
    },
}

/// An action as the model wrote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Written {
    /// A sentence of thought, which makes a small model's choice better.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thought: Option<String>,
    #[serde(flatten)]
    pub action: Action,
}

/// An action as a model is told of it.
pub(super) struct Kind {
    pub name: &'static str,
    pub about: &'static str,
    /// Each is a string.
    pub arguments: &'static [&'static str],
}

const fn kind(name: &'static str, arguments: &'static [&'static str], about: &'static str) -> Kind {
    Kind {
        name,
        about,
        arguments,
    }
}

/// The actions that a constrained turn starts with, and when each is right.
pub(super) const OPENINGS: [Kind; 6] = [
    kind(
        "explore",
        &[],
        "if the user asks about this project, its files or its code.",
    ),
    kind(
        "debug",
        &["command"],
        "if the user says that a command or the tests fail, and wants that fixed.",
    ),
    kind(
        "execute",
        &["command"],
        "if the user gives a command to run, or asks what it prints.",
    ),
    kind(
        "test",
        &[],
        "if the user asks you to run the tests or whether they pass, and asks for no fix.",
    ),
    kind(
        "rename",
        &["old", "new"],
        "if the user asks to rename a function, class, variable or file.",
    ),
    kind(
        "change",
        &[],
        "if the user wants anything else fixed, added, set, written, created or deleted.",
    ),
];

pub(super) const WORK: [Kind; 8] = [
    kind("read", &["path"], "shows a file or folder."),
    kind("search", &["text"], "finds a word in all files."),
    kind(
        "replace",
        &["path", "old", "new"],
        "corrects lines of a file. Copy old exactly.",
    ),
    kind(
        "append",
        &["path", "text"],
        "adds a new function or other text to a file.",
    ),
    kind("write", &["path", "text"], "creates a file."),
    kind(
        "rename",
        &["old", "new"],
        "changes a name in all files, or moves a file.",
    ),
    kind("test", &[], "runs the project's tests."),
    kind(
        "run",
        &["command"],
        "runs a shell command, such as rm or git.",
    ),
];

/// The optional arguments that are on offer. A small model would fill in any that it sees.
#[derive(Clone, Copy, Default)]
pub(super) struct Options {
    pub from_line: bool,
    pub outside_sandbox: bool,
}

impl Kind {
    pub fn is_named(name: &str) -> bool {
        OPENINGS.iter().chain(&WORK).any(|kind| kind.name == name)
    }

    /// The schema of each argument.
    pub fn properties(&self, options: Options) -> Map<String, Value> {
        let mut properties: Map<_, _> = self
            .arguments
            .iter()
            .map(|name| ((*name).to_owned(), json!({ "type": "string" })))
            .collect();
        if self.name == "read" && options.from_line {
            properties.insert("from_line".to_owned(), json!({ "type": "integer" }));
        }
        if self.name == "run" && options.outside_sandbox {
            let about = "Only if the sandbox has blocked it: your question to the user.";
            let schema = json!({ "type": "string", "description": about });
            properties.insert("outside_sandbox".to_owned(), schema);
        }
        properties
    }
}

/// The shell and Codex's patches would take such a path for two different files.
fn is_roundabout(path: &str) -> bool {
    let steps = path.split('/');
    let mut later = steps.skip_while(|step| [".", ".."].contains(step));
    path.starts_with("~/")
        || path.ends_with('/')
        || path.ends_with("/.")
        || later.any(|step| step == "..")
}

impl Action {
    /// The error is for the model.
    pub fn of(name: &str, arguments: &str) -> Result<Self, String> {
        let arguments = if arguments.trim().is_empty() {
            "{}"
        } else {
            arguments
        };
        let mut members: Map<String, Value> =
            serde_json::from_str(arguments).map_err(|error| error.to_string())?;
        members.insert("action".to_owned(), json!(name));
        let action =
            Self::deserialize(Value::Object(members)).map_err(|error| error.to_string())?;
        match action.fault() {
            Some(fault) => Err(fault.to_owned()),
            None => Ok(action),
        }
    }

    /// A patch names its file in one line, and Codex trims that.
    fn fault(&self) -> Option<&'static str> {
        let is_no_name =
            |name: &str| name.is_empty() || name != name.trim() || name.contains(char::is_control);
        match self {
            Self::Read { path, .. } if path.contains(char::is_control) => {
                Some("path must be the name of a file")
            }
            Self::Replace { path, .. } | Self::Append { path, .. } | Self::Write { path, .. }
                if is_no_name(path) || is_roundabout(path) =>
            {
                Some("path must be the name of a file, by the shortest way and with no ~")
            }
            Self::Replace { old, .. } if old.trim().is_empty() => {
                Some("old must be text from the file. To add text, use append")
            }
            Self::Rename { old, new } if is_no_name(old) || is_no_name(new) => {
                Some("old and new must each be one name")
            }
            Self::Search { text } | Self::Append { text, .. } if text.trim().is_empty() => {
                Some("text is empty")
            }
            Self::Run { command, .. } if command.trim().is_empty() => Some("command is empty"),
            _ => None,
        }
    }

    pub fn is_for_a_change(&self) -> bool {
        !matches!(
            self,
            Self::Explore
                | Self::Execute { .. }
                | Self::Read { .. }
                | Self::Search { .. }
                | Self::Test
                | Self::Run { .. }
        )
    }

    /// Its name and its arguments.
    pub fn parts(&self) -> (String, Map<String, Value>) {
        let Value::Object(mut members) = json!(self) else {
            return Default::default();
        };
        let name = members.shift_remove("action").unwrap_or_default();
        (name.as_str().unwrap_or_default().to_owned(), members)
    }
}
