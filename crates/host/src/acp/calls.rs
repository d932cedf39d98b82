//! One tool call, merged from its updates. It is announced once it is known what it does.

use std::path::Path;
use std::time::{Duration, Instant};

use crossdex_session::{Approval, ApprovalKind, Body, PlanStep, tools};
use serde_json::{Map, Value, json};
use similar::TextDiff;

use super::answers;

const TIME_TO_DIFF: Duration = Duration::from_millis(500);

pub(super) struct Call {
    /// Agents reuse their own ids from turn to turn.
    item_id: String,
    folder: String,
    merged: Value,
    announced: Option<(String, Value)>,
    /// As much of the output as has gone out.
    streamed: String,
    began: Instant,
    pub was_declined: bool,
    pub is_over: bool,
}

pub(super) fn plan(entries: &Value) -> Option<Body> {
    let step = |entry: &Value| {
        let status = match entry["status"].as_str() {
            Some("in_progress") => "inProgress",
            Some("completed" | "cancelled") => "completed",
            _ => "pending",
        };
        Some(PlanStep {
            step: entry["content"].as_str().or(entry["description"].as_str())?.to_owned(),
            status: status.to_owned(),
        })
    };
    Some(Body::PlanUpdated { explanation: None, steps: entries.as_array()?.iter().filter_map(step).collect() })
}

impl Call {
    pub fn new(folder: &Path) -> Self {
        Self {
            item_id: uuid::Uuid::new_v4().to_string(),
            folder: folder.to_string_lossy().into_owned(),
            merged: json!({}),
            announced: None,
            streamed: String::new(),
            began: Instant::now(),
            was_declined: false,
            is_over: false,
        }
    }

