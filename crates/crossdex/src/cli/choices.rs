//! The flags with which a user chooses a session's agent, place and limits.

use std::path::PathBuf;

use clap::Args;
use crossdex_session::{HostRule, Limit, Limits};

/// The flags for a new session.
#[derive(Args, Default, PartialEq)]
pub struct NewArguments {
    /// An agent, as --agent, or an agent on a model of the gateway. `task` takes several, and races them
    #[arg(long, value_name = "AGENT[:MODEL]", value_parser = Entrant::parse, conflicts_with = "agent")]
    pub on: Vec<Entrant>,
    /// Give it a git worktree and branch of its own
    #[arg(long)]
    pub worktree: bool,
    /// Start that worktree from this branch, tag or commit [default: HEAD]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    #[command(flatten)]
    pub limits: LimitArguments,
    /// The agent of a new session [default: the host's]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Its folder on the host [default: the current one, or with --url the host's]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Its model
    #[arg(long, short)]
    pub model: Option<String>,
    /// What its commands may touch [default: for a task workspace-write, in a seal; else as in the agent's settings]
    #[arg(long, short, ignore_case = true, value_parser = ["read-only", "workspace-write", "danger-full-access"])]
    pub sandbox: Option<String>,
    /// Seal it, and let it reach this host. Give it once for each
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
    /// When it asks first [default: as in your Codex settings]
    #[arg(long, short, value_name = "POLICY", ignore_case = true, value_parser = ["untrusted", "on-request", "never"])]
    pub ask_for_approval: Option<String>,
}

/// What `--on` names.
#[derive(Clone, PartialEq)]
pub struct Entrant {
    pub agent: String,
    pub model: Option<String>,
}

impl Entrant {
    /// Reads `AGENT` or `AGENT:MODEL`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let mut parts = text.splitn(2, ':').map(|part| part.trim().to_owned());
        let agent = parts.next().unwrap_or_default();
        let model = parts.next();
        if agent.is_empty() || agent.contains('/') || model.as_deref() == Some("") {
            return Err(
                "give an agent, as in `claude`, or an agent and a model, as in `codex:deepseek/deepseek-v4-pro`",
            );
        }
        Ok(Self { agent, model })
    }
}

/// The flags for a session's limits.
#[derive(Args, Default, PartialEq)]
pub struct LimitArguments {
    /// The most that the session may cost, or `none` [default: as under [limits]; for a task 10]
    #[arg(long, value_name = "USD", value_parser = Limit::parse_dollars)]
    max_cost: Option<Limit>,
    /// The longest that one turn may work, as in 30m, or `none` [default for a task: 2h]
    #[arg(long, value_name = "TIME", value_parser = Limit::parse_time)]
    max_time: Option<Limit>,
    /// The most tool calls in one turn, or `none`
    #[arg(long, value_name = "N", value_parser = Limit::parse_count)]
    max_steps: Option<Limit>,
    /// How often one call may fail in one way, in a row, or `none` [default: 10]
    #[arg(long, value_name = "N", value_parser = Limit::parse_count)]
    max_repeats: Option<Limit>,
}

impl LimitArguments {
    /// The limits that were given.
    pub fn limits(&self) -> Limits {
        Limits {
            session_cost: self.max_cost,
            turn_cost: None,
            turn_seconds: self.max_time,
            turn_steps: self.max_steps,
            repeats: self.max_repeats,
        }
    }
}

/// A bare number is seconds, as for `timeout`.
pub(super) fn timeout(text: &str) -> Result<std::time::Duration, humantime::DurationError> {
    text.trim()
        .parse()
        .map(std::time::Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text.trim()))
}
