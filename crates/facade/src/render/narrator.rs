//! Tells one client what each event did. Native and rebuilt frames share their item ids, so they
//! mix freely: every item is opened once and finished once.

use std::collections::HashSet;

use crossdex_session::rpc::{self, Message};
use crossdex_session::{
    Body, Change, Content, Event, Fold, Goal, Item, Level, Pending, Session, SessionId, Snapshot,
    Time, Tokens, ToolStatus, tools,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::frames::Frames;
use super::items::{self, RebuiltItem};
use super::notification::{Addition, Notification, ShownGoal, ShownUsage, warning};
use super::thread::{ShownTurn, ThreadSettings, ThreadStatus};

/// About the agent's own thread and connection. The facade says these things itself, from the log.
const NOT_FORWARDED: [&str; 11] = [
    "thread/started",
    "thread/closed",
    "thread/status/changed",
    "thread/settings/updated",
    "thread/reverted",
    "thread/readState/changed",
    "thread/name/updated",
    "turn/started",
    "turn/completed",
    "serverRequest/resolved",
    "remoteControl/status/changed",
];

const SPELLED_OUT: [&str; 4] = ["command", "cwd", "reason", "message"];

/// The members that every kind of approval has. The others come from the log.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ApprovalPlace<'a> {
    thread_id: SessionId,
    turn_id: Option<&'a str>,
    item_id: &'a str,
    started_at_ms: u64,
}

/// Turns one session's events into frames for one client.
pub(crate) struct Narrator {
    frames: Frames,
    session: Session,
    fold: Fold,
    /// Items that the client has seen open and not seen finished.
    announced: HashSet<String>,
    /// Items that we finished before the agent did, by run.
    cut: HashSet<(String, String)>,
    asked: Vec<(String, Value)>,
    now: Time,
    out: Vec<String>,
}

impl Narrator {
    /// Makes a narrator, and the frames that bring a client up to date on what is open.
    pub fn new(frames: Frames, snapshot: Snapshot) -> (Self, Vec<String>) {
        let Snapshot {
            session,
            open,
            turns,
            ..
        } = snapshot;
        let mut narrator = Self {
            frames,
            session,
            fold: open.clone(),
            announced: Default::default(),
            cut: Default::default(),
            asked: Default::default(),
            now: Time::now(),
            out: Default::default(),
        };
        // A resumed thread has no member for its mode, and the TUI's next turn would reset it.
        narrator.updated(None, narrator.session.settings.mode.is_some());
        if let Some(goal) = narrator.session.goal.clone() {
            narrator.goal(Some(&goal));
        }
        // The history shows these as running.
        narrator
            .announced
            .extend(open.running_on.iter().map(|item| item.id.clone()));
        for item in open.open_items() {
            let frame = narrator
                .frames
                .usable(&item.source, Some(&item.run_id), true);
            narrator.open(item, frame);
            narrator.delta(item, item.content.text());
        }
        for pending in &open.approvals {
            let frame = narrator
                .frames
                .usable(&pending.source, pending.run_id.as_deref(), true);
            narrator.ask(pending, frame);
        }
        if narrator.session.usage.total != Tokens::default()
            && let Some(turn) = turns.last()
        {
            narrator.usage(&turn.id);
        }
        let out = std::mem::take(&mut narrator.out);
        (narrator, out)
    }

