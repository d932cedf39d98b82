//! A session's work in git: checkpoints, undo, diff, merge and push. All of it blocks.
//!
//! [`Work`] is the way in. `git` runs git, `files` reads and changes a checkout's files, and
//! `landing` works out among git's objects what a merge or a push would do.

mod branch;
mod chain;
mod copies;
mod diff;
mod files;
mod git;
mod keeping;
mod landing;
mod merge;
mod messages;
mod names;
mod patches;
mod project;
mod pull_request;
mod push;
mod readiness;
mod remote;
mod removal;
mod rollback;
mod sandboxed;
mod set_up;
mod stacking;
mod summary;
mod target;
mod trial;
mod turns;
mod undo;
mod work;
mod worktree;

pub use files::delete_folder;
pub use git::room_in;
pub use keeping::{RemovedWork, removed_in};
pub use merge::{Gate, Merging};
pub use project::{PROJECT_FILE, job_of_project, not_trusted, openings_of_project};
pub use removal::forget_worktree;
pub use sandboxed::GitView;
pub use set_up::EarlierPackages;
pub use target::Occupant;
pub use trial::Trial;
pub use turns::TurnEnd;
pub use work::{Work, head_of};
pub use worktree::{MadeWorktree, WorktreeOrder};