    fn merge(&mut self, update: &Value) {
        for (name, value) in update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            self.merged[name] = value.clone();
        }
    }

    pub fn update(&mut self, update: &Value) -> Vec<Body> {
        self.merge(update);
        let status = self.merged["status"].as_str().unwrap_or_default();
        self.is_over = matches!(status, "completed" | "failed");
        if let Some(plan) =
            plan(&self.merged["rawInput"]["todos"]).filter(|_| self.announced.is_none() && status != "failed")
        {
            return self.is_over.then_some(plan).into_iter().collect();
        }
        // An edit waits for its approval, whose diff is the whole one.
        let is_known = self.is_over || (status == "in_progress" && !self.is_edit());
        let mut bodies: Vec<_> = is_known.then(|| self.announce()).flatten().into_iter().collect();
        let Some((name, input)) = self.announced.clone() else { return bodies };
        let (tool_call_id, output) = (self.item_id.clone(), self.output());
        if self.is_over {
            let codes = [
                "/rawOutput/metadata/exit",
                "/rawOutput/exit_code",
                "/rawOutput/exitCode",
                "/_meta/terminal_exit/exit_code",
            ];
            let exit_code = codes.iter().find_map(|place| self.merged.pointer(place)?.as_i64());
            bodies.push(Body::ToolCompleted {
                tool_call_id,
                name,
                input,
                ok: self.merged["status"] == "completed"
                    && exit_code.is_none_or(|code| code == 0)
                    && !self.was_declined,
                declined: self.was_declined,
                duration_ms: self.began.elapsed().as_millis() as u64,
                exit_code,
                summary: Some(output).filter(|output| !output.is_empty()),
            });
        } else if let Some(more) =
            output.strip_prefix(&self.streamed).filter(|more| !more.is_empty() && update["content"].is_array())
        {
            // Each update has the whole output so far.
            bodies.push(Body::ToolOutput { tool_call_id, text: more.to_owned() });
            self.streamed = output;
        }
        bodies
    }

    /// The call's own announcement comes first, so that its diff is on screen before the question.
    pub fn ask(&mut self, request: &Value, hitl_id: String) -> Vec<Body> {
        self.merge(&request["toolCall"]);
        let announcement = self.announce();
        let mut details = Map::from_iter([("itemId".to_owned(), json!(self.item_id))]);
        details.insert(answers::OPTIONS.to_owned(), request["options"].clone());
        let kind = match &self.announced {
            Some((name, _)) if name == tools::FILE_CHANGE => ApprovalKind::FileChange,
            announced => {
                let is_command = announced.as_ref().is_some_and(|(name, _)| name == tools::COMMAND);
                let command = match &self.merged["rawInput"] {
                    _ if is_command => self.command(),
                    Value::Object(input) if !input.is_empty() => {
                        format!("{} {}", self.title(), self.merged["rawInput"])
                    }
                    _ => self.title().to_owned(),
                };
                details.insert("command".to_owned(), json!(command));
                details.insert("cwd".to_owned(), json!(self.folder));
                details.insert("availableDecisions".to_owned(), answers::decisions(&request["options"]));
                ApprovalKind::CommandExecution
            }
        };
        announcement
            .into_iter()
            .chain([Body::ApprovalRequested { hitl_id, payload: Approval { kind, details } }])
            .collect()
    }

    /// For a call that its turn has outlasted.
    pub fn abandon(&mut self) -> Vec<Body> {
        if self.is_over || self.announced.is_none() { Vec::new() } else { self.update(&json!({ "status": "failed" })) }
    }

    fn announce(&mut self) -> Option<Body> {
        if self.announced.is_some() {
            return None;
        }
        let (changes, raw) = (self.changes(), &self.merged["rawInput"]);
        let (name, input) = match self.merged["kind"].as_str() {
            Some("execute") => {
                let folder = ["workdir", "cwd"].iter().find_map(|name| raw[name].as_str()).unwrap_or_default();
                (
                    tools::COMMAND,
                    json!({ "command": self.command(), "cwd": Path::new(&self.folder).join(folder).components().as_path() }),
                )
            }
            _ if !changes.is_empty() => (tools::FILE_CHANGE, json!({ "changes": changes })),
            Some(kind) if kind != "other" => {
                (kind, if raw.is_null() { json!({ "title": self.title() }) } else { raw.clone() })
            }
            _ => (self.title(), if raw.is_null() { json!({}) } else { raw.clone() }),
        };
        let (name, input) = self.announced.insert((name.to_owned(), input)).clone();
        Some(Body::ToolStarted { tool_call_id: self.item_id.clone(), name, input })
    }

    fn is_edit(&self) -> bool {
        matches!(self.merged["kind"].as_str(), Some("edit" | "delete" | "move"))
    }

    fn title(&self) -> &str {
        self.merged["title"].as_str().unwrap_or("tool")
    }

    fn command(&self) -> String {
        match &self.merged["rawInput"]["command"] {
            Value::String(command) => command.clone(),
            Value::Array(words) => words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
            _ => self.title().to_owned(),
        }
    }

    fn content(&self) -> impl Iterator<Item = &Value> {
        self.merged["content"].as_array().into_iter().flatten()
    }

    /// Less the spaces with which some agents pad a finished terminal's lines.
    fn output(&self) -> String {
        let text = self.content().filter_map(|part| part["content"]["text"].as_str()).collect::<Vec<_>>().join("\n");
        if self.is_over {
            text.split('\n').map(|line| line.trim_end_matches(' ')).collect::<Vec<_>>().join("\n")
        } else {
            text
        }
    }

    fn changes(&self) -> Vec<Value> {
        let diffs = self.content().filter(|part| part["type"] == "diff");
        let changes: Vec<_> =
            diffs.map(|diff| self.change(&diff["path"], &diff["oldText"], &diff["newText"])).collect();
        // A file that is written without asking may come with no diff.
        let (path, written) = (&self.merged["locations"][0]["path"], &self.merged["rawInput"]["content"]);
        if changes.is_empty() && self.is_edit() && path.is_string() && written.is_string() {
            return vec![self.change(path, &Value::Null, written)];
        }
        changes
    }

    fn change(&self, path: &Value, old: &Value, new: &Value) -> Value {
        let [path, old, new] = [path, old, new].map(|text| text.as_str().unwrap_or_default());
        let (kind, diff) = match (old, new) {
            ("", _) => ("add", new.to_owned()),
            (_, "") if self.merged["kind"] == "delete" => ("delete", old.to_owned()),
            _ => {
                ("update", TextDiff::configure().timeout(TIME_TO_DIFF).diff_lines(old, new).unified_diff().to_string())
            }
        };
        json!({ "path": Path::new(&self.folder).join(path), "kind": kind, "diff": diff })
    }
}