    /// The frames that this event gives the client.
    pub fn tell(&mut self, event: &Event) -> Vec<String> {
        let activity = self.fold.activity();
        let changes = self.fold.apply(event);
        self.session.apply(event, &self.fold);
        self.now = event.timestamp;
        let run = event.run_id.as_deref();
        let can_rebuild =
            !matches!(&event.body, Body::Log { fields, .. } if fields.contains_key("thread"));
        let mut frame = self.frames.usable(&event.source, run, can_rebuild);
        if self.fold.activity() != activity {
            self.notify(Notification::StatusChanged {
                status: ThreadStatus::of(&self.session),
            });
        }
        for change in changes {
            self.change(change, event, &mut frame);
        }
        match (&event.body, frame) {
            (
                Body::TokenDelta { .. }
                | Body::ToolOutput { .. }
                | Body::PlanUpdated { .. }
                | Body::Updated { .. },
                Some(frame),
            ) => self.out.push(frame),
            (
                Body::TokenDelta { item_id, text, .. }
                | Body::ToolOutput {
                    tool_call_id: item_id,
                    text,
                },
                None,
            ) => {
                let fold = std::mem::take(&mut self.fold);
                for item in fold.unfinished_items().filter(|item| item.id == *item_id) {
                    self.delta(item, text);
                }
                self.fold = fold;
            }
            (Body::PlanUpdated { explanation, steps }, None) => {
                self.notify(Notification::PlanUpdated {
                    turn_id: run,
                    explanation: explanation.as_deref(),
                    plan: steps,
                })
            }
            (Body::Updated { title, settings }, None) => {
                self.updated(title.as_deref(), settings.is_some())
            }
            (Body::UsageRecorded { .. }, Some(frame)) => self.out.push(frame),
            (Body::UsageRecorded { .. }, None) => self.usage(run.unwrap_or_default()),
            (Body::ApprovalRequested { hitl_id, payload }, frame) => {
                self.ask(
                    &Pending {
                        hitl_id: hitl_id.clone(),
                        run_id: event.run_id.clone(),
                        payload: payload.clone(),
                        source: Default::default(),
                    },
                    frame,
                );
            }
            (Body::ApprovalResolved { hitl_id, .. }, _) => {
                let asked = self.asked.extract_if(.., |(id, _)| id == hitl_id);
                for (id, thread) in asked {
                    self.out
                        .push(Notification::RequestResolved { request_id: &id }.frame(thread));
                }
            }
            (Body::RolledBack { .. }, _) => self.notify(Notification::Reverted {}),
            (body, None) if body.is_a_new_queue() => self.notify(Notification::QueueChanged {}),
            (body, None) if body.goal().is_some() => self.goal(body.goal().flatten().as_ref()),
            (Body::Log { .. }, Some(frame)) => self.forward(frame, !can_rebuild),
            (Body::Log { level, message, .. }, None) if *level >= Level::WARNING => {
                self.out.push(warning(event.session_id, message))
            }
            _ => {}
        }
        std::mem::take(&mut self.out)
    }

    /// The event's frame is taken by the change that it stands for.
    fn change(&mut self, change: Change, event: &Event, frame: &mut Option<String>) {
        match change {
            Change::RunBegan(turn) => self.raw_or(
                frame.take(),
                Notification::TurnStarted {
                    turn: ShownTurn::without_items(&turn),
                },
            ),
            Change::RunEnded(turn) => self.raw_or(
                frame.take_if(|_| event.body.ends_run()),
                Notification::TurnCompleted {
                    turn: ShownTurn::without_items(&turn),
                },
            ),
            Change::ItemOpened(item) => {
                self.open(&item, frame.take_if(|_| item.source.frame.is_some()))
            }
            // A command that goes on after its turn.
            Change::ItemFinished { item, .. }
                if item
                    .command()
                    .is_some_and(|tool| tool.status == ToolStatus::Running) => {}
            Change::ItemFinished { item, cut } => {
                let key = (item.run_id.clone(), item.id.clone());
                if self.cut.remove(&key) && !self.announced.contains(&item.id) {
                    return;
                }
                self.open(&item, None);
                self.announced.remove(&item.id);
                self.cut.extend(cut.then_some(key));
                self.raw_or(
                    frame
                        .take_if(|_| !cut)
                        .filter(|_| !items::hides_something(&item)),
                    Notification::ItemCompleted {
                        turn_id: &item.run_id,
                        item: RebuiltItem::of(&item.id, item.content.clone()),
                        completed_at_ms: self.now.0,
                    },
                );
            }
        }
    }

    fn open(&mut self, item: &Item, frame: Option<String>) {
        if self.announced.insert(item.id.clone()) {
            self.raw_or(
                if items::hides_something(item) {
                    None
                } else {
                    frame
                },
                Notification::ItemStarted {
                    turn_id: &item.run_id,
                    item: RebuiltItem::opening(item),
                    started_at_ms: self.now.0,
                },
            );
        }
    }

