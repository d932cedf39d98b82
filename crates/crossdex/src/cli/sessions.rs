//! The command line of the commands that use a host.

use std::ffi::OsString;

use clap::{Args, Subcommand, ValueEnum};
use url::Url;

use super::choices::{LimitArguments, NewArguments, timeout};
use super::work::{DiffArguments, ForkArguments, MergeArguments, PushArguments, UndoArguments};

const ANOTHER_HOST: &str = "Another host";

/// The flags that say which host to use.
#[derive(Args)]
pub struct HostArguments {
    /// Another host, whose token is in CROSSDEX_TOKEN [default: your own, started if need be]
    #[arg(long, global = true, help_heading = ANOTHER_HOST, value_parser = host_url)]
    pub url: Option<Url>,
    /// The same for DigitalOcean's API, whose token is in DIGITALOCEAN_ACCESS_TOKEN
    #[arg(long, global = true, help_heading = ANOTHER_HOST, value_name = "URL", value_parser = host_url, conflicts_with = "url")]
    pub api_url: Option<Url>,
    /// The host's token. Other users can read a command line, so prefer the variables
    #[arg(long, global = true, help_heading = ANOTHER_HOST, value_name = "TOKEN")]
    pub access_token: Option<String>,
}

impl HostArguments {
    /// The host's address, unless it is this user's own.
    pub fn url(&self) -> Option<&Url> {
        self.url.as_ref().or(self.api_url.as_ref())
    }
}

/// The arguments of `app-server`.
#[derive(Args)]
pub struct AppServerArguments {
    #[command(flatten)]
    pub host: HostArguments,
    /// A setting of Codex's for each new thread, such as model=lab/qwen3-coder
    #[arg(long, short, value_name = "KEY=VALUE")]
    pub config: Vec<String>,
    /// For a WebSocket, use `crossdex serve`
    #[arg(long = "listen", value_name = "URL", value_parser = ["stdio://"])]
    pub _listen: Option<String>,
    #[arg(long, hide = true)]
    pub enable: Vec<String>,
    #[arg(long, hide = true)]
    pub disable: Vec<String>,
    #[arg(long = "stdio", hide = true)]
    pub _stdio: bool,
    #[arg(long = "analytics-default-enabled", hide = true)]
    pub _analytics: bool,
    #[arg(long = "session-source", hide = true)]
    pub _source: Option<String>,
}

/// The arguments of `proxy`.
#[derive(Args)]
pub struct ProxyArguments {
    #[command(flatten)]
    pub host: HostArguments,
    /// A name, or the start of an id
    #[arg(long)]
    pub session: String,
    /// The loopback port to listen on
    #[arg(long, default_value_t = 1144)]
    pub port: u16,
    /// Show the turns from before the TUI came
    #[arg(long)]
    pub replay: bool,
    /// Let any program on this machine connect without the local token
    #[arg(long)]
    pub no_auth: bool,
    /// The kind of TUI, as doctl's proxy takes it
    #[arg(long = "type", value_name = "TYPE", ignore_case = true, value_parser = ["codex"])]
    pub _kind: Option<String>,
}

/// The arguments of `attach`.
#[derive(Args)]
pub struct AttachArguments {
    /// A name, or the start of an id [default: a new session]
    pub session: Option<String>,
    #[command(flatten)]
    pub host: HostArguments,
    #[command(flatten)]
    pub new: NewArguments,
    /// Open the session that was active last
    #[arg(long, conflicts_with_all = ["session", "name"])]
    pub last: bool,
    /// The name of a new session [default: made up]
    #[arg(long, conflicts_with = "session")]
    pub name: Option<String>,
    /// Options for the TUI, and a first message in quotes
    #[arg(last = true, value_name = "CODEX ARGS")]
    pub codex: Vec<OsString>,
}

/// The arguments of `sessions`.
#[derive(Args)]
pub struct SessionsArguments {
    #[command(flatten)]
    pub host: HostArguments,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<SessionsCommand>,
}

