//! Turns each of Codex's frames into a canonical event, and tracks which of its turns is which run.

use std::collections::{HashMap, HashSet};

use crossdex_session::codex::Subject;
use crossdex_session::lenient::read;
use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{
    Answer, Approval, ApprovalKind, Body, Draft, Level, Outcome, Pending, Result, Source, Tokens,
    codex, failure_code,
};
use serde_json::{Map, Value, json};

use super::answers;
use super::frames::{CodexNotification, CodexTurn, TokenUsage};
use super::memory::CodexMemory;
use crate::files::disclosure::{self, Files};
use crate::outage::Plan;
use crate::peer::{Heard, Listener};

/// Requests that are meant for a program, and that no user could answer.
const NOT_FOR_USERS: [&str; 3] = [
    "account/chatgptAuthTokens/refresh",
    "attestation/generate",
    "currentTime/read",
];

/// Hears all that Codex says, and binds its turns to our runs.
#[derive(Default)]
pub(crate) struct CodexListener {
    pub(super) memory: CodexMemory,
    memory_changed: bool,
    /// Until then Codex reports settings that we are about to put right.
    pub is_booted: bool,
    /// A run that we have asked for, and whose turn id is not known yet.
    expected: Option<String>,
    active: Option<String>,
    /// The JSON-RPC id of each waiting approval.
    requests: HashMap<String, Value>,
    side_threads: HashSet<String>,
    busy_threads: HashSet<String>,
    last_total: Value,
    /// The gateway's models as they were when Codex started. `None` on its own login.
    pub(super) catalog: Option<HashSet<String>>,
    plan: Plan,
    files: Files,
    /// What each open patch really does, by its thread and item.
    patches: HashMap<(String, String), Vec<Value>>,
}

impl Listener for CodexListener {
    const OPENING: &str = "{";
    const ENDS_ITS_COMMANDS: bool = true;

    fn hear(&mut self, line: String, message: Option<Message>, out: &mut Heard) {
        let (request, method, params) = match message {
            Some(Message::Request { id, method, params }) => (Some(id), method, params),
            Some(Message::Notification { method, params }) => (None, method, params),
            _ => (None, "unreadable".to_owned(), Value::Null),
        };
        let subject: Subject = read(&params);
        let news = CodexNotification::read(&method, &params);
        let own_thread = self.memory.thread.clone();
        let other_thread = subject
            .thread()
            .filter(|id| Some(*id) != own_thread.as_deref());
        let turn = if other_thread.is_none() {
            subject.turn()
        } else {
            None
        };
        let begins = turn.is_some_and(|turn| self.notice_turn(turn, &news));
        let run_id = turn
            .and_then(|turn| self.memory.run_of(turn))
            .map(str::to_owned);
        let beginning = Body::RunStarted {
            prompt: String::new(),
            input_key: None,
        };
        if begins && !matches!(news, CodexNotification::TurnStarted) {
            out.drafts
                .push(Draft::new(run_id.as_deref(), beginning.clone()));
        }

        let outage = self.outage(&news).filter(|_| run_id.is_some());
        out.drafts
            .extend(outage.map(|outage| Draft::new(run_id.as_deref(), outage)));

        let body = match (request, &news, other_thread) {
            (_, CodexNotification::TurnStarted, _) if begins => Some(beginning),
            (Some(id), ..) if !NOT_FOR_USERS.contains(&&*method) => {
                Some(self.approval(id, &method, &params, other_thread.is_some()))
            }
            (Some(id), ..) => {
                out.refuse(&id);
                other_thread.map(|thread| self.other_thread(thread, &method, &news))
            }
            (_, CodexNotification::RequestResolved(id), _) => self.withdrawal(id),
            (_, _, Some(thread)) => Some(self.other_thread(thread, &method, &news)),
            _ => self
                .canonical(&news, run_id.as_deref())
                .or_else(|| run_id.as_ref().and(codex::progress(&method, &params))),
        };
        let mut body =
            body.unwrap_or_else(|| Body::log(Level::DEBUG, format!("unhandled:{method}")));
        self.follow_patch(
            subject.thread().unwrap_or_default(),
            &news,
            &params,
            &mut body,
        );

        let has_another_id = |turn: &&str| run_id.as_ref().is_some_and(|run| run != turn);
        let source = Source {
            method: Some(method),
            frame: Some(line.into()),
            thread: own_thread,
            turn: turn.filter(has_another_id).map(str::to_owned),
        };
        out.drafts.push(Draft {
            run_id,
            body,
            source,
        });
    }

