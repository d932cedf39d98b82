//! What events fold into: turns of items. These are stored beside the log.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Approval, Error, Result, Source, Time, visible};

/// The names of tools whose `input` has a known shape.
pub mod tools {
    /// `{command, cwd, by_user}`
    pub const COMMAND: &str = "command_execution";
    /// `{changes: [{path, kind: add|update|delete, move_to, diff, overwrites}]}`. `overwrites`
    /// marks a file that the agent replaces without having said so.
    pub const FILE_CHANGE: &str = "file_change";
    /// `{server, tool, arguments}`
    pub const MCP: &str = "mcp_tool_call";

    /// A `command` is a list of quoted words, so a script must be one word or the TUI shows some
    /// other command.
    pub fn command_for(script: &str) -> String {
        format!(
            "bash -lc {}",
            shlex::try_quote(&script.replace('\0', "")).unwrap_or_default()
        )
    }
}

/// One run, as the history has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub id: String,
    /// The `seq` of the event that began it.
    pub position: u64,
    pub status: TurnStatus,
    pub error: Option<String>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    #[serde(default)]
    pub items: Vec<Item>,
}

impl Turn {
    /// The agent's last message in it.
    pub fn answer(&self) -> Option<&str> {
        self.items
            .iter()
            .rev()
            .find_map(|item| match &item.content {
                Content::Message { text } if !text.trim().is_empty() => Some(text.as_str()),
                _ => None,
            })
    }

    /// The one of these that a user means by `last`, its number from 1, or its run's id.
    pub fn named<'t>(turns: &'t [Self], name: &str) -> Result<&'t Self> {
        let name = name.trim();
        let found = match name.parse::<usize>() {
            Ok(number) => number.checked_sub(1).and_then(|place| turns.get(place)),
            Err(_) if name.eq_ignore_ascii_case("last") => turns.last(),
            Err(_) => turns.iter().find(|turn| turn.id == name),
        };
        found.ok_or_else(|| match turns.len() {
            0 => Error::NotFound("the session has had no turn".to_owned()),
            count => Error::NotFound(format!(
                "there is no turn {name:.80}; give a number from 1 to {count}, or `last`"
            )),
        })
    }
}

/// How a turn stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnStatus {
    Running,
    Completed,
    Interrupted,
    Failed,
}

/// One message, piece of reasoning, notice or tool call in a turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub run_id: String,
    /// The `seq` of the event that opened it.
    pub position: u64,
    pub content: Content,
    /// The frame that opened it while it is open, then the one that finished it, if any did.
    #[serde(default)]
    pub source: Source,
}

impl Item {
    /// An id alone is not enough, as models use theirs again in later runs.
    pub fn is(&self, id: &str, run_id: Option<&str>) -> bool {
        self.id == id && Some(self.run_id.as_str()) == run_id
    }

    /// Its tool call, if that runs a command.
    pub fn command(&self) -> Option<&Tool> {
        match &self.content {
            Content::Tool(tool) if tool.is_command() => Some(tool),
            _ => None,
        }
    }
}

/// What an item of a history holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    User {
        text: String,
        images: Vec<String>,
        client_id: Option<String>,
    },
    Message {
        text: String,
    },
    Reasoning {
        text: String,
    },
    Notice {
        text: String,
    },
    Tool(Tool),
}

/// A tool call, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub input: Value,
    pub output: String,
    pub status: ToolStatus,
    pub exit_code: Option<i64>,
    pub duration_ms: Option<u64>,
}

/// How a tool call stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    /// For an approval.
    Waiting,
    Running,
    Completed,
    Failed,
    Declined,
}

impl Tool {
    /// Whether it runs a command.
    pub fn is_command(&self) -> bool {
        self.name == tools::COMMAND
    }

    /// The changed files, if this item is a file change.
    pub fn changes(&self) -> Option<&Vec<Value>> {
        if self.name != tools::FILE_CHANGE {
            return None;
        }
        self.input["changes"].as_array()
    }

    /// A file change as text.
    pub fn diff(&self) -> Option<String> {
        self.changes().map(|changes| diff_of(changes))
    }
}

/// Writes file changes as one diff.
pub fn diff_of(changes: &[Value]) -> String {
    let mut text = String::new();
    for change in changes {
        let path = visible::all(change["path"].as_str().unwrap_or_default());
        let target = change["move_to"]
            .as_str()
            .map(|to| format!(" to {}", visible::all(to)))
            .unwrap_or_default();
        text += &format!("--- {path} ({}{target})\n", change_verb(change));
        text.extend(diff_lines(change).into_iter().map(|line| line + "\n"));
    }
    text
}

/// What one change does to its file.
pub fn change_verb(change: &Value) -> &str {
    match change["kind"].as_str().unwrap_or_default() {
        _ if change["overwrites"] == true => "overwrite",
        _ if change["move_to"].is_string() => "move",
        kind => kind,
    }
}

/// Of one file's change. A file that is added or deleted comes whole, with no signs.
pub fn diff_lines(change: &Value) -> Vec<String> {
    let sign = match change["kind"].as_str() {
        Some("add") => "+",
        Some("delete") => "-",
        _ => "",
    };
    change["diff"]
        .as_str()
        .unwrap_or_default()
        .lines()
        .map(|line| format!("{sign}{}", visible::in_file(line)))
        .collect()
}

impl Content {
    /// The part that grows while the item is open.
    pub fn text(&self) -> &str {
        match self {
            Self::User { text, .. }
            | Self::Message { text }
            | Self::Reasoning { text }
            | Self::Notice { text } => text,
            Self::Tool(tool) => &tool.output,
        }
    }
}

/// An approval that waits for an answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    pub hitl_id: String,
    /// `None` if a sub-agent or a side thread asks.
    pub run_id: Option<String>,
    pub payload: Approval,
    #[serde(default)]
    pub source: Source,
}

impl Pending {
    /// The item that it is about.
    pub fn item_id(&self) -> Option<&str> {
        self.payload.details.get("itemId")?.as_str()
    }

    /// The arguments, if it asks whether an MCP server's tool may be called.
    pub fn mcp_arguments(&self) -> Option<&Value> {
        let meta = self.payload.details.get("_meta")?;
        (meta["codex_approval_kind"] == "mcp_tool_call").then(|| &meta["tool_params"])
    }

    /// Whether this is the command or the MCP call that waits for it.
    pub fn holds_up(&self, item: &Item) -> bool {
        match (&item.content, self.mcp_arguments()) {
            (Content::Tool(tool), Some(arguments)) => {
                tool.name == crate::tools::MCP
                    && self.payload.details.get("serverName") == Some(&tool.input["server"])
                    && (arguments.is_null() || tool.input["arguments"] == *arguments)
            }
            _ => Some(item.id.as_str()) == self.item_id() && item.command().is_some(),
        }
    }

    /// The changes to files that it asks for. Those of a sub-agent are in no open item, and come
    /// with the approval.
    pub fn changes<'p>(&'p self, open: &'p [Item]) -> Option<&'p Vec<Value>> {
        let in_item = open.iter().find_map(|item| match &item.content {
            Content::Tool(tool) if Some(item.id.as_str()) == self.item_id() => tool.changes(),
            _ => None,
        });
        self.payload
            .details
            .get("changes")
            .and_then(Value::as_array)
            .or(in_item)
    }
}
