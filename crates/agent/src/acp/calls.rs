//! One tool call, merged from its updates. It is announced once it is known what it does.

use std::time::Instant;

use crossdex_session::{Approval, ApprovalKind, Body, PlanStep, tools};
use serde_json::{Map, Value, json};

use super::description::describe;
use super::frames::PermissionRequest;
use super::tool_call::{CallStatus, PlanEntry, ToolCall};
use super::{answers, output};
use crate::files::disclosure::{self, Files};

/// One tool call, for as long as the agent may say more of it.
pub(super) struct OpenCall {
    /// Agents reuse their own ids from turn to turn.
    pub item_id: String,
    merged: ToolCall,
    announced: Option<(String, Value)>,
    /// As much of its content as has gone out.
    streamed: String,
    /// Its output came in pieces, which the log has.
    has_terminal_output: bool,
    pub began: Instant,
    /// `None` if it has not asked. It may not run while it waits for the answer.
    pub may_run: Option<bool>,
    pub outlived_run: Option<String>,
    /// Nothing has been heard of it since a run ended.
    is_dormant: bool,
    pub is_over: bool,
}

pub(super) fn plan(entries: Vec<PlanEntry>) -> Body {
    let step = |entry: PlanEntry| {
        let status = match entry.status.as_str() {
            "in_progress" => "inProgress",
            "completed" | "cancelled" => "completed",
            _ => "pending",
        };
        Some(PlanStep {
            step: entry.content.or(entry.description)?,
            status: status.to_owned(),
        })
    };
    Body::PlanUpdated {
        explanation: None,
        steps: entries.into_iter().filter_map(step).collect(),
    }
}

impl OpenCall {
    /// A call of which nothing is known yet.
    pub fn new() -> Self {
        Self {
            item_id: uuid::Uuid::new_v4().to_string(),
            merged: ToolCall::default(),
            announced: None,
            streamed: String::new(),
            has_terminal_output: false,
            began: Instant::now(),
            may_run: None,
            outlived_run: None,
            is_dormant: false,
            is_over: false,
        }
    }

    /// Whether it is a command that goes on after its run.
    pub fn runs_on(&self) -> bool {
        !self.is_over && self.outlived_run.is_some()
    }

    /// Whether the agent is waiting for it.
    pub fn holds_its_run(&self) -> bool {
        !self.is_over && !self.is_dormant && !self.runs_on() && !self.merged.is_in_background()
    }

    fn merge(&mut self, update: ToolCall) {
        self.is_dormant = false;
        self.merged.merge(update);
    }

    /// Takes in a report on the call, and gives the events that follow from it.
    pub fn update(&mut self, mut update: ToolCall, files: &Files) -> Vec<Body> {
        let piece = update.take_terminal_output();
        let has_new_content = update.content.is_some();
        self.merge(update);
        let call = &self.merged;
        let input = self.merged.input();
        let is_completed = call.is_completed();
        let is_done = is_completed || call.has_failed();
        if let Some(todos) = input.todos
            && self.announced.is_none()
            && !call.has_failed()
        {
            self.is_over = is_done;
            return if is_done {
                vec![plan(todos)]
            } else {
                Vec::new()
            };
        }

        // Claude Code never says that a command is in progress.
        let is_in_a_terminal = call.terminal.opened.is_some()
            && input.command.is_some_and(|command| command.is_string());
        let has_begun =
            call.status == Some(CallStatus::InProgress) || piece.is_some() || is_in_a_terminal;
        let mut bodies = Vec::new();
        // An edit waits for its approval, whose diff is the whole one.
        if is_done || (has_begun && !call.is_edit()) {
            bodies.extend(self.announce(files));
        }

        self.has_terminal_output |= piece.is_some();
        let mut more = piece.unwrap_or_default();
        if !is_done && !self.has_terminal_output && self.announced.is_some() && has_new_content {
            let shown = output::so_far(&self.merged);
            more = output::continuation(&self.streamed, &shown).to_owned();
            self.streamed = shown;
        }
        if !more.is_empty() {
            bodies.push(Body::ToolOutput {
                tool_call_id: self.item_id.clone(),
                text: more,
            });
        }
        if is_done && !self.merged.is_in_background() {
            bodies.push(self.end(is_completed, files));
        }
        bodies
    }

