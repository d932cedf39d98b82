//! Codex's own tools as an action uses them: the calls, and what their results say.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::conversation::ids::stable_hash;

pub(super) const COMMAND_TOOL: &str = "exec_command";
pub(super) const PATCH_TOOL: &str = "apply_patch";
pub(super) const TYPING_TOOL: &str = "write_stdin";
/// The longest that Codex waits for a command in one call.
const WAIT_MS: u64 = 30_000;
/// After five minutes a command is left running, as a server would be.
const MOST_WAITS: usize = 9;

/// A call that Codex has yet to run.
#[derive(Clone, Debug)]
pub(super) struct Pending {
    pub id: String,
    pub tool: &'static str,
    pub arguments: Value,
}

/// What Codex said of a command or a patch.
#[derive(Debug)]
pub(super) struct Output {
    pub status: Status,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Status {
    Exited(i64),
    /// With the id of its session.
    Running(u64),
    /// It was declined, aborted or found invalid, and the text says which.
    NotRun,
}

impl Output {
    fn read(result: &str) -> Self {
        let (heading, text) = result.split_once("\nOutput:\n").unwrap_or((result, ""));
        let status = heading.lines().take(4).find_map(|line| {
            if let Some(session) = line.strip_prefix("Process running with session ID ") {
                return session.parse().ok().map(Status::Running);
            }
            let code = line
                .strip_prefix("Process exited with code ")
                .or(line.strip_prefix("Exit code: "))?;
            code.parse().ok().map(Status::Exited)
        });
        match status {
            Some(status) => Self {
                status,
                text: text.replace("\r\n", "\n"),
            },
            None => Self {
                status: Status::NotRun,
                text: result.to_owned(),
            },
        }
    }

    pub fn is_success(&self) -> bool {
        self.status == Status::Exited(0)
    }

    /// Codex has left out its middle.
    pub fn is_cut(&self) -> bool {
        self.cut().is_some()
    }

    /// The lines that are known to be whole and in a row: all of them, or those before the cut.
    pub fn whole_lines(&self) -> &str {
        let Some(cut) = self.cut() else {
            return &self.text;
        };
        let start = &self.text[..cut];
        let start = match start.split_once("\n\n") {
            Some((notice, rest)) if notice.contains("Total output lines: ") => rest,
            _ => start,
        };
        &start[..start.rfind('\n').map_or(0, |end| end + 1)]
    }

    fn cut(&self) -> Option<usize> {
        self.text.match_indices(" truncated…").find_map(|(at, _)| {
            let before = &self.text[..at];
            let counted = before
                .strip_suffix(" tokens")
                .or(before.strip_suffix(" chars"))?;
            let start = counted.trim_end_matches(|letter: char| letter.is_ascii_digit());
            Some(start.strip_suffix('…')?.len())
        })
    }
}

/// Answers the calls of one reply's actions from the history. The first call that the history lacks
/// is the next one to make.
pub(super) struct Codex<'h> {
    /// By the id of the call.
    results: &'h HashMap<String, String>,
    /// That of the first call. The others are derived from it.
    first_id: &'h str,
    has_patch_tool: bool,
    /// The ids of the calls so far.
    pub used: Vec<String>,
}

impl<'h> Codex<'h> {
    pub fn new(
        results: &'h HashMap<String, String>,
        first_id: &'h str,
        has_patch_tool: bool,
    ) -> Self {
        Self {
            results,
            first_id,
            has_patch_tool,
            used: Vec::new(),
        }
    }

    fn call(&mut self, tool: &'static str, arguments: Value) -> Result<Output, Pending> {
        let id = match self.used.len() {
            0 => self.first_id.to_owned(),
            number => derived_id(self.first_id, &format!("call {number}")),
        };
        self.used.push(id.clone());
        match self.results.get(&id) {
            Some(result) => Ok(Output::read(result)),
            None => Err(Pending {
                id,
                tool,
                arguments,
            }),
        }
    }

    fn run_to_its_end(&mut self, arguments: Value) -> Result<Output, Pending> {
        let mut output = self.call(COMMAND_TOOL, arguments)?;
        for _ in 0..MOST_WAITS {
            let Status::Running(session) = output.status else {
                break;
            };
            let waiting = json!({ "session_id": session, "chars": "", "yield_time_ms": WAIT_MS });
            let more = self.call(TYPING_TOOL, waiting)?;
            output.status = more.status;
            output.text += &more.text;
        }
        Ok(output)
    }

    /// Runs a command of ours. A login shell could add its greetings to the output.
    pub fn look(&mut self, command: &str) -> Result<Output, Pending> {
        self.run_to_its_end(json!({ "cmd": command, "login": false }))
    }

    /// Runs a command of the model's. With a reason, the user is asked to let it out of the sandbox.
    pub fn run(&mut self, command: &str, reason: Option<&str>) -> Result<Output, Pending> {
        let mut arguments = json!({ "cmd": command, "yield_time_ms": WAIT_MS });
        if let Some(reason) = reason {
            arguments["sandbox_permissions"] = json!("require_escalated");
            arguments["justification"] = json!(reason);
        }
        self.run_to_its_end(arguments)
    }

    pub fn patch(&mut self, operations: &str) -> Result<Output, Pending> {
        let patch = format!("*** Begin Patch\n{operations}*** End Patch");
        if self.has_patch_tool {
            return self.call(PATCH_TOOL, json!({ "input": patch }));
        }
        // Codex takes this for a patch too. Each line of one starts with a sign, so none ends the text.
        self.look(&format!("{PATCH_TOOL} <<'END'\n{patch}\nEND"))
    }
}

/// Stays in users' histories, so it must not change.
pub(super) fn derived_id(first_id: &str, part: &str) -> String {
    format!("call_{}", stable_hash(&format!("{first_id} {part}"), 24))
}

/// One word for the shell, whatever it holds.
pub(super) fn quoted(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "\u{fffd}"))
        .unwrap_or_default()
        .into_owned()
}

/// The same for a path, which no program may take for an option or for its input.
pub(super) fn quoted_path(path: &str) -> String {
    if path.starts_with('-') {
        quoted(&format!("./{path}"))
    } else {
        quoted(path)
    }
}