    fn run(&self) -> Option<&str> {
        self.active.as_deref().or(self.expected.as_deref())
    }

    fn is_busy(&self) -> bool {
        self.run().is_some() || !self.busy_threads.is_empty()
    }

    fn take_changed_memory(&mut self) -> Option<Value> {
        std::mem::take(&mut self.memory_changed).then(|| json!(self.memory))
    }

    fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply> {
        answers::response_to(pending, answer)
    }

    fn respond(&mut self, hitl_id: &str, reply: Reply, _: bool) -> Vec<String> {
        self.requests
            .remove(hitl_id)
            .iter()
            .map(|id| rpc::response(id, &reply))
            .collect()
    }
}

impl CodexListener {
    pub(super) fn new(memory: CodexMemory, files: Files) -> Self {
        Self {
            memory,
            files,
            ..Self::default()
        }
    }

    /// A patch's item, its approval and its end all say what was found on disk when it began.
    fn follow_patch(
        &mut self,
        thread: &str,
        news: &CodexNotification,
        params: &Value,
        body: &mut Body,
    ) {
        let key = |item: &str| (thread.to_owned(), item.to_owned());
        let changes = match (news, &mut *body) {
            (CodexNotification::ItemStarted(item), _) if item.r#type == "fileChange" => {
                let Some(Body::ToolStarted { mut input, .. }) =
                    codex::progress("item/started", params)
                else {
                    return;
                };
                let Some(changes) = input["changes"].as_array_mut() else {
                    return;
                };
                self.files.reveal_overwrites(changes);
                self.patches.insert(key(&item.id), changes.clone());
                std::mem::take(changes)
            }
            (CodexNotification::ItemCompleted(item), _) => {
                let Some(changes) = self.patches.remove(&key(&item.id)) else {
                    return;
                };
                changes
            }
            (_, Body::ApprovalRequested { payload, .. })
                if payload.kind == ApprovalKind::FileChange =>
            {
                let item = payload.details.get("itemId").and_then(Value::as_str);
                let changes = self
                    .patches
                    .get(&key(item.unwrap_or_default()))
                    .map_or(&[][..], Vec::as_slice);
                // A sub-agent's item is not in the session's history.
                if payload.details.contains_key("threadId") {
                    payload.details.insert("changes".to_owned(), changes.into());
                }
                return disclosure::describe_changes(payload, changes);
            }
            _ => return,
        };
        if let Body::ToolStarted { input, .. } | Body::ToolCompleted { input, .. } = body
            && changes.iter().any(|change| change["overwrites"] == true)
        {
            input["changes"] = changes.into();
        }
    }

    /// Codex's ids for the run under way.
    pub fn active_turns(&self) -> Vec<String> {
        self.memory
            .turns
            .iter()
            .filter(|(_, run)| Some(run) == self.active.as_ref())
            .map(|(turn, _)| turn.clone())
            .collect()
    }

    /// Has the next turn that Codex starts belong to this run.
    pub fn expect_run(&mut self, run: &str) {
        self.expected = Some(run.to_owned());
    }

    /// Takes in the answer to `turn/start`. True if the input joined a turn that Codex had begun by
    /// itself.
    pub fn settle_run(&mut self, run: &str, turn: Option<&str>) -> bool {
        if let Some(turn) = turn.filter(|turn| self.memory.run_of(turn).is_none()) {
            self.bind(turn, run.to_owned());
        }
        self.expected = None;
        turn.is_some_and(|turn| self.memory.run_of(turn) != Some(run))
    }

    fn bind(&mut self, turn: &str, run: String) {
        self.memory.turns.push((turn.to_owned(), run.clone()));
        self.active = Some(run);
        self.memory_changed = true;
    }

    /// True if this frame begins a run that nobody asked us for: a review, a compaction, a shell
    /// command, a goal.
    fn notice_turn(&mut self, turn: &str, news: &CodexNotification) -> bool {
        let may_be_first = matches!(
            news,
            CodexNotification::TurnStarted
                | CodexNotification::ItemStarted(_)
                | CodexNotification::TurnCompleted(_)
        );
        if self.memory.run_of(turn).is_some() || !may_be_first {
            return false;
        }
        // A review's `turn/started` comes after its first items, under a second id.
        let known = self.active.clone().or_else(|| self.expected.take());
        let begins = known.is_none();
        self.bind(turn, known.unwrap_or_else(|| turn.to_owned()));
        begins
    }

    /// For a frame about the thread or a turn as a whole.
    fn canonical(&mut self, news: &CodexNotification, run: Option<&str>) -> Option<Body> {
        let is_of_active_run = run.is_some() && run == self.active.as_deref();
        match news {
            CodexNotification::SettingsUpdated(reported) if self.is_booted => Some(Body::Updated {
                title: None,
                settings: Some((**reported).clone().into()),
            }),
            CodexNotification::Retrying(error) => {
                let cause = error
                    .additional_details
                    .as_ref()
                    .map(|cause| format!(" ({cause})"))
                    .unwrap_or_default();
                Some(Body::retrying(
                    Level::WARNING,
                    error.message.clone()? + &cause,
                ))
            }
            CodexNotification::Warning(warning) => {
                Some(Body::log(Level::WARNING, warning.message.clone()?))
            }
            CodexNotification::TokenUsage(usage) if is_of_active_run => self.usage(usage),
            CodexNotification::TurnCompleted(turn) if is_of_active_run => {
                self.active = None;
                Some(ending_of(turn))
            }
            _ => None,
        }
    }

    /// Keeps track of the plan's limits, and tells of a turn that has failed for a cause that will pass.
    fn outage(&mut self, news: &CodexNotification) -> Option<Body> {
        match news {
            CodexNotification::RateLimits(limits) => {
                self.plan.hear_codex(limits);
                None
            }
            CodexNotification::TurnCompleted(CodexTurn { error, .. })
                if self.plan.is_outage_of_codex(&error.codex_error_info) =>
            {
                Some(Body::outage(error.message.as_ref()?, self.plan.reset()))
            }
            _ => None,
        }
    }

    /// Codex repeats its last figures when nothing was spent.
    fn usage(&mut self, usage: &TokenUsage) -> Option<Body> {
        if std::mem::replace(&mut self.last_total, usage.total.clone()) == usage.total {
            return None;
        }
        Some(Body::UsageRecorded {
            step_id: uuid::Uuid::new_v4().to_string(),
            model_id: String::new(),
            usage: Tokens {
                input_tokens: usage.last.input_tokens,
                cached_input_tokens: usage.last.cached_input_tokens,
                output_tokens: usage.last.output_tokens,
                reasoning_tokens: usage.last.reasoning_output_tokens,
            },
            context_window: usage.model_context_window,
        })
    }

    fn approval(&mut self, id: Value, method: &str, params: &Value, is_foreign: bool) -> Body {
        let hitl_id = uuid::Uuid::new_v4().to_string();
        self.requests.insert(hitl_id.clone(), id);
        let mut details = params.as_object().cloned().unwrap_or_default();
        details.retain(|name, _| {
            name != "kind" && (is_foreign || (name != "threadId" && name != "turnId"))
        });
        Body::ApprovalRequested {
            hitl_id,
            payload: Approval {
                kind: ApprovalKind::of_codex_method(method),
                details,
            },
        }
    }

    fn withdrawal(&mut self, request: &Value) -> Option<Body> {
        let (hitl_id, _) = self.requests.extract_if(|_, id| id == request).next()?;
        Some(Body::ApprovalResolved {
            hitl_id,
            outcome: Outcome::Defer,
            reason: Some("withdrawn".to_owned()),
            by: None,
        })
    }

    /// A sub-agent's frame, or that of a side thread, which only the client that opened it should
    /// see.
    fn other_thread(&mut self, thread: &str, method: &str, news: &CodexNotification) -> Body {
        match news {
            CodexNotification::ThreadStarted(started)
                if started.ephemeral && started.parent_thread_id.is_none() =>
            {
                self.side_threads.insert(thread.to_owned())
            }
            CodexNotification::TurnStarted => self.busy_threads.insert(thread.to_owned()),
            CodexNotification::TurnCompleted(_) | CodexNotification::ThreadClosed => {
                self.busy_threads.remove(thread)
            }
            _ => false,
        };
        let fields = Map::from_iter([
            ("thread".to_owned(), json!(thread)),
            (
                "is_side".to_owned(),
                json!(self.side_threads.contains(thread)),
            ),
        ]);
        Body::Log {
            level: Level::DEBUG,
            message: format!("unhandled:{method}"),
            fields,
        }
    }
}

fn ending_of(turn: &CodexTurn) -> Body {
    match turn.status.as_str() {
        "failed" => Body::RunFailed {
            code: failure_code::MODEL,
            message: turn.error.message.clone().unwrap_or_default(),
        },
        status => Body::run_completed(status == "interrupted"),
    }
}
