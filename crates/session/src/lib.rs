mod access;
mod agent;
mod caller;
mod checkpoint;
pub mod codex;
mod command;
pub mod cursor;
mod environment;
mod error;
mod event;
mod fold;
mod goal;
mod group;
mod hint;
mod hosts;
mod job;
pub mod lenient;
mod limits;
pub mod names;
mod near;
mod origin;
mod paging;
mod queue;
mod record;
mod requests;
pub mod rpc;
mod seal;
mod sessions;
mod settings;
mod setup;
mod standing;
mod tip;
mod transcript;
mod trigger;
mod variables;
mod view;
pub mod visible;
mod wire;
mod work;

pub use access::{Access, AgentTraits, Asked, Basis, Granted, Permission};
pub use agent::{Abilities, Agent, Model, Version};
pub use caller::{Caller, Scope};
pub use checkpoint::{
    Checkpoint, CheckpointCommand, CheckpointDeleted, CheckpointKind, CheckpointPage,
    CheckpointStatus, NewCheckpoint,
};
pub use command::{Command, Reply};
pub use environment::{Environment, McpServer};
pub use error::{Error, Result};
pub use event::{
    Approval, ApprovalKind, Body, Event, Level, Outcome, PlanStep, Source, Tokens, failure_code,
};
pub use fold::{Activity, Change, Fold, RunCounts};
pub use goal::{Goal, GoalChange, GoalStatus};
pub use group::Group;
pub use hint::{hint, without_hints};
pub use hosts::{HostRule, Place};
pub use job::{
    Attempt, Changes, Entrant, Happening, Job, NewJob, Plan, Predecessor, Rejected, Review,
    Reviewer, Score, Stage, State, Task, Trouble, TurnEnding, Verdict,
};
pub use limits::{HostLimits, Limit, LimitKind, LimitReached, Limits};
pub use near::did_you_mean;
pub use origin::Origin;
pub use paging::PageWish;
pub use queue::{QueueCommand, Queued, QueuedInput};
pub use record::{
    Destination, Instructions, RunningCommand, SessionRecord, Status, Undoing, Unfinished, Usage,
};
pub use requests::{
    Answer, Cancelled, Excerpt, Fork, Import, Input, NewSession, Page, Query, Read, Snapshot,
    Start, ThreadFile, Update,
};
pub use seal::{Confinement, Memory, Openings, Seal, SealWish};
pub use sessions::{EventStream, Sessions};
pub use settings::{Policies, Settings};
pub use setup::{HostSetup, ProviderState, Reload};
pub use standing::HOSTS_KEY;
pub use standing::Judgement;
pub use tip::{Batch, Draft, Tip, TurnMark};
pub use transcript::{
    Content, Item, Pending, Tool, ToolStatus, Turn, TurnStatus, change_verb, diff_lines, diff_of,
    tools,
};
pub use trigger::{
    Added, Cause, Execution, ExecutionStatus, FiredBy, NewTrigger, Output, OutputMode, Rotated,
    Schedule, SessionMode, ShownCron, ShownExecution, ShownOutput, ShownTrigger, ShownWebhook,
    Slack, StartedSession, Target, Trigger, TriggerChange, TriggerCounts, TriggerKind, TriggerMark,
    TriggerStatus, Webhook, WebhookProvider, WebhookWish,
};
pub use variables::{Lender, ShellVariables, Variables};
pub use view::{Session, dollars};
pub use wire::{Frame, PREFIXES, SessionId, Time};
pub use work::{
    Check, Diff, DiffScope, FileDiff, FileVersion, Merge, MergeOutcome, Merged, NewWorktree, Push,
    Pushed, Removal, Removed, Undo, Undone, Worktree,
};
