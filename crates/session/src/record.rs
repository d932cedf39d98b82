//! A session's record.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::event::RETRYING;
use crate::{
    Access, Activity, Body, Check, Confinement, Content, Error, Event, Fold, Goal, Item, Job,
    LimitReached, Limits, Origin, Permission, Result, SessionId, Settings, Time, Tokens,
    TriggerMark, Turn, TurnStatus, Version, Worktree,
};

const LONGEST_PREVIEW: usize = 200;
/// The record is written at every commit, so it keeps only the start of these. The history has them
/// whole.
const LONGEST_COMMAND: usize = 500;
const LONGEST_ERROR: usize = 2000;

/// A session's record: all that is known of it without reading its log. It is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionRecord {
    pub session_id: SessionId,
    /// Unique, and made up if none was given.
    pub name: String,
    /// What a person called it, in free text.
    pub title: Option<String>,
    pub agent: String,
    /// The agent's protocol, in DigitalOcean's words. Only adapters read it.
    pub agent_kind: String,
    /// Its agent has run, and has said what its settings are.
    pub has_started: bool,
    /// The newest version that has written to the log.
    pub agent_version: Option<Version>,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_reason: Option<String>,
    pub activity: Activity,
    pub workspace: PathBuf,
    /// The node that last ran its agent, if hosts share the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub created_at: Time,
    pub last_event_at: Time,
    /// When a run last began or ended. Looking at a session does not make it recent.
    pub last_run_at: Option<Time>,
    #[serde(flatten)]
    pub origin: Origin,
    /// The start of the first prompt.
    pub preview: String,
    pub settings: Settings,
    pub usage: Usage,
    pub archived: bool,
    /// Opened by a TUI that may never use it, and so not listed before its first run.
    pub tentative: bool,
    /// It stays tentative, and its client deletes it as it leaves.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ephemeral: bool,
    /// The host's own applies if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout_seconds: Option<u64>,
    /// From a manifest, or from `task --approve`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission: Option<Permission>,
    /// Where its conversation goes. Only its user changes that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<Destination>,
    #[serde(skip_serializing_if = "Instructions::is_empty")]
    pub instructions: Instructions,
    pub last_turn_status: Option<TurnStatus>,
    pub last_turn_error: Option<String>,
    /// Why the run under way gets no answer from its model just now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retrying: Option<String>,
    /// Commands that go on after their turn.
    pub running_commands: Vec<RunningCommand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
    /// Why the session can only be read and deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
    /// Its own, in place of the host's.
    #[serde(skip_serializing_if = "Limits::is_empty")]
    pub limits: Limits,
    /// The one that ended its last turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_reached: Option<LimitReached>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    /// The HEAD of its checkout when it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_commit: Option<String>,
    /// What the checkpoint of its last turn lacks, or why there is none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checkpoint_warnings: Vec<String>,
    /// The runs that have left the conversation since its last turn, and whose changes are still in the files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forgotten_runs: Vec<String>,
    /// An undo that may have changed the files, and has not yet changed the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoing: Option<Undoing>,
    /// How many undos since its last turn a redo could take back.
    #[serde(skip_serializing_if = "is_zero")]
    pub undos: u32,
    /// An agent without a sandbox may change files in the workspace unasked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_edit: bool,
    pub confinement: Confinement,
    /// It is a job, or goes on from one. Limits then hold that nobody has set.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_left_alone: bool,
    /// The gateway could count the cost of its model when that was last chosen.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_price: bool,
    /// Of the files as they were at the last look.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// Its target has had all its work since its last turn.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_merged: bool,
    /// The same in all sessions that were given one job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub race_id: Option<uuid::Uuid>,
    /// The events up to this one happened with another agent. This one is only told of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited_until: Option<u64>,
    /// The saved config that it was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_id: Option<uuid::Uuid>,
    /// Of a fork from a checkpoint: a label for the fork, and that checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork_from_checkpoint_id: Option<String>,
    /// From then on nothing runs for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// The trigger that began its last turn, or is about to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Box<TriggerMark>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<Goal>,
    /// The ids of the messages that wait for a turn. The messages are files among its records.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queued: Vec<String>,
    /// A turn did not finish, so they wait until another begins.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_queue_held: bool,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// Where a session's conversation goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Destination {
    /// A provider of the gateway, and its own id for the model. One that is only a URL has no name.
    Gateway {
        provider: Option<String>,
        url: String,
        model: String,
    },
    /// Wherever the agent's own settings lead.
    OwnLogin {
        /// The variables that say where the agent has its login and the conversation, each with its
        /// value if it had one.
        #[serde(default)]
        homes: BTreeMap<String, Option<String>>,
        /// A hash of the variables that choose the agent's server. It is noted at the agent's next start.
        server: Option<String>,
    },
}

