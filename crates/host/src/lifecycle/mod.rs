//! Making and deleting sessions, and working with their files.

mod checking;
mod choices;
mod confined;
mod deleting;
mod from_manifest;
mod goal;
mod locks;
mod making;
mod merging;
mod moving;
mod output;
mod sealing;
mod set_up;
mod set_up_again;
mod work;
mod worktrees;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossdex_agent::Roster;
use crossdex_session::{Error, Result, SessionRecord};

pub(crate) use self::checking::check_is_a_check;
use self::locks::LocksById;
use crate::sessions::node::Node;
use crate::sessions::supervisors::Supervisors;
use crate::workspace::exec::Executor;
use crate::workspace::managed::Managed;

/// Makes and deletes sessions, with the workspaces that the host makes for them.
pub(crate) struct Lifecycle {
    pub node: Arc<Node>,
    pub agents: Roster,
    pub supervisors: Arc<Supervisors>,
    pub executor: Arc<Executor>,
    pub managed: Managed,
    /// For sessions that name no folder.
    pub workspace: PathBuf,
    pub is_trusted: TrustCheck,
    /// A request that is repeated must find the session that the first one is making.
    pub making: LocksById,
    /// The queue of merges for each target.
    pub merging: LocksById,
}

/// Tells whether the user trusts a folder's own set-up command.
pub type TrustCheck = Box<dyn Fn(&Path) -> bool + Send + Sync>;

/// The record of a session that is being made, and what its maker is to be told.
struct NewRecord {
    session: SessionRecord,
    warnings: Vec<String>,
    /// For a fork that gets a worktree: the commit with its parent's files.
    files: Option<String>,
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}
