//! What happened in a session: as running text from its events, and as Markdown from its history.

use crossdex_server::access::OWNER;
use crossdex_session::{
    Body, Change, Content, Event, Fold, Item, Level, Outcome, Snapshot, Tool, ToolStatus, Turn,
    TurnStatus, tools, visible,
};
use serde_json::Value;

use super::show::question;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn call(tool: &Tool) -> String {
    match tool.name.as_str() {
        tools::COMMAND => format!("$ {}\n", visible::all(text(&tool.input["command"]))),
        name => tool
            .diff()
            .unwrap_or_else(|| format!("{name} {}\n", tool.input)),
    }
}

fn tool_ending(tool: &Tool) -> Option<String> {
    match (tool.status, tool.exit_code) {
        (ToolStatus::Declined, _) => Some("declined".to_owned()),
        (ToolStatus::Running, _) => Some("still running".to_owned()),
        (ToolStatus::Waiting, _) => Some("waits for approval".to_owned()),
        (_, Some(code)) if code != 0 => Some(format!("exit code {code}")),
        (ToolStatus::Failed, _) => Some("failed".to_owned()),
        _ => None,
    }
}

fn turn_ending(turn: &Turn) -> Option<String> {
    match turn.status {
        TurnStatus::Interrupted => Some("interrupted".to_owned()),
        TurnStatus::Failed => Some(format!(
            "failed: {}",
            turn.error.as_deref().unwrap_or_default()
        )),
        TurnStatus::Running | TurnStatus::Completed => None,
    }
}

/// Turns events into text as they come.
#[derive(Default)]
pub struct RunningText {
    fold: Fold,
    prompt: Option<String>,
    out: String,
    is_mid_line: bool,
}

impl RunningText {
    /// From the point at which this much is open.
    pub fn after(fold: Fold) -> Self {
        Self {
            fold,
            ..Self::default()
        }
    }

    /// The text that this event adds.
    pub fn tell(&mut self, event: &Event) -> String {
        self.tell_changes(event);
        match &event.body {
            Body::RunStarted { prompt, .. } if !prompt.is_empty() => {
                self.line(&format!("> {prompt}"));
                self.prompt = Some(prompt.clone());
            }
            Body::TokenDelta { text, .. } | Body::ToolOutput { text, .. } => self.add(text),
            Body::PlanUpdated { steps, .. } => {
                for step in steps {
                    self.line(&format!("[plan, {}] {}", step.status, step.step));
                }
            }
            Body::ApprovalRequested { hitl_id, payload } => {
                self.line(&format!("[approval {hitl_id}] {}", question(payload)))
            }
            Body::ApprovalResolved { outcome, by, .. } => {
                let word = match outcome {
                    Outcome::Approve => "approved",
                    Outcome::Reject => "rejected",
                    Outcome::Defer => "not answered",
                };
                self.line(
                    &by.as_ref()
                        .filter(|name| *name != OWNER)
                        .map_or(format!("[{word}]"), |name| format!("[{word} by {name}]")),
                )
            }
            body if body.output_text().is_some() => {
                self.line(body.output_text().unwrap_or_default())
            }
            Body::Log { message, .. } if event.body.state_in_words().is_some() => {
                self.line(&format!("[job] {message}"))
            }
            Body::Log { level, message, .. } if *level >= Level::WARNING => {
                self.line(&format!("[warning] {message}"))
            }
            Body::RolledBack { .. } => self.line("[went back to an earlier message]"),
            _ => {}
        }
        std::mem::take(&mut self.out)
    }

    /// What the event did to the history.
    fn tell_changes(&mut self, event: &Event) {
        let streamed: Vec<_> = self
            .fold
            .unfinished_items()
            .filter(|item| !item.content.text().is_empty())
            .map(|item| item.id.clone())
            .collect();
        let ran_on: Vec<_> = self
            .fold
            .running_on
            .iter()
            .map(|item| item.position)
            .collect();
        for change in self.fold.apply(event) {
            match change {
                Change::ItemFinished {
                    item:
                        Item {
                            content: Content::Tool(tool),
                            position,
                            id,
                            ..
                        },
                    ..
                } if ran_on.contains(&position) => {
                    self.line(if streamed.contains(&id) {
                        ""
                    } else {
                        &tool.output
                    });
                    self.line(&format!(
                        "[{}] {}",
                        tool_ending(&tool).as_deref().unwrap_or("ended"),
                        call(&tool)
                    ));
                }
                Change::ItemOpened(Item {
                    content: Content::Tool(tool),
                    ..
                }) => self.line(&call(&tool)),
                Change::ItemOpened(Item {
                    content: Content::Reasoning { .. },
                    ..
                }) => self.line("[thinking]"),
                Change::ItemOpened(_) => self.line(""),
                Change::ItemFinished { item, .. } => {
                    self.finish(&item, streamed.contains(&item.id))
                }
                Change::RunEnded(turn) => self.line(&format!(
                    "[{}]",
                    turn_ending(&turn).as_deref().unwrap_or("done")
                )),
                Change::RunBegan(_) => {}
            }
        }
    }

    fn finish(&mut self, item: &Item, was_streamed: bool) {
        match &item.content {
            Content::User { text, .. } if self.prompt.take().as_ref() == Some(text) => {}
            Content::User { text, .. } => self.line(&format!("> {text}")),
            _ if was_streamed => self.line(""),
            content => self.line(content.text()),
        }
        if let Content::Tool(tool) = &item.content
            && let Some(ending) = &tool_ending(tool)
        {
            self.line(&format!("[{ending}]"));
        }
    }

    fn add(&mut self, text: &str) {
        self.out += text;
        self.is_mid_line = text
            .chars()
            .next_back()
            .map_or(self.is_mid_line, |last| last != '\n');
    }

    fn line(&mut self, text: &str) {
        for part in [text, ""] {
            if self.is_mid_line {
                self.add("\n");
            }
            self.add(part);
        }
    }
}

/// A history as Markdown.
pub fn markdown(snapshot: &Snapshot) -> String {
    let session = &snapshot.session;
    let mut blocks = vec![format!(
        "# {}",
        session.title.as_ref().unwrap_or(&session.name)
    )];
    for turn in &snapshot.turns {
        let open = snapshot
            .open
            .open_items()
            .filter(|item| item.run_id == turn.id);
        for item in turn.items.iter().chain(open) {
            blocks.push(match &item.content {
                Content::User { text, .. } => format!("## You\n\n{text}\n\n## {}", session.agent),
                Content::Message { text } => text.clone(),
                Content::Reasoning { text } | Content::Notice { text } => text
                    .lines()
                    .map(|line| format!("> {line}"))
                    .collect::<Vec<_>>()
                    .join("\n"),
                Content::Tool(tool) => {
                    let ending = tool_ending(tool)
                        .map(|ending| format!("\n\n*{ending}*"))
                        .unwrap_or_default();
                    let language = if tool.name == tools::FILE_CHANGE {
                        "diff"
                    } else {
                        "console"
                    };
                    fenced(language, &(call(tool) + &tool.output)) + &ending
                }
            });
        }
        blocks.extend(turn_ending(turn).map(|ending| format!("*{ending}*")));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

/// With a fence that nothing inside can close.
fn fenced(language: &str, code: &str) -> String {
    let longest_run = code
        .split(|letter| letter != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", code.trim_end())
}