/// A client's own instructions, in place of the agent's system prompt and beside it, and its own tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Instructions {
    pub base: Option<String>,
    pub developer: Option<String>,
    /// As Codex's `dynamicTools` has them. The client carries out their calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<serde_json::Value>,
}

impl Instructions {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A command that goes on after its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningCommand {
    pub item_id: String,
    pub run_id: String,
    /// Of its item in the history.
    pub position: u64,
    pub command: String,
}

impl RunningCommand {
    fn of(item: &Item) -> Option<Self> {
        let Content::Tool(tool) = &item.content else {
            return None;
        };
        let command = tool.input["command"]
            .as_str()?
            .chars()
            .take(LONGEST_COMMAND)
            .collect();
        Some(Self {
            item_id: item.id.clone(),
            run_id: item.run_id.clone(),
            position: item.position,
            command,
        })
    }
}

/// A change of several steps that has begun. If it is cut short, a later start finishes or undoes
/// it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unfinished {
    /// A fork, a hand-over or an import is filling the log. If that is cut short, the session is deleted.
    #[serde(rename = "fork")]
    Making,
    /// The agent has yet to make a copy of the parent's thread. It does so at its next start.
    SharesThread,
    /// The agent is being told to forget this run and all later ones.
    GoingBack(String),
    /// The history has gone back, and the agent may not have.
    Forgetting,
}

/// An undo under way. If it is cut short, the next command finishes it or drops it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undoing {
    /// The id of its checkpoint.
    pub step: String,
    /// The earlier undo that it takes back, if it is a redo.
    pub redoes: Option<String>,
}

/// Whether a session is paused, as DigitalOcean spells it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Status {
    #[default]
    #[serde(rename = "SESSION_STATUS_READY")]
    Ready,
    #[serde(rename = "SESSION_STATUS_PAUSED")]
    Paused,
    /// Its worktree's set-up is running. No stored session has it.
    #[serde(skip)]
    SettingUp,
    /// One that only DigitalOcean has.
    #[serde(other, rename = "SESSION_STATUS_UNSPECIFIED")]
    Other,
}

/// The tokens that a session has used.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub total: Tokens,
    pub last: Tokens,
    pub context_window: Option<u64>,
}

impl SessionRecord {
    /// What its agent may do unasked.
    pub fn access(&self) -> Access {
        Access {
            permission: self.permission,
            may_edit: self.may_edit,
            policies: self.settings.policies(),
            confinement: self.confinement.clone(),
        }
    }

    /// Gives a new session its access.
    pub fn set_access(&mut self, access: Access) {
        self.permission = access.permission;
        self.may_edit = access.may_edit;
        self.confinement = access.confinement;
        self.settings.set_policies(access.policies);
    }

    /// Whether its programs run in a seal.
    pub fn is_sealed(&self) -> bool {
        self.confinement.seal().is_some()
    }

    /// The limits that hold for it where neither it nor the host has set one.
    pub fn default_limits(&self) -> Limits {
        Limits::by_default(self.is_left_alone, self.has_price)
    }

    /// Refuses if its lifetime is over.
    pub fn check_lifetime(&self) -> Result<()> {
        match self.expires_at {
            Some(end) if end <= Time::now() => Err(Error::Conflict(format!(
                "{} reached its max_lifetime at {end}; its history and files can still be read",
                self.name
            ))),
            _ => Ok(()),
        }
    }

    /// Whether it is not stored yet. Only its worktree's set-up runs then.
    pub fn is_being_set_up(&self) -> bool {
        self.status == Status::SettingUp
    }

