//! A tool call as an ACP agent reports it, with the members that known agents add.

use crossdex_session::lenient::{member, read};
use crossdex_session::lenient_structs;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CallStatus {
    InProgress,
    Completed,
    Failed,
    #[serde(other)]
    Pending,
}

lenient_structs! {
    /// An update has only the members that changed.
    pub(super) struct ToolCall {
        tool_call_id: String,
        name: Option<String>,
        title: Option<String>,
        kind: Option<String>,
        status: Option<CallStatus>,
        content: Option<Vec<CallContent>>,
        locations: Option<Vec<Location>>,
        /// Each tool has its own. [`KnownInput`] and [`KnownOutput`] are what we read of them.
        raw_input: Option<Value>,
        raw_output: Option<Value>,
        #[serde(rename = "_meta")]
        terminal: TerminalNews,
    }

    /// A block of content, or a diff.
    pub(super) struct CallContent {
        r#type: String,
        content: ContentBlock,
        path: String,
        old_text: String,
        new_text: String,
    }

    pub(super) struct ContentBlock {
        r#type: Option<String>,
        text: Option<String>,
        uri: Option<String>,
    }

    pub(super) struct Location {
        path: Option<String>,
    }

    /// Of the terminal that a command runs in.
    pub(super) struct TerminalNews {
        #[serde(rename = "terminal_info")]
        opened: Option<Map<String, Value>>,
        #[serde(rename = "terminal_output")]
        output: TerminalOutput,
        #[serde(rename = "terminal_output_delta")]
        output_delta: TerminalOutput,
        #[serde(rename = "terminal_exit")]
        exit: Option<TerminalExit>,
    }

    pub(super) struct TerminalOutput {
        data: Option<String>,
    }

    pub(super) struct TerminalExit {
        #[serde(rename = "exit_code")]
        code: Option<i64>,
        signal: Option<String>,
    }

    pub(super) struct KnownInput {
        /// A script, or a list of words.
        command: Option<Value>,
        workdir: Option<String>,
        cwd: Option<String>,
        #[serde(rename = "dir_path")]
        dir_path: Option<String>,
        description: Option<String>,
        /// Of a file that is written.
        content: Option<String>,
        replace_all: bool,
        #[serde(rename = "replace_all")]
        replace_all_in_snake_case: bool,
        todos: Option<Vec<PlanEntry>>,
    }

    pub(super) struct KnownOutput {
        output: Option<String>,
        stdout: String,
        stderr: String,
        exit_code: Option<i64>,
        #[serde(rename = "exit_code")]
        exit_code_in_snake_case: Option<i64>,
        metadata: OutputMetadata,
    }

    pub(super) struct OutputMetadata {
        exit: Option<i64>,
    }

    pub(super) struct PlanEntry {
        content: Option<String>,
        description: Option<String>,
        status: String,
    }
}

impl ToolCall {
    /// Takes over the members that an update has.
    pub fn merge(&mut self, update: Self) {
        fn replace<T>(known: &mut Option<T>, news: Option<T>) {
            if news.is_some() {
                *known = news;
            }
        }
        replace(&mut self.name, update.name);
        replace(&mut self.title, update.title);
        replace(&mut self.kind, update.kind);
        replace(&mut self.status, update.status);
        replace(&mut self.content, update.content);
        replace(&mut self.locations, update.locations);
        replace(&mut self.raw_input, update.raw_input);
        replace(&mut self.raw_output, update.raw_output);
        replace(&mut self.terminal.opened, update.terminal.opened);
        replace(&mut self.terminal.exit, update.terminal.exit);
    }

    /// The members of its input that we know.
    pub fn input(&self) -> KnownInput {
        self.raw_input.as_ref().map(read).unwrap_or_default()
    }

    /// The members of its output that we know.
    pub fn output(&self) -> KnownOutput {
        self.raw_output.as_ref().map(read).unwrap_or_default()
    }

    /// Its title, for a person to read.
    pub fn title(&self) -> &str {
        self.title.as_deref().unwrap_or("tool")
    }

    /// Whether the agent gave it this kind.
    pub fn is_of_kind(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    /// Whether it changes files.
    pub fn is_edit(&self) -> bool {
        matches!(self.kind.as_deref(), Some("edit" | "delete" | "move"))
    }

    /// Whether the agent says that it succeeded.
    pub fn is_completed(&self) -> bool {
        self.status == Some(CallStatus::Completed)
    }

    /// Whether it ended badly.
    pub fn has_failed(&self) -> bool {
        self.status == Some(CallStatus::Failed)
    }

    /// The call is done, but its terminal is not.
    pub fn is_in_background(&self) -> bool {
        self.is_completed() && self.terminal.opened.is_some() && self.terminal.exit.is_none()
    }

    /// Whether its command was ended from outside.
    pub fn was_killed(&self) -> bool {
        let exit = self.terminal.exit.as_ref();
        exit.is_some_and(|exit| exit.signal.is_some())
    }

    /// The piece of its terminal's output that this update brings.
    pub fn take_terminal_output(&mut self) -> Option<String> {
        let terminal = &mut self.terminal;
        terminal
            .output
            .data
            .take()
            .or(terminal.output_delta.data.take())
    }

    /// All the text in its content.
    pub fn text(&self) -> String {
        let parts = self.content.iter().flatten();
        let texts: Vec<_> = parts
            .filter_map(|part| part.content.text.as_deref())
            .collect();
        texts.join("\n")
    }
}
