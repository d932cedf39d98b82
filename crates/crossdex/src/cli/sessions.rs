//! The command line of the commands that use a host.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use url::Url;

#[derive(Args)]
pub struct HostArguments {
    /// Another host, whose token is in CROSSDEX_TOKEN [default: your own, started if need be]
    #[arg(long, global = true, value_parser = host_url)]
    pub url: Option<Url>,
    /// The same for DigitalOcean's API, whose token is in DIGITALOCEAN_ACCESS_TOKEN
    #[arg(long, global = true, value_name = "URL", value_parser = host_url, conflicts_with = "url")]
    pub api_url: Option<Url>,
    /// The host's token. Other users can read a command line, so prefer the variables
    #[arg(long, global = true, value_name = "TOKEN")]
    pub access_token: Option<String>,
}

impl HostArguments {
    pub fn url(&self) -> Option<&Url> {
        self.url.as_ref().or(self.api_url.as_ref())
    }
}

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

#[derive(Args, Default, PartialEq)]
pub struct NewArguments {
    /// The agent of a new session [default: the host's]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Its folder on the host [default: the current one, or with --url the host's]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Its model
    #[arg(long, short)]
    pub model: Option<String>,
    /// What its commands may touch [default: as in your Codex settings]
    #[arg(long, short, ignore_case = true, value_parser = ["read-only", "workspace-write", "danger-full-access"])]
    pub sandbox: Option<String>,
    /// When it asks first [default: as in your Codex settings]
    #[arg(long, short, value_name = "POLICY", ignore_case = true, value_parser = ["untrusted", "on-request", "never"])]
    pub ask_for_approval: Option<String>,
}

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

#[derive(Subcommand)]
pub enum SessionsCommand {
    /// List the sessions, the most recent first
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
    /// Interrupt the turn under way, and end the commands that it started
    #[command(after_help = "Example:\n  crossdex sessions cancel refactor")]
    Cancel { session: String },
    /// Stop the agent until the next input
    #[command(after_help = "Example:\n  crossdex sessions pause refactor")]
    Pause { session: String },
    /// Start the agent again
    #[command(after_help = "Example:\n  crossdex sessions resume refactor")]
    Resume { session: String },
    /// Print the history as Markdown, or every event as JSON lines
    #[command(after_help = "Example:\n  crossdex sessions export refactor > refactor.md")]
    Export {
        session: String,
        #[arg(long, value_enum, ignore_case = true, default_value_t)]
        format: ExportFormat,
    },
    /// Delete a session and its history. A folder that you chose stays
    #[command(after_help = "Example:\n  crossdex sessions rm refactor")]
    Rm {
        session: String,
        /// Do not ask, even if it is working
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
    },
}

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
