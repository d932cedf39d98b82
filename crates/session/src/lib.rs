//! The vocabulary of sessions. A session is a Codex thread, a run is a turn, and the log of events
//! is the truth.

mod agent;
mod caller;
pub mod codex;
pub mod cursor;
mod environment;
mod event;
mod fold;
pub mod lenient;
mod limits;
pub mod names;
mod near;
mod remote;
pub mod rpc;
mod session;
mod sessions;
mod settings;
mod setup;
mod tip;
mod transcript;
mod variables;
pub mod visible;
mod wire;
mod work;

pub use agent::{Agent, Model, Version};
pub use caller::{Caller, Scope};
pub use environment::Environment;
pub use event::{
    Approval, ApprovalKind, Body, Event, Level, Outcome, PlanStep, Source, Tokens, failure_code,
};
pub use fold::{Activity, Change, Fold, RunCounts};
pub use limits::{HostLimits, Limit, LimitKind, LimitReached, Limits};
pub use near::did_you_mean;
pub use remote::Remote;
pub use session::{
    Destination, Instructions, Permission, RunningCommand, Session, State, Status, Unfinished,
    Usage, dollars,
};
pub use sessions::{
    Answer, Cancelled, Error, EventStream, Excerpt, Fork, Import, Input, NewSession, Page, Query,
    Read, Result, Sessions, Snapshot, Start, ThreadFile, Update,
};
pub use settings::Settings;
pub use setup::{HostSetup, ProviderState, Reload};
pub use tip::{Batch, Draft, Tip};
pub use transcript::{
    Content, Item, Pending, Tool, ToolStatus, Turn, TurnStatus, change_verb, diff_lines, diff_of,
    tools,
};
pub use variables::{Lender, Loan, Variables};
pub use wire::{Frame, PREFIXES, SessionId, Time};
pub use work::{Check, Diff, FileDiff, Merge, Merged, NewWorktree, Worktree};
