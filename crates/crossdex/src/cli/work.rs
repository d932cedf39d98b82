//! The command line of the `sessions` commands that deal with a session's files.

use clap::Args;

use super::choices::NewArguments;

/// The arguments of `sessions diff`.
#[derive(Args)]
pub struct DiffArguments {
    pub session: String,
    /// Only list the files
    #[arg(long)]
    pub stat: bool,
    /// One turn: its number from 1, or `last`
    #[arg(long, value_name = "N|last")]
    pub turn: Option<String>,
    /// What a merge into another branch would do
    #[arg(long, value_name = "BRANCH", conflicts_with = "turn")]
    pub into: Option<String>,
}

/// The arguments of `sessions undo`.
#[derive(Args)]
pub struct UndoArguments {
    pub session: String,
    /// How many of the last turns [default: 1]
    #[arg(long, value_name = "N")]
    pub turns: Option<usize>,
    /// Bring back what the last undo took
    #[arg(long, conflicts_with = "turns")]
    pub redo: bool,
}

/// The arguments of `sessions fork`.
#[derive(Args)]
pub struct ForkArguments {
    pub session: String,
    /// The copy's name [default: made up]
    pub name: Option<String>,
    /// Start after this turn, in a worktree with the files of that time: its number from 1, or `last`
    #[arg(long, value_name = "N|last")]
    pub turn: Option<String>,
    #[command(flatten)]
    pub new: NewArguments,
}

/// The arguments of `sessions merge`.
#[derive(Args)]
pub struct MergeArguments {
    #[arg(required = true)]
    pub sessions: Vec<String>,
    /// Another branch, for this merge alone
    #[arg(long, value_name = "BRANCH")]
    pub into: Option<String>,
    /// The commit's message [default: the session's title or first prompt]
    #[arg(long, short)]
    pub message: Option<String>,
    /// Add the agent's own account of its work to that message
    #[arg(long)]
    pub describe: bool,
    /// Have the agent mend a conflict, or a check that fails on the merged files
    #[arg(long)]
    pub resolve: bool,
    /// The command that must pass on the merged files [default: the job's check, or the project's]
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Merge although a check or a review has failed, and run no check
    #[arg(long, short, conflicts_with = "check")]
    pub force: bool,
    /// Remove each session that is merged
    #[arg(long)]
    pub rm: bool,
    #[command(flatten)]
    pub folding: FoldArguments,
}

/// The arguments of `sessions push`.
#[derive(Args)]
pub struct PushArguments {
    pub session: String,
    /// The remote's branch [default: the name of the session's own]
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Open a pull request too, with gh or glab
    #[arg(long)]
    pub pr: bool,
    #[command(flatten)]
    pub folding: FoldArguments,
}

/// The flags that a merge and a push share.
#[derive(Args)]
pub struct FoldArguments {
    /// Make one commit of everything, the agent's own commits too
    #[arg(long)]
    pub squash: bool,
    /// Accept the side that git picked in a conflict over a binary or deleted file
    #[arg(long)]
    pub as_it_is: bool,
}