    /// Whether its agent reaches a provider by itself.
    pub fn is_on_own_login(&self) -> bool {
        matches!(self.destination, Some(Destination::OwnLogin { .. }))
    }

    /// Whether its conversation goes through the gateway.
    pub fn is_on_gateway(&self) -> bool {
        matches!(self.destination, Some(Destination::Gateway { .. }))
    }

    /// Whether its agent is to ask before it acts, if it can be told to.
    pub fn must_ask(&self) -> bool {
        matches!(self.permission, Some(Permission::Ask | Permission::Deny))
    }

    /// Brings the record up to date with an event, which `fold` has taken in already.
    pub fn apply(&mut self, event: &Event, fold: &Fold) {
        self.last_event_at = event.timestamp;
        self.activity = fold.activity();
        match &event.body {
            Body::Log {
                message, fields, ..
            } if fields.contains_key(RETRYING) && fold.run.is_some() => {
                self.retrying = Some(format!("{message:.LONGEST_COMMAND$}"))
            }
            Body::Log { .. } | Body::InputAdded { .. } | Body::Updated { .. } => {}
            _ => self.retrying = None,
        }
        match &event.body {
            Body::RunStarted { prompt, .. } => {
                self.tentative = self.ephemeral;
                self.is_queue_held = false;
                self.last_run_at = Some(event.timestamp);
                self.limit_reached = None;
                // The verdict that sent a job back stands until its files change.
                if self.job.is_none() {
                    self.check = None;
                }
                self.checkpoint_warnings.clear();
                self.forgotten_runs.clear();
                self.undos = 0;
                self.is_merged = false;
                self.note_last_turn(fold.run.as_ref());
                self.note_prompt(prompt);
            }
            Body::RunCompleted { interrupted, .. } => {
                self.is_queue_held = *interrupted && !self.queued.is_empty();
                self.last_run_at = Some(event.timestamp);
                self.last_turn_status = Some(if *interrupted {
                    TurnStatus::Interrupted
                } else {
                    TurnStatus::Completed
                });
            }
            Body::RunFailed { message, .. } => {
                self.is_queue_held = !self.queued.is_empty();
                self.last_run_at = Some(event.timestamp);
                self.last_turn_status = Some(TurnStatus::Failed);
                self.last_turn_error = Some(format!("{message:.LONGEST_ERROR$}"));
            }
            Body::RolledBack { .. } => {
                self.limit_reached = None;
                self.note_last_turn(None);
            }
            Body::ToolOutlives { .. } | Body::ToolCompleted { .. } => {
                self.running_commands = fold
                    .running_on
                    .iter()
                    .filter_map(RunningCommand::of)
                    .collect();
            }
            Body::UsageRecorded {
                usage,
                context_window,
                ..
            } => {
                self.usage.total.add(*usage);
                self.usage.last = *usage;
                self.usage.context_window = *context_window;
            }
            Body::Paused { reason } => {
                self.status = Status::Paused;
                self.pause_reason = Some(reason.clone());
            }
            Body::Resumed {} => (self.status, self.pause_reason) = (Status::Ready, None),
            Body::Updated { title, settings } => {
                self.title = title.clone().or(self.title.take());
                if let Some(settings) = settings {
                    self.settings = settings.clone();
                }
            }
            _ => {}
        }
    }

    /// Notes how the last turn ended, or that there is none.
    pub fn note_last_turn(&mut self, turn: Option<&Turn>) {
        self.last_turn_status = turn.map(|turn| turn.status);
        self.last_turn_error = turn
            .and_then(|turn| turn.error.as_ref())
            .map(|error| format!("{error:.LONGEST_ERROR$}"));
    }

    /// Notes the start of its first prompt.
    pub fn note_prompt(&mut self, prompt: &str) {
        if self.preview.is_empty() {
            self.preview = prompt.chars().take(LONGEST_PREVIEW).collect();
        }
    }

    /// The folder that its user knows the work by.
    pub fn project(&self) -> &std::path::Path {
        self.worktree
            .as_ref()
            .map_or(&self.workspace, |worktree| &worktree.repository)
    }

    /// The time that lists are sorted by.
    pub fn recency(&self) -> Time {
        self.last_run_at.unwrap_or_default().max(self.created_at)
    }
}
