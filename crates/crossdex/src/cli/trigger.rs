//! The command lines of `trigger` and `service`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use crossdex_session::Limit;

use super::choices::timeout;
use super::sessions::HostArguments;

/// The arguments of `trigger`.
#[derive(Args)]
pub struct TriggerArguments {
    #[command(flatten)]
    pub host: HostArguments,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<TriggerCommand>,
}

/// The commands under `trigger`.
#[derive(Subcommand)]
pub enum TriggerCommand {
    /// Start a job on a schedule, or at each delivery of a webhook
    #[command(
        after_help = "Examples:\n  crossdex trigger add nightly --cron \"0 3 * * *\" -- --check \"cargo test\" \"Upgrade the dependencies\"\n  \
        crossdex trigger add ci --webhook github --when workflow_run.conclusion=failure -- \"Fix this CI run: {{payload}}\""
    )]
    Add(Box<AddTriggerArguments>),
    /// List the triggers, each with its next firing and its last run
    #[command(alias = "ls", after_help = "Example:\n  crossdex trigger list")]
    List,
    /// Show a trigger, with its next firings and its last runs
    #[command(after_help = "Example:\n  crossdex trigger show nightly")]
    Show {
        trigger: String,
        /// How many runs to list
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=200))]
        runs: u64,
    },
    /// Fire it now, even if it is paused
    #[command(
        after_help = "Examples:\n  crossdex trigger run nightly\n  crossdex trigger run ci --payload failure.json"
    )]
    Run {
        trigger: String,
        /// For a webhook: a file in place of a delivery
        #[arg(long, value_name = "FILE")]
        payload: Option<PathBuf>,
    },
    /// Cancel its runs that have not ended
    #[command(after_help = "Example:\n  crossdex trigger cancel nightly")]
    Cancel {
        trigger: String,
        /// Only the run with this number
        run: Option<u64>,
        /// End the run even if its job's node is away
        #[arg(long, short)]
        force: bool,
    },
    /// Keep it from firing. A run under way goes on
    #[command(after_help = "Example:\n  crossdex trigger pause nightly")]
    Pause { trigger: String },
    /// Let it fire again. Nothing makes up for the pause
    #[command(after_help = "Example:\n  crossdex trigger resume nightly")]
    Resume { trigger: String },
    /// Change its daily limits
    #[command(
        after_help = "Example:\n  crossdex trigger limit ci --daily-cost 25",
        group = ArgGroup::new("limit").args(["daily_cost", "daily_runs"]).required(true).multiple(true)
    )]
    Limit {
        trigger: String,
        #[command(flatten)]
        limits: DailyLimits,
    },
    /// Give a webhook a new secret
    #[command(after_help = "Example:\n  crossdex trigger rotate ci --grace 0")]
    Rotate {
        trigger: String,
        /// How long the old secret still works, up to 1h [default: 5m]
        #[arg(long, value_name = "TIME", value_parser = timeout)]
        grace: Option<Duration>,
    },
    /// Delete it. Its jobs stay
    #[command(
        alias = "remove",
        after_help = "Example:\n  crossdex trigger rm nightly"
    )]
    Rm { trigger: String },
}

/// The arguments of `trigger add`.
#[derive(Args)]
pub struct AddTriggerArguments {
    /// Letters, digits, dots, dashes and underscores. Its jobs are named for it
    pub name: String,
    /// The minute, hour, day, month and weekday, in quotes
    #[arg(
        long,
        value_name = "SCHEDULE",
        required_unless_present = "webhook",
        conflicts_with = "webhook"
    )]
    pub cron: Option<String>,
    /// The schedule's zone, as in Europe/Berlin [default: this machine's]
    #[arg(long, value_name = "ZONE", conflicts_with = "webhook")]
    pub timezone: Option<String>,
    /// Whose deliveries start the job. {{payload}} in the prompt stands for the body
    #[arg(long, value_enum, ignore_case = true, value_name = "SENDER")]
    pub webhook: Option<Sender>,
    /// Only deliveries whose JSON has this value at this dotted path. Give it once for each
    #[arg(long, value_name = "PATH=VALUE", conflicts_with = "cron", value_parser = condition)]
    pub when: Vec<(String, String)>,
    /// Post each result to this incoming webhook of Slack's [env: CROSSDEX_SLACK]
    #[arg(long, value_name = "URL")]
    pub slack: Option<String>,
    #[command(flatten)]
    pub limits: DailyLimits,
    /// As for `crossdex task`
    #[arg(last = true, required = true, value_name = "TASK'S ARGUMENTS")]
    pub task: Vec<OsString>,
}

/// The flags for what a trigger may use in a day.
#[derive(Args)]
pub struct DailyLimits {
    /// The most that its jobs may cost in a day, or `none` [default: 10]
    #[arg(long, value_name = "USD", value_parser = Limit::parse_dollars)]
    pub daily_cost: Option<Limit>,
    /// The most runs in a day, or `none` [default: 50 for a webhook]
    #[arg(long, value_name = "N", value_parser = Limit::parse_count)]
    pub daily_runs: Option<Limit>,
}

/// The values of `--webhook`.
#[derive(Clone, Copy, ValueEnum)]
pub enum Sender {
    Github,
    Gitlab,
    Custom,
}

fn condition(text: &str) -> Result<(String, String), &'static str> {
    let (path, value) = text
        .split_once('=')
        .ok_or("give a path and a value, as in workflow_run.conclusion=failure")?;
    Ok((path.trim().to_owned(), value.trim().to_owned()))
}

/// The commands under `service`.
#[derive(Subcommand)]
pub enum ServiceCommand {
    /// Have systemd or launchd keep your host running, from now on and after each start of this machine
    #[command(after_help = "Example:\n  crossdex service install")]
    Install {
        /// Print the service's file, and install nothing
        #[arg(long)]
        print: bool,
    },
    /// Stop that service, and delete its file
    #[command(alias = "rm", after_help = "Example:\n  crossdex service remove")]
    Remove,
}
