//! One tool call, merged from its updates. It is announced once it is known what it does.

use std::path::Path;
use std::time::Instant;

use crossdex_session::{Approval, ApprovalKind, Body, PlanStep, tools};
use serde_json::{Map, Value, json};

use super::answers;
use super::description::{describe, is_edit, text_in, title};

const OVERLAP: usize = 200;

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
        let is_known = self.is_over || (status == "in_progress" && !is_edit(&self.merged));
        let mut bodies: Vec<_> = is_known.then(|| self.announce()).flatten().into_iter().collect();
        let output = text_in(&self.merged);
        if self.is_over {
            let raw = &self.merged["rawOutput"];
            let output = Some(&*output)
                .filter(|text| !text.is_empty())
                .or(raw.as_str())
                .or(raw["output"].as_str())
                .unwrap_or_default();
            // Some agents pad a terminal's lines with spaces.
            let trimmed = output.split('\n').map(|line| line.trim_end_matches(' ')).collect::<Vec<_>>().join("\n");
            bodies.push(self.ending(self.merged["status"] == "completed", trimmed));
        } else if self.announced.is_some() && update["content"].is_array() {
            let more = continuation(&self.streamed, &output).to_owned();
            bodies.extend(
                (!more.is_empty()).then(|| Body::ToolOutput { tool_call_id: self.item_id.clone(), text: more }),
            );
            self.streamed = output;
        }
        bodies
    }

    fn ending(&self, is_completed: bool, output: String) -> Body {
        let codes = [
            "/rawOutput/metadata/exit",
            "/rawOutput/exit_code",
            "/rawOutput/exitCode",
            "/_meta/terminal_exit/exit_code",
        ];
        let exit_code = codes.iter().find_map(|place| self.merged.pointer(place)?.as_i64());
        // A command may be named only after it was announced. A diff stays the one that was approved.
        let announced = self
            .announced
            .clone()
            .filter(|(name, _)| name != tools::COMMAND || self.merged["rawInput"]["command"].is_null());
        let (name, input) = announced.unwrap_or_else(|| describe(&self.merged, &self.folder));
        Body::ToolCompleted {
            tool_call_id: self.item_id.clone(),
            name,
            input,
            ok: is_completed && exit_code.is_none_or(|code| code == 0) && !self.was_declined,
            declined: self.was_declined,
            duration_ms: self.began.elapsed().as_millis() as u64,
            exit_code,
            summary: Some(output).filter(|output| !output.is_empty()),
        }
    }

    /// The call's own announcement comes first, so that its diff is on screen before the question.
    pub fn ask(&mut self, request: &Value, hitl_id: String) -> Vec<Body> {
        let earlier = self.announced.is_some().then(|| self.ending(true, String::new()));
        self.merge(&request["toolCall"]);
        // A call may ask twice, and the user must see what it asks this time.
        let is_another =
            self.announced.take_if(|announced| *announced != describe(&self.merged, &self.folder)).is_some();
        let mut bodies: Vec<_> = earlier.filter(|_| is_another).into_iter().collect();
        if is_another {
            (self.item_id, self.streamed) = (uuid::Uuid::new_v4().to_string(), String::new());
        }
        bodies.extend(self.announce());
        let (name, input) = describe(&self.merged, &self.folder);
        let mut details = Map::from_iter([("itemId".to_owned(), json!(self.item_id))]);
        details.insert(answers::OPTIONS.to_owned(), request["options"].clone());
        let kind = if name == tools::FILE_CHANGE { ApprovalKind::FileChange } else { ApprovalKind::CommandExecution };
        if kind == ApprovalKind::CommandExecution {
            let (command, folder) = match &self.merged["rawInput"] {
                _ if name == tools::COMMAND => {
                    (input["command"].clone(), input["cwd"].as_str().unwrap_or(&self.folder))
                }
                raw @ Value::Object(members) if !members.is_empty() => {
                    (json!(tools::command_for(&format!("{} {raw}", title(&self.merged)))), &*self.folder)
                }
                _ => (json!(tools::command_for(title(&self.merged))), &*self.folder),
            };
            let place = (folder != self.folder).then(|| format!("In {folder}."));
            let reasons: Vec<_> =
                place.into_iter().chain(Some(text_in(&request["toolCall"])).filter(|text| !text.is_empty())).collect();
            details.extend((!reasons.is_empty()).then(|| ("reason".to_owned(), json!(reasons.join(" ")))));
            details.extend([("command".to_owned(), command), ("cwd".to_owned(), json!(folder))]);
            details.insert("availableDecisions".to_owned(), answers::decisions(&request["options"]));
        }
        bodies.push(Body::ApprovalRequested { hitl_id, payload: Approval { kind, details } });
        bodies
    }

    /// For a call that its turn has outlasted.
    pub fn abandon(&mut self) -> Vec<Body> {
        if self.is_over || self.announced.is_none() { Vec::new() } else { self.update(&json!({ "status": "failed" })) }
    }

    fn announce(&mut self) -> Option<Body> {
        if self.announced.is_some() {
            return None;
        }
        let (name, input) = self.announced.insert(describe(&self.merged, &self.folder)).clone();
        Some(Body::ToolStarted { tool_call_id: self.item_id.clone(), name, input })
    }
}

/// Each update has the whole output so far, or once that is long, its end.
fn continuation<'o>(streamed: &str, output: &'o str) -> &'o str {
    let tail = streamed.char_indices().rev().take(OVERLAP).last().map_or("", |(at, _)| &streamed[at..]);
    output.strip_prefix(streamed).or_else(|| Some(output.rsplit_once(tail)?.1)).unwrap_or(output)
}
