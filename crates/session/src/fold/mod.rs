//! Folds events into turns. It keeps only what is open, and reports each change for others to store
//! or show.

mod counts;

use serde::{Deserialize, Serialize};

use std::time::Duration;

pub use self::counts::RunCounts;
use crate::Time;
use crate::{
    Approval, Body, Content, Event, Item, Outcome, Pending, Source, Tokens, Tool, ToolStatus, Turn,
    TurnStatus,
};

/// The log keeps all of a command's output; its item keeps this much.
const LONGEST_OUTPUT: usize = 1 << 20;
const MOST_OUTLIVED: usize = 256;
const UNCONFIRMED: &str =
    "The turn ended before the agent confirmed this message, so it may not have it.";

/// What is open in a session after some of its events: the run, its items and its approvals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fold {
    /// Without its items.
    pub run: Option<Turn>,
    pub run_tokens: Tokens,
    #[serde(default)]
    pub counts: RunCounts,
    pub items: Vec<Item>,
    /// Commands that have not begun, as they wait for an approval or were refused one.
    #[serde(default)]
    pub proposed: Vec<Item>,
    /// Commands that go on after their run.
    #[serde(default)]
    pub running_on: Vec<Item>,
    pub approvals: Vec<Pending>,
    /// Stands in for the user's message if the agent never echoes it.
    prompt: Option<Item>,
    /// Messages sent during the run that the agent has not taken up, and those that it took up
    /// before we noted them.
    #[serde(default)]
    added: Vec<Item>,
    #[serde(default)]
    taken_up: Vec<String>,
    /// The ids and positions of other calls that their run left open, and that may yet report their
    /// end.
    outlived: Vec<(String, u64)>,
}

/// What one event did to the history.
#[derive(Debug)]
pub enum Change {
    RunBegan(Turn),
    ItemOpened(Item),
    /// It takes its place in the history. `cut`: no event finished it; it was overtaken, or its run
    /// ended.
    ItemFinished {
        item: Item,
        cut: bool,
    },
    RunEnded(Turn),
}

/// What a session is doing just now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    #[default]
    Idle,
    Running,
    WaitingForApproval,
}

impl Fold {
    /// What the session is doing.
    pub fn activity(&self) -> Activity {
        match (&self.run, self.approvals.is_empty()) {
            (_, false) => Activity::WaitingForApproval,
            (Some(_), true) => Activity::Running,
            (None, true) => Activity::Idle,
        }
    }

    /// How long the run under way has lasted, less its waits for the user.
    pub fn time_worked(&self) -> Duration {
        let now = Time::now();
        let lasted = self
            .run
            .as_ref()
            .map_or(0, |run| now.0.saturating_sub(run.started_at.0));
        Duration::from_millis(lasted.saturating_sub(self.counts.waited_ms(now)))
    }

    /// The id of the run under way.
    pub fn run_id(&self) -> Option<&str> {
        self.run.as_ref().map(|run| run.id.as_str())
    }

    /// The messages sent during the run that the agent has not taken up.
    pub fn waiting_messages(&self) -> impl Iterator<Item = &str> {
        self.added.iter().map(|added| added.content.text())
    }

    /// Whether this item has begun and not ended.
    pub fn is_open(&self, item_id: &str) -> bool {
        self.open_items().any(|open| open.id == item_id)
    }

