//! The commands that act on one session, and their replies.
//!
//! A command is carried out in `host/commands.rs`. Its route is in `host/api/commands.rs`, and the
//! client's side of that in `remote/commands.rs`. Between nodes it travels as it is.

use serde::{Deserialize, Serialize};

use crate::{
    Answer, Cancelled, Check, Checkpoint, CheckpointCommand, CheckpointDeleted, CheckpointPage,
    Diff, DiffScope, Error, Frame, GoalChange, Input, Merge, Merged, NewSession, Push, Pushed,
    QueueCommand, Queued, Removal, Removed, Session, Undo, Undone, Update,
};

/// Something that a client asks of one session. It runs on the node that holds the session's lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Changes the title, the limits, or whether it is archived.
    Update(Update),
    /// Stops the agent. Input starts it again.
    Pause,
    /// Starts the agent if it is not running.
    Start,
    /// Deletes the session. Without `force` it refuses if its worktree has work that is not merged.
    Delete(Removal),
    /// Makes a session that goes on from this one.
    Fork(Box<NewSession>),
    /// Starts a run, or joins the one under way.
    Input(Input),
    /// Interrupts the run under way, if it is the one named, and ends the commands that it started.
    /// With no run under way, it ends those that run on from earlier ones.
    Cancel { run: Option<String> },
    /// Interrupts the run and leaves its commands, as the TUI does.
    Interrupt { run: Option<String> },
    /// Forgets this run and all later ones.
    RollBack { before_run: String },
    /// Answers an approval. The first answer wins.
    Answer { approval: String, answer: Answer },
    /// Passes a request of the TUI's to the agent.
    Relay(Frame),
    /// Shows what the session has changed.
    Diff(DiffScope),
    /// Merges the session's worktree into a branch.
    Merge(Merge),
    /// Takes back the last turns' files and conversation together.
    Undo(Undo),
    /// Pushes the worktree's work to a remote.
    Push(Push),
    /// Runs a shell command in the workspace, under the session's sandbox. With none, it runs the job's check.
    Check { command: Option<String> },
    /// Looks at the files, and brings what the record says of them up to date.
    Look,
    /// Lists, makes, deletes or goes back to checkpoints.
    Checkpoint(CheckpointCommand),
    /// Sets, pauses or drops the goal.
    Goal(GoalChange),
    /// Reads or changes the queue of input.
    Queue(Box<QueueCommand>),
}

impl Command {
    /// Whether it needs the session's workspace, or its agent's own files. Any node can do the others.
    pub fn needs_files(&self) -> bool {
        !matches!(
            self,
            Self::Update(_)
                | Self::Pause
                | Self::Cancel { .. }
                | Self::Interrupt { .. }
                | Self::Answer { .. }
        )
    }

    /// Whether it may be sent again when the node that had it died.
    pub fn may_repeat(&self) -> bool {
        !matches!(
            self,
            Self::Fork(_)
                | Self::Relay(_)
                | Self::Merge(_)
                | Self::Undo(_)
                | Self::Push(_)
                | Self::Check { .. }
                | Self::Checkpoint(_)
                | Self::Queue(_)
        )
    }
}

/// Makes `Reply`, and the conversions between it and each type that it holds.
macro_rules! replies {
    ($($(#[$about:meta])* $variant:ident($kind:ty),)*) => {
        /// What a command gives back.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Reply {
            $($(#[$about])* $variant($kind),)*
        }

        $(
            impl From<$kind> for Reply {
                fn from(value: $kind) -> Self {
                    Self::$variant(value)
                }
            }

            impl TryFrom<Reply> for $kind {
                type Error = Error;

                fn try_from(reply: Reply) -> Result<Self, Error> {
                    match reply {
                        Reply::$variant(value) => Ok(value),
                        _ => Err(Error::Unavailable("the host answered another command".to_owned())),
                    }
                }
            }
        )*
    };
}

replies! {
    Done(()),
    Session(Box<Session>),
    /// The id of the run that took the input.
    Run(String),
    Cancelled(Cancelled),
    /// The agent's response. `None` if the host keeps that method to itself.
    Relayed(Option<Frame>),
    Diff(Box<Diff>),
    Merged(Merged),
    Check(Check),
    Undone(Undone),
    Pushed(Pushed),
    Removed(Removed),
    Checkpoint(Checkpoint),
    Checkpoints(CheckpointPage),
    CheckpointDeleted(CheckpointDeleted),
    Queued(Queued),
}

impl Reply {
    /// What its reader must be told beside it, if it is of a kind that can say.
    pub fn warnings(&mut self) -> Option<&mut Vec<String>> {
        match self {
            Self::Session(session) => Some(&mut session.warnings),
            Self::Diff(diff) => Some(&mut diff.warnings),
            Self::Merged(Merged { warnings, .. }) | Self::Pushed(Pushed { warnings, .. }) => {
                Some(warnings)
            }
            _ => None,
        }
    }
}
