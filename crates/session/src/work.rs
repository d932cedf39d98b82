//! What a session has done to its files: its worktree, its diff, a merge, an undo, a push and a check.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const LINES_KEPT: usize = 40;
const LONGEST_LINE_KEPT: usize = 500;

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
    /// The target had that commit then. If it has lost it since, the job does not bring it back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub began_on_target: bool,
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

/// What a diff is of. By default, what a merge into the job's own target would do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DiffScope {
    /// One turn: `last`, its number from 1, or its run's id.
    pub turn: Option<String>,
    /// A merge into this branch.
    pub into: Option<String>,
    /// Only the list of files, without their patches.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outline: bool,
    /// Only the file at this place, from 0, of the diff with this `from` and `tree`.
    pub file: Option<usize>,
    pub from: Option<String>,
    pub tree: Option<String>,
}

impl DiffScope {
    /// The files that a merge would change, without their patches.
    pub fn outline() -> Self {
        Self {
            outline: true,
            ..Self::default()
        }
    }
}

/// The way from one tree to another: what a merge would do, or what a turn did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Diff {
    pub files: Vec<FileDiff>,
    pub warnings: Vec<String>,
    /// The tree that it starts from.
    pub from: String,
    /// The tree that it leads to.
    pub tree: String,
    /// The tree of the job's own files, which stays the same when the target moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree_tree: Option<String>,
    /// The files in which the target conflicts with the job. The diff shows them with their markers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    /// The files that still have the markers of a conflict which the agent was given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marked: Vec<String>,
    /// The files whose conflict no marker can show, and which are as git left them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unchosen: Vec<String>,
    /// In the outline of a worktree: the branches that it could be merged into.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<String>,
}

/// The changes to one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileDiff {
    pub path: String,
    /// Its path before, if it was renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_path: Option<String>,
    pub added: u64,
    pub removed: u64,
    /// `None` if it is added.
    pub before: Option<FileVersion>,
    /// `None` if it is deleted.
    pub after: Option<FileVersion>,
    pub is_binary: bool,
    /// As git writes it. Empty if it is too long.
    pub patch: String,
}

/// A file at one end of a diff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileVersion {
    /// As git writes it, such as `100755`.
    pub mode: String,
    pub id: String,
    /// As a data URL, in the diff of one file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub picture: Option<String>,
}

impl FileDiff {
    /// Its path, or both if it was renamed.
    pub fn paths(&self) -> String {
        match &self.old_path {
            Some(old) => format!("{old} → {}", self.path),
            None => self.path.clone(),
        }
    }
}

/// The request for a merge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Merge {
    /// A branch, in place of the one that the worktree came from.
    pub into: Option<String>,
    pub message: Option<String>,
    /// Text to stand below that message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// On a conflict, put it into the worktree and ask the agent to resolve it.
    pub resolve: bool,
    /// Accept the side that git picked in a conflict that has no markers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub as_it_is: bool,
    /// Fold the agent's own commits too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub squash: bool,
    /// The `tree` of the diff that was reviewed. The merge is refused if it would do anything else.
    pub tree: Option<String>,
    /// The command that must pass on the merged files, in place of the job's own or the project's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// Merge although a check or a review has failed, and run no check.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    /// The name of the sender's token. The host fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

/// The reply to a merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merged {
    #[serde(flatten)]
    pub outcome: MergeOutcome,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What came of a merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum MergeOutcome {
    Merged {
        into: String,
        commit: String,
    },
    NothingToMerge {
        into: String,
    },
    /// Nothing is merged yet. The agent has been asked to resolve these files, or with none to mend a failed check.
    Resolving {
        into: String,
        files: Vec<String>,
    },
}

impl MergeOutcome {
    /// What a user is told while the agent resolves these files.
    pub fn resolving_in_words(files: &[String]) -> String {
        let work = match files {
            [] => "mending what fails the check on the merged files".to_owned(),
            files => format!("resolving {}", files.join(", ")),
        };
        format!("Nothing is merged yet. The agent is {work}.")
    }
}

/// The request for an undo.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Undo {
    /// How many of the last turns, if not one.
    pub turns: Option<usize>,
    /// Take back the last undo instead.
    pub redo: bool,
}

/// What an undo has taken back, or a redo has brought back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Undone {
    /// The start of each turn's first message.
    pub turns: Vec<String>,
    pub files: Vec<String>,
    pub warnings: Vec<String>,
}

/// The request for a push.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Push {
    /// The remote's branch, in place of the name of the job's own.
    pub branch: Option<String>,
    /// Open a pull request too.
    pub pr: bool,
    /// As for a merge.
    pub squash: bool,
    pub as_it_is: bool,
}

/// What a remote has been given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pushed {
    pub remote: String,
    pub branch: String,
    pub commit: String,
    /// Its address.
    pub pull_request: Option<String>,
    pub warnings: Vec<String>,
}

/// The request to delete a session.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Removal {
    /// Delete it although its worktree has work that is not merged.
    pub force: bool,
    /// Only refuse if the deletion would.
    pub dry_run: bool,
}

/// What is left of a deleted session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Removed {
    /// It holds the worktree's work, and the repository keeps it for 30 days.
    pub commit: Option<String>,
    pub warnings: Vec<String>,
}

/// How a command that judges the work ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub exit_code: i64,
    /// The record keeps only its last lines.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// The files that it judged, if they are in git.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
    /// The project's set-up could not run before it, so it had the packages of an earlier run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacked_set_up: bool,
}

impl Check {
    /// Whether the command succeeded.
    pub fn has_passed(&self) -> bool {
        self.exit_code == 0
    }

    /// The word for a verdict.
    pub fn word_for(has_passed: bool) -> &'static str {
        if has_passed { "passed" } else { "failed" }
    }

    /// The same with as much of its output as a record keeps.
    #[must_use]
    pub fn with_last_lines(&self) -> Self {
        let lines = self.output.trim_end().lines().rev().take(LINES_KEPT);
        let mut kept: Vec<_> = lines
            .map(|line| format!("{line:.LONGEST_LINE_KEPT$}"))
            .collect();
        kept.reverse();
        Self {
            output: kept.join("\n"),
            ..self.clone()
        }
    }
}