    /// The open items of the run under way.
    pub fn open_items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().chain(&self.proposed)
    }

    /// The open items of the run under way, and those that outlive their run.
    pub fn unfinished_items(&self) -> impl Iterator<Item = &Item> {
        self.open_items().chain(&self.running_on)
    }

    /// Of the run under way and of earlier ones.
    pub fn running_commands(&self) -> impl Iterator<Item = (&Item, &Tool)> {
        self.items
            .iter()
            .chain(&self.running_on)
            .filter_map(|item| Some((item, item.command()?)))
    }

    /// Takes in the next event, and says what it changed in the history.
    pub fn apply(&mut self, event: &Event) -> Vec<Change> {
        let mut changes = Vec::new();
        let in_open_run = event.run_id.is_some() && event.run_id.as_deref() == self.run_id();
        match (&event.body, &event.run_id) {
            (Body::ApprovalRequested { hitl_id, payload }, _) => {
                self.ask(event, hitl_id, payload, in_open_run)
            }
            (
                Body::ApprovalResolved {
                    hitl_id, outcome, ..
                },
                _,
            ) => self.resolve(hitl_id, *outcome),
            (Body::ToolOutlives { tool_call_id }, _) if in_open_run => {
                for item in self.items.extract_if(.., |open| open.id == *tool_call_id) {
                    changes.push(cut(item.clone()));
                    self.running_on.push(item);
                }
            }
            (Body::RunStarted { prompt, input_key }, Some(id)) if !in_open_run => {
                self.begin_run(event, id, prompt, input_key.as_deref(), &mut changes)
            }
            (
                Body::RunCompleted {
                    interrupted: true, ..
                },
                _,
            ) if in_open_run => self.end_run(event, TurnStatus::Interrupted, None, &mut changes),
            (Body::RunCompleted { .. }, _) if in_open_run => {
                self.end_run(event, TurnStatus::Completed, None, &mut changes)
            }
            (Body::RunFailed { message, .. }, _) if in_open_run => {
                self.end_run(event, TurnStatus::Failed, Some(message), &mut changes)
            }
            (Body::UsageRecorded { usage, .. }, _) if in_open_run => {
                self.run_tokens.add(*usage);
                self.counts.note_reply();
            }
            (Body::PlanUpdated { .. }, _) => self.counts.replies_without_a_call = 0,
            (Body::ToolOutput { .. } | Body::ToolCompleted { .. }, Some(_)) => {
                self.apply_to_items(event, &mut changes)
            }
            (Body::UserMessage { .. } | Body::InputAdded { .. } | Body::Notice { .. }, _)
                if in_open_run =>
            {
                self.apply_message(event, &mut changes)
            }
            _ if in_open_run => self.apply_to_items(event, &mut changes),
            _ => {}
        }
        self.counts
            .note_waiting(!self.approvals.is_empty(), event.timestamp);
        changes
    }

    fn begin_run(
        &mut self,
        event: &Event,
        id: &str,
        prompt: &str,
        input_key: Option<&str>,
        changes: &mut Vec<Change>,
    ) {
        self.end_run(event, TurnStatus::Interrupted, None, changes);
        let run = Turn {
            id: id.to_owned(),
            position: event.seq,
            status: TurnStatus::Running,
            error: None,
            started_at: event.timestamp,
            ended_at: None,
            items: Vec::new(),
        };
        let content = Content::User {
            text: prompt.to_owned(),
            images: Vec::new(),
            client_id: input_key.map(str::to_owned),
        };
        self.prompt = (!prompt.is_empty()).then(|| Item {
            source: Source::default(),
            ..item(event, &format!("{id}-prompt"), content)
        });
        changes.push(Change::RunBegan(run.clone()));
        self.counts = RunCounts::default();
        self.run = Some(run);
        self.run_tokens = Tokens::default();
    }

    /// A command that waits for its approval is not running.
    fn ask(&mut self, event: &Event, hitl_id: &str, payload: &Approval, in_open_run: bool) {
        let pending = Pending {
            hitl_id: hitl_id.to_owned(),
            run_id: event.run_id.clone(),
            payload: payload.clone(),
            source: event.source.clone(),
        };
        if in_open_run {
            move_call(
                &mut self.items,
                &mut self.proposed,
                &pending,
                ToolStatus::Waiting,
            );
        }
        self.approvals.push(pending);
    }

    fn resolve(&mut self, hitl_id: &str, outcome: Outcome) {
        for pending in self
            .approvals
            .extract_if(.., |pending| pending.hitl_id == hitl_id)
        {
            if outcome == Outcome::Approve {
                move_call(
                    &mut self.proposed,
                    &mut self.items,
                    &pending,
                    ToolStatus::Running,
                );
            }
        }
    }

    /// What the user or the host says.
    fn apply_message(&mut self, event: &Event, changes: &mut Vec<Change>) {
        match &event.body {
            Body::UserMessage {
                item_id,
                text,
                images,
                client_id,
            } => {
                self.cut_messages(changes);
                let content = Content::User {
                    text: text.clone(),
                    images: images.clone(),
                    client_id: client_id.clone(),
                };
                match self
                    .added
                    .iter()
                    .position(|added| added.content.text() == text)
                {
                    _ if self.prompt.is_some() => {}
                    Some(place) => drop(self.added.remove(place)),
                    None => self.taken_up.push(text.clone()),
                }
                let position = self
                    .prompt
                    .take()
                    .map_or(event.seq, |prompt| prompt.position);
                changes.push(Change::ItemFinished {
                    item: Item {
                        position,
                        ..item(event, item_id, content)
                    },
                    cut: false,
                });
            }
            Body::InputAdded { text, .. } => {
                match self.taken_up.iter().position(|taken| taken == text) {
                    Some(place) => drop(self.taken_up.remove(place)),
                    None => self.added.push(item(
                        event,
                        &format!("notice-{}", event.seq),
                        Content::Notice { text: text.clone() },
                    )),
                }
            }
            Body::Notice { text } => {
                let notice = item(
                    event,
                    &format!("notice-{}", event.seq),
                    Content::Notice { text: text.clone() },
                );
                changes.push(Change::ItemFinished {
                    item: notice,
                    cut: false,
                });
            }
            _ => {}
        }
    }

    fn apply_to_items(&mut self, event: &Event, changes: &mut Vec<Change>) {
        match &event.body {
            Body::TextStarted {
                item_id,
                is_reasoning,
            } => self.open(item(event, item_id, written(*is_reasoning, "")), changes),
            Body::TokenDelta {
                item_id,
                is_reasoning,
                text,
            } => {
                if !self.is_open(item_id) {
                    self.open(
                        Item {
                            source: Source::default(),
                            ..item(event, item_id, written(*is_reasoning, ""))
                        },
                        changes,
                    );
                }
                self.append(event, item_id, text);
            }
            Body::TextCompleted {
                item_id,
                is_reasoning,
                text,
            } => self.finish(item(event, item_id, written(*is_reasoning, text)), changes),
            Body::ToolStarted {
                tool_call_id,
                name,
                input,
            } => {
                let tool = Tool {
                    name: name.clone(),
                    input: input.clone(),
                    output: String::new(),
                    status: ToolStatus::Running,
                    exit_code: None,
                    duration_ms: None,
                };
                self.open(item(event, tool_call_id, Content::Tool(tool)), changes);
            }
            Body::ToolOutput { tool_call_id, text } => self.append(event, tool_call_id, text),
            Body::ToolCompleted {
                tool_call_id,
                name,
                input,
                ok,
                declined,
                duration_ms,
                exit_code,
                summary,
            } => {
                // Codex reports an MCP call that was not approved as a failure.
                let was_never_approved = name == crate::tools::MCP
                    && !ok
                    && self.proposed.iter().any(|item| item.id == *tool_call_id);
                let status = match (*declined || was_never_approved, ok) {
                    (true, _) => ToolStatus::Declined,
                    (false, true) => ToolStatus::Completed,
                    (false, false) => ToolStatus::Failed,
                };
                let output = summary
                    .clone()
                    .unwrap_or_else(|| self.output_so_far(event, tool_call_id));
                let tool = Tool {
                    name: name.clone(),
                    input: input.clone(),
                    output,
                    status,
                    exit_code: *exit_code,
                    duration_ms: Some(*duration_ms),
                };
                self.finish(item(event, tool_call_id, Content::Tool(tool)), changes);
            }
            _ => {}
        }
    }

    fn output_so_far(&self, event: &Event, id: &str) -> String {
        let open = self
            .unfinished_items()
            .find(|open| open.is(id, event.run_id.as_deref()));
        open.map(|open| open.content.text().to_owned())
            .unwrap_or_default()
    }

    fn open(&mut self, item: Item, changes: &mut Vec<Change>) {
        if self.is_open(&item.id) {
            return;
        }
        if matches!(item.content, Content::Message { .. }) {
            self.cut_messages(changes);
        }
        changes.push(Change::ItemOpened(item.clone()));
        self.items.push(item);
    }

    fn append(&mut self, event: &Event, id: &str, more: &str) {
        let mut unfinished = self
            .items
            .iter_mut()
            .chain(&mut self.proposed)
            .chain(&mut self.running_on);
        match unfinished
            .find(|open| open.is(id, event.run_id.as_deref()))
            .map(|open| &mut open.content)
        {
            Some(Content::Message { text } | Content::Reasoning { text }) => text.push_str(more),
            Some(Content::Tool(tool)) if tool.output.len() < LONGEST_OUTPUT => {
                tool.output.push_str(more)
            }
            _ => {}
        }
    }

    fn finish(&mut self, mut item: Item, changes: &mut Vec<Change>) {
        let opened = [&mut self.items, &mut self.proposed, &mut self.running_on]
            .into_iter()
            .find_map(|list| {
                let place = list
                    .iter()
                    .position(|open| open.is(&item.id, Some(&item.run_id)))?;
                Some(list.remove(place).position)
            });
        let is_late = self.run_id() != Some(&item.run_id);
        let outlived = self
            .outlived
            .extract_if(.., |(id, _)| is_late && *id == item.id)
            .next()
            .map(|(_, position)| position);
        if let (Content::Tool(tool), false) = (&item.content, is_late) {
            self.counts.note_call(tool);
        }
        item.position = opened.or(outlived).unwrap_or(item.position);
        changes.push(Change::ItemFinished { item, cut: false });
    }

    /// Codex never finishes a message that a steer or a retry cuts off.
    fn cut_messages(&mut self, changes: &mut Vec<Change>) {
        changes.extend(
            self.items
                .extract_if(.., |open| matches!(open.content, Content::Message { .. }))
                .map(cut),
        );
    }

    fn end_run(
        &mut self,
        event: &Event,
        status: TurnStatus,
        error: Option<&String>,
        changes: &mut Vec<Change>,
    ) {
        let Some(run) = self.run.take() else { return };
        if let Some(prompt) = self.prompt.take() {
            changes.push(cut(prompt));
            if status != TurnStatus::Completed {
                let notice = Content::Notice {
                    text: UNCONFIRMED.to_owned(),
                };
                changes.push(cut(item(event, &format!("notice-{}", event.seq), notice)));
            }
        }
        for mut item in self.items.drain(..).chain(self.proposed.drain(..)) {
            if let Content::Tool(tool) = &mut item.content {
                tool.status = match (tool.status, status) {
                    (ToolStatus::Waiting, _) => ToolStatus::Declined,
                    (_, TurnStatus::Completed) => ToolStatus::Completed,
                    _ => ToolStatus::Failed,
                };
                self.outlived.push((item.id.clone(), item.position));
            }
            changes.push(cut(item));
        }
        self.taken_up.clear();
        for added in self.added.drain(..) {
            let text = format!(
                "The turn ended before the agent got this message: {}",
                added.content.text()
            );
            changes.push(cut(Item {
                content: Content::Notice { text },
                ..added
            }));
        }
        self.outlived
            .drain(..self.outlived.len().saturating_sub(MOST_OUTLIVED));
        self.approvals
            .retain(|pending| pending.run_id.as_ref() != Some(&run.id));
        changes.push(Change::RunEnded(Turn {
            status,
            error: error.cloned(),
            ended_at: Some(event.timestamp),
            ..run
        }));
    }
}

fn written(is_reasoning: bool, text: &str) -> Content {
    let text = text.to_owned();
    if is_reasoning {
        Content::Reasoning { text }
    } else {
        Content::Message { text }
    }
}

fn move_call(from: &mut Vec<Item>, to: &mut Vec<Item>, pending: &Pending, status: ToolStatus) {
    for mut item in from.extract_if(.., |item| pending.holds_up(item)).take(1) {
        if let Content::Tool(tool) = &mut item.content {
            tool.status = status;
        }
        to.push(item);
    }
}

fn item(event: &Event, id: &str, content: Content) -> Item {
    Item {
        id: id.to_owned(),
        run_id: event.run_id.clone().unwrap_or_default(),
        position: event.seq,
        content,
        source: event.source.clone(),
    }
}

fn cut(item: Item) -> Change {
    Change::ItemFinished {
        item: Item {
            source: Source::default(),
            ..item
        },
        cut: true,
    }
}

#[cfg(test)]
mod tests;