    /// Gives the event that closes the call.
    pub fn end(&mut self, is_completed: bool, files: &Files) -> Body {
        self.is_over = true;
        let exit_code = output::exit_code(&self.merged);
        let declined = self.may_run == Some(false);
        let was_killed = self.merged.was_killed();
        // A command may be named only after it was announced. A diff stays the one that was
        // approved.
        let announced = self
            .announced
            .clone()
            .filter(|(name, _)| name != tools::COMMAND || self.merged.input().command.is_none());
        let (name, input) = announced.unwrap_or_else(|| describe(&self.merged, files));
        Body::ToolCompleted {
            tool_call_id: self.item_id.clone(),
            name,
            input,
            ok: is_completed && exit_code.is_none_or(|code| code == 0) && !declined && !was_killed,
            declined,
            duration_ms: self.began.elapsed().as_millis() as u64,
            exit_code,
            summary: Some(output::whole(&self.merged))
                .filter(|output| !output.is_empty() && !self.has_terminal_output),
        }
    }

    /// The call's own announcement comes first, so that its diff is on screen before the question.
    pub fn ask(&mut self, request: PermissionRequest, hitl_id: String, files: &Files) -> Vec<Body> {
        let mut bodies = Vec::new();
        let before = self.merged.clone();
        let explanation = request.tool_call.text();
        self.merge(request.tool_call);
        let (name, input) = describe(&self.merged, files);
        // A call may ask twice, and the user must see what it asks this time.
        if self
            .announced
            .as_ref()
            .is_some_and(|announced| (&announced.0, &announced.1) != (&name, &input))
        {
            let merged = std::mem::replace(&mut self.merged, before);
            bodies.push(self.end(true, files));
            *self = Self {
                merged,
                ..Self::new()
            };
        }
        bodies.extend(self.announce(files));
        self.may_run = Some(false);
        let details = Map::from_iter([("itemId".to_owned(), json!(self.item_id))]);
        let mut payload = Approval {
            kind: ApprovalKind::FileChange,
            details,
        };
        match input["changes"]
            .as_array()
            .filter(|_| name == tools::FILE_CHANGE)
        {
            Some(changes) => disclosure::describe_changes(&mut payload, changes),
            None => self.describe_as_command(
                &mut payload,
                (name == tools::COMMAND).then_some(&input),
                &explanation,
                files,
            ),
        }
        answers::offer(
            &mut payload,
            &request.options,
            self.merged.is_of_kind("switch_mode"),
        );
        bodies.push(Body::ApprovalRequested { hitl_id, payload });
        bodies
    }

    /// The TUI has no approval for other tools, so each is shown as a command with its arguments.
    fn describe_as_command(
        &self,
        approval: &mut Approval,
        command: Option<&Value>,
        explanation: &str,
        files: &Files,
    ) {
        let workspace = files.workspace.to_string_lossy();
        let title = self.merged.title();
        let (command, folder) = match (command, &self.merged.raw_input) {
            (Some(input), _) => (
                input["command"].clone(),
                input["cwd"].as_str().unwrap_or(&workspace),
            ),
            (None, Some(raw @ Value::Object(members))) if !members.is_empty() => (
                json!(tools::command_for(&format!("{title} {raw}"))),
                &*workspace,
            ),
            (None, _) => (json!(tools::command_for(title)), &*workspace),
        };
        approval.kind = ApprovalKind::CommandExecution;
        approval.details.extend([
            ("command".to_owned(), command),
            ("cwd".to_owned(), json!(folder)),
        ]);
        if folder != workspace {
            disclosure::add_reason(approval, &format!("In {folder}."));
        }
        if !explanation.is_empty() {
            disclosure::add_reason(approval, explanation);
        }
    }

    /// Settles a call that is still open as its run ends. A command may go on; anything else is
    /// taken to have failed.
    pub fn outlast(&mut self, run: &str, ended_well: bool, files: &Files) -> Option<Body> {
        self.is_dormant = true;
        if self.is_over || self.outlived_run.is_some() {
            return None;
        }
        let (name, _) = self.announced.as_ref()?;
        if name == tools::COMMAND
            && self.may_run != Some(false)
            && (ended_well || self.merged.is_in_background())
        {
            self.outlived_run = Some(run.to_owned());
            return None;
        }
        let ending = self.end(false, files);
        // If the agent goes on with it after all, that must be seen.
        if ended_well {
            *self = Self {
                merged: std::mem::take(&mut self.merged),
                is_dormant: true,
                ..Self::new()
            };
        }
        Some(ending)
    }

    fn announce(&mut self, files: &Files) -> Option<Body> {
        if self.announced.is_some() {
            return None;
        }
        let (name, input) = self.announced.insert(describe(&self.merged, files)).clone();
        Some(Body::ToolStarted {
            tool_call_id: self.item_id.clone(),
            name,
            input,
        })
    }
}