    fn delta(&mut self, item: &Item, text: &str) {
        let addition = Addition {
            turn_id: &item.run_id,
            item_id: &item.id,
            delta: text,
        };
        self.notify(match &item.content {
            _ if text.is_empty() => return,
            Content::Message { .. } => Notification::MessageDelta(addition),
            Content::Reasoning { .. } => Notification::ReasoningDelta {
                addition,
                summary_index: 0,
            },
            Content::Tool(tool) if tool.name == tools::COMMAND => {
                Notification::OutputDelta(addition)
            }
            _ => return,
        });
    }

    /// A frame that has no canonical meaning, unknown methods included.
    fn forward(&mut self, frame: String, is_of_another_thread: bool) {
        let Ok(Message::Notification { method, params }) = Message::parse(&frame) else {
            return;
        };
        let is_ours_to_say = if is_of_another_thread {
            ["thread/started", "serverRequest/resolved"].contains(&&*method)
        } else {
            NOT_FORWARDED.contains(&&*method)
        };
        if method == "item/started" && !is_of_another_thread {
            self.announced
                .extend(params["item"]["id"].as_str().map(str::to_owned));
        }
        self.out.extend((!is_ours_to_say).then_some(frame));
    }

    fn ask(&mut self, pending: &Pending, frame: Option<String>) {
        let session = self.session.session_id;
        let Some((method, params)) =
            native_request(pending, frame).or_else(|| self.rebuilt_request(pending))
        else {
            let advice = "The agent asks for something that cannot be shown here; see `crossdex sessions show`.";
            return self.out.push(warning(session, advice));
        };
        let thread = params.get("threadId").cloned().unwrap_or(json!(session));
        self.asked.push((pending.hitl_id.clone(), thread));
        self.out
            .push(rpc::request(&pending.hitl_id, &method, &params));
    }

    fn rebuilt_request(&self, pending: &Pending) -> Option<(String, Value)> {
        let method = pending.payload.kind.codex_method()?;
        let mut params = json!(ApprovalPlace {
            thread_id: self.session.session_id,
            turn_id: pending.run_id.as_deref(),
            item_id: &pending.hitl_id,
            started_at_ms: self.now.0
        });
        for (name, value) in &pending.payload.details {
            params[name] = value.clone();
        }
        Some((method.to_owned(), params))
    }

    fn updated(&mut self, title: Option<&str>, has_settings: bool) {
        if title.is_some() {
            self.notify(Notification::Renamed { thread_name: title });
        }
        if has_settings {
            let thread_settings = Box::new(ThreadSettings::of(&self.session));
            self.notify(Notification::SettingsUpdated { thread_settings });
        }
    }

    fn goal(&mut self, goal: Option<&Goal>) {
        self.notify(match goal {
            Some(goal) => Notification::GoalUpdated {
                turn_id: None,
                goal: ShownGoal::of(self.session.session_id, goal),
            },
            None => Notification::GoalCleared {},
        });
    }

    fn usage(&mut self, turn_id: &str) {
        let usage = self.session.usage;
        let token_usage = ShownUsage {
            total: usage.total.into(),
            last: usage.last.into(),
            model_context_window: usage.context_window,
        };
        self.notify(Notification::UsageUpdated {
            turn_id,
            token_usage,
        });
    }

    fn raw_or(&mut self, frame: Option<String>, rebuilt: Notification<'_>) {
        match frame {
            Some(frame) => self.out.push(frame),
            None => self.notify(rebuilt),
        }
    }

    fn notify(&mut self, notification: Notification<'_>) {
        self.out.push(notification.frame(self.session.session_id));
    }
}

/// The agent's own request, with the log's words for it, which say all that a yes grants.
fn native_request(pending: &Pending, frame: Option<String>) -> Option<(String, Value)> {
    let Ok(Message::Request {
        method,
        params: Value::Object(mut params),
        ..
    }) = Message::parse(&frame?)
    else {
        return None;
    };
    for (name, words) in &pending.payload.details {
        if SPELLED_OUT.contains(&name.as_str()) {
            params.insert(name.clone(), words.clone());
        }
    }
    Some((method, params.into()))
}
