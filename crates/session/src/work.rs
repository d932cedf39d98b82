//! What a session has done to its files: its worktree, its diff, a merge and a check.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A git worktree and branch that the host made for a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    /// The checkout that it was made from.
    pub repository: PathBuf,
    /// The `.git` folder that all of the repository's worktrees share.
    pub common_dir: PathBuf,
    /// Git's own folder for this worktree. The agent can rewrite the `.git` file that leads there.
    pub git_dir: PathBuf,
    pub root: PathBuf,
    pub branch: String,
    /// The commit that it began at.
    pub base: String,
    /// The branch that it is merged into. There is none if HEAD was detached.
    pub target: Option<String>,
    /// Ignored files that were copied in. They are never committed.
    #[serde(default)]
    pub copied: Vec<String>,
}

/// The request for a worktree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewWorktree {
    /// A branch, tag or commit, in place of HEAD.
    pub base: Option<String>,
}

/// Committed, uncommitted and new files alike.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Diff {
    pub files: Vec<FileDiff>,
    pub warnings: Vec<String>,
    /// Stands for exactly this state of the files.
    pub tree: String,
}

/// The changes to one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileDiff {
    pub path: String,
    pub added: u64,
    pub removed: u64,
    /// As git writes it. Empty if the whole diff is too long.
    pub patch: String,
}

/// The request for a merge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Merge {
    /// A branch, in place of the one that the worktree came from.
    pub into: Option<String>,
    pub message: Option<String>,
    /// On a conflict, put it into the worktree and ask the agent to resolve it.
    pub resolve: bool,
    /// Accept the side that git picked in a conflict that has no markers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub as_it_is: bool,
    /// The `tree` of the diff that was reviewed. The merge is refused if the files have changed since.
    pub tree: Option<String>,
}

/// What came of a merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Merged {
    Merged {
        into: String,
        commit: String,
    },
    NothingToMerge {
        into: String,
    },
    /// Nothing is merged yet. The agent has been asked to resolve these files.
    Resolving {
        into: String,
        files: Vec<String>,
    },
}

/// How a command that judges the work ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub exit_code: i64,
    /// The record keeps only its last lines.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

/// A check that follows a turn, while it has no verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DueCheck {
    /// This command waits for the turn, or is running.
    Awaited(String),
    /// It will give none, for this reason.
    NotRun(String),
}

impl Check {
    /// Whether the command succeeded.
    pub fn has_passed(&self) -> bool {
        self.exit_code == 0
    }
}
