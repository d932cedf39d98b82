//! The command line of `task`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::choices::{Entrant, NewArguments, timeout};
use super::sessions::HostArguments;

/// The arguments of `task`.
#[derive(Args)]
pub struct TaskArguments {
    /// What to do. Text that is piped in is added. A last word - waits for it
    #[arg(required_unless_present = "from")]
    pub prompt: Vec<String>,
    /// Make a job of each file, in a worktree of its own. A prompt stands before each
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub from: Vec<PathBuf>,
    /// Show the agent this picture. Give it once for each
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// The session's name [default: that of its file, or made up]
    #[arg(long)]
    pub name: Option<String>,
    /// A shell command that must pass for the job to be done [default: as under [job] in .crossdex.toml]
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Have another agent read the diff, and give a verdict
    #[arg(long, value_name = "AGENT[:MODEL]", value_parser = Entrant::parse)]
    pub review: Option<Entrant>,
    /// How often a failed check, an objection or a conflict goes back to the agent [default: as under [job], or 0]
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    /// Merge it when it is done, if the check passes on the merged files too
    #[arg(long)]
    pub merge: bool,
    /// Wait until this job is done, and start from its work. Give it once for each
    #[arg(long, value_name = "SESSION")]
    pub after: Vec<String>,
    /// Run each task this often with each --on, to compare them
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub repeat: u8,
    #[command(flatten)]
    pub host: HostArguments,
    #[command(flatten)]
    pub new: NewArguments,
    /// What becomes of the agent's requests for approval
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pub approve: Approving,
    /// Print the sessions' names and return at once
    #[arg(long, conflicts_with = "timeout")]
    pub detach: bool,
    /// Stop waiting after this long. The job goes on
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub timeout: Option<std::time::Duration>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// The values of `--approve`.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Approving {
    #[default]
    Ask,
    All,
    None,
}

impl TaskArguments {
    /// Whether its jobs are to change no file.
    pub fn is_read_only(&self) -> bool {
        let mode = self.new.sandbox.as_ref();
        mode.is_some_and(|mode| mode.eq_ignore_ascii_case("read-only"))
    }
}