/// The commands under `sessions`.
#[derive(Subcommand)]
pub enum SessionsCommand {
    /// List the sessions: those that need you first, then those at work
    #[command(alias = "ls", after_help = "Example:\n  crossdex sessions list --json")]
    List,
    /// Make a session
    #[command(after_help = "Example:\n  crossdex sessions new refactor --sandbox workspace-write")]
    New {
        /// Letters, digits, dots, dashes and underscores [default: made up]
        name: Option<String>,
        /// The same, as an option
        #[arg(long = "name", value_name = "NAME", conflicts_with = "name")]
        named: Option<String>,
        #[command(flatten)]
        new: NewArguments,
    },
    /// Show a session's state, and what it is asking for
    #[command(after_help = "Example:\n  crossdex sessions show refactor")]
    Show { session: String },
    /// Start a turn, or add to the one under way
    #[command(after_help = "Example:\n  crossdex sessions send refactor --wait \"Run the tests\"")]
    Send {
        session: String,
        /// The message, or - to read it from stdin
        #[arg(required = true)]
        text: Vec<String>,
        /// Print the turn until it ends, and fail if it does not finish
        #[arg(long, short)]
        wait: bool,
    },
    /// Print all that has happened
    #[command(after_help = "Example:\n  crossdex sessions logs refactor --follow")]
    Logs {
        session: String,
        /// Go on printing what happens
        #[arg(long, short)]
        follow: bool,
    },
    /// Answer the approval that is waiting
    #[command(after_help = "Example:\n  crossdex sessions approve refactor --reject")]
    Approve {
        session: String,
        /// The start of its id, if several are waiting
        approval: Option<String>,
        /// Say no
        #[arg(long, visible_alias = "deny", alias = "decline")]
        reject: bool,
    },
    /// Stop a turn with its commands, a check, or a job that waits
    #[command(after_help = "Example:\n  crossdex sessions cancel refactor")]
    Cancel { session: String },
    /// Stop the agent until the next input
    #[command(after_help = "Example:\n  crossdex sessions pause refactor")]
    Pause { session: String },
    /// Start the agent again, or queue a job again that never began
    #[command(after_help = "Example:\n  crossdex sessions resume refactor")]
    Resume { session: String },
    /// Print the history as Markdown, or every event as JSON lines
    #[command(after_help = "Example:\n  crossdex sessions export refactor > refactor.md")]
    Export {
        session: String,
        #[arg(long, value_enum, ignore_case = true, default_value_t)]
        format: ExportFormat,
    },
    /// Delete sessions and their histories. A folder that you chose stays
    #[command(after_help = "Example:\n  crossdex sessions rm refactor")]
    Rm {
        #[arg(required_unless_present = "merged")]
        sessions: Vec<String>,
        /// All whose work is merged
        #[arg(long, conflicts_with_all = ["sessions", "force"])]
        merged: bool,
        /// Do not ask, and delete work that is not merged too. Its repository keeps that for 30 days
        #[arg(long, short)]
        force: bool,
    },
    /// Delete the sessions that have been idle for a long time, as `rm` does
    #[command(after_help = "Example:\n  crossdex sessions prune --older-than 90d --dry-run")]
    Prune {
        /// Since their last turn
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        older_than: std::time::Duration,
        /// Only list them
        #[arg(long)]
        dry_run: bool,
        /// Delete work that is not merged too
        #[arg(long, short)]
        force: bool,
    },
    /// Show what a merge would do, or what one turn did
    #[command(after_help = "Example:\n  crossdex sessions diff refactor --stat")]
    Diff(DiffArguments),
    /// Run a job's check again, or give it another. It merges nothing
    #[command(after_help = "Example:\n  crossdex sessions check refactor \"cargo test\"")]
    Check {
        session: String,
        /// A shell command [default: the job's own]
        command: Option<String>,
    },
    /// Show how the entrants of a race did
    #[command(after_help = "Example:\n  crossdex sessions compare flaky-1")]
    Compare {
        /// Any of them
        session: String,
    },
    /// Merge sessions' work, one by one, each only if the check passes on the result
    #[command(after_help = "Example:\n  crossdex sessions merge refactor")]
    Merge(MergeArguments),
    /// Take back the last turn: its files and its part of the conversation
    #[command(after_help = "Example:\n  crossdex sessions undo refactor --turns 2")]
    Undo(UndoArguments),
    /// Push a session's work to a branch of the repository's remote
    #[command(after_help = "Example:\n  crossdex sessions push refactor --pr")]
    Push(PushArguments),
    /// Print the folder that a session works in
    #[command(after_help = "Example:\n  crossdex sessions path refactor")]
    Path { session: String },
    /// Run a command in that folder, and in the session's seal if it has one
    #[command(after_help = "Example:\n  crossdex sessions exec refactor -- cargo test")]
    Exec {
        session: String,
        #[arg(last = true, required = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
    /// Reach a server in a sealed session from this machine, and start that server if a command is given
    #[command(after_help = "Example:\n  crossdex sessions forward refactor 3000 -- npm run dev")]
    Forward(ForwardArguments),
    /// Wait until these jobs, or these sessions' turns, have ended
    #[command(
        after_help = "Example:\n  crossdex sessions wait docs tests --timeout 1h\n\n\
            The exit code is 0 when done, 1 when failed, 4 when an approval waits, 5 at a limit, and 124 at --timeout."
    )]
    Wait {
        #[arg(required_unless_present = "all")]
        sessions: Vec<String>,
        /// Every job that is not archived, and every session at work
        #[arg(long, conflicts_with = "sessions")]
        all: bool,
        #[arg(long, value_name = "TIME", value_parser = timeout)]
        timeout: Option<std::time::Duration>,
    },
    /// Find sessions by what was said in them
    #[command(after_help = "Example:\n  crossdex sessions search login timeout")]
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// The most sessions to list
        #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u8).range(1..=200))]
        limit: u8,
    },
    /// Give a session another name
    #[command(after_help = "Example:\n  crossdex sessions rename session-1a2b refactor")]
    Rename { session: String, name: String },
    /// Show or change a session's limits
    #[command(after_help = "Example:\n  crossdex sessions limit refactor --max-cost 10")]
    Limit {
        session: String,
        #[command(flatten)]
        limits: LimitArguments,
    },
    /// Make a session of a thread of `run` or of plain Codex, which stays as it is
    #[command(after_help = "Example:\n  crossdex sessions import --last --name refactor")]
    Import {
        /// The thread's id or name
        #[arg(required_unless_present = "last")]
        thread: Option<String>,
        /// The last thread of this folder
        #[arg(long, conflicts_with = "thread")]
        last: bool,
        /// The session's name [default: made up]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        new: NewArguments,
    },
    /// Copy a session, or with --on hand its conversation to another agent
    #[command(after_help = "Example:\n  crossdex sessions fork refactor second-try --on claude")]
    Fork(ForkArguments),
}

/// The forms that a history is exported in.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ExportFormat {
    #[default]
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "json")]
    Jsonl,
}

/// The address that the TUI takes will do too.
fn host_url(text: &str) -> Result<Url, &'static str> {
    let text = text.trim();
    let text = text
        .strip_prefix("ws")
        .map_or(text.to_owned(), |rest| format!("http{rest}"));
    let url = Url::parse(&text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("a host's URL starts with http:// or https://")
}

/// The arguments of `sessions forward`.
#[derive(Args)]
pub struct ForwardArguments {
    pub session: String,
    /// The server's port in the session
    #[arg(value_parser = clap::value_parser!(u16).range(1024..))]
    pub port: u16,
    /// The port on this machine's loopback, or 0 for a free one [default: the same]
    #[arg(long, value_name = "PORT")]
    pub local: Option<u16>,
    /// Run this in the session's seal meanwhile, for up to an hour
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}
