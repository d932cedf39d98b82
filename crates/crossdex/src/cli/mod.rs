//! The command line.

mod choices;
#[cfg(test)]
mod manual;
mod sessions;
mod store;
mod task;
mod trigger;
mod work;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, Parser, Subcommand};
use crossdex_gateway::{Toolset, Wire};
use crossdex_setup::providers::ProviderArguments;
use url::Url;

use crate::logging::LogLevel;

pub use self::choices::*;
pub use self::sessions::*;
pub use self::store::*;
pub use self::task::*;
pub use self::trigger::*;
pub use self::work::*;

pub const DEFAULT_PORT: u16 = 4444;

/// Any model under the stock Codex CLI, and durable sessions behind its TUI.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:\n  crossdex run --provider deepseek\n  crossdex attach"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

/// The commands.
#[derive(Subcommand)]
pub enum Command {
    /// Run Codex on a provider's models, with nothing to set up or undo
    #[command(after_help = "Examples:\n  crossdex run --provider deepseek\n  \
        crossdex run --base-url http://localhost:8080/v1 -- exec \"Explain this project\"")]
    Run(RunArguments),
    /// Serve the gateway and the sessions on one port
    #[command(
        after_help = "Example:\n  API_KEY=… crossdex serve --base-url https://crof.ai/v1\n\n\
        BASE_URL and MODELS_PATH stand in for --base-url and --models. API_KEY is the key for that URL."
    )]
    Serve(Box<ServeArguments>),
    /// Open the Codex TUI on a session that outlives the terminal
    #[command(
        after_help = "Examples:\n  crossdex attach\n  crossdex attach refactor\n  crossdex attach --last"
    )]
    Attach(AttachArguments),
    /// Have an agent do one job, and print its answer. With several --on, race them
    #[command(
        after_help = "Examples:\n  crossdex task --worktree --check \"cargo test\" \"Fix the flaky test\"\n  \
        crossdex task --on codex:lab/a --on claude:lab/b --check \"cargo test\" \"Fix the flaky test\"\n\n\
        The exit code is 0 when done, 1 when failed, 4 when an approval waits, 5 at a limit, and 124 at --timeout."
    )]
    Task(Box<TaskArguments>),
    /// Start jobs on a schedule, or by a webhook
    #[command(
        after_help = "Examples:\n  crossdex trigger add nightly --cron \"0 3 * * *\" -- \"Upgrade the dependencies\"\n  crossdex trigger list"
    )]
    Trigger(TriggerArguments),
    /// Keep your host running as a service of your user's
    #[command(subcommand, after_help = "Example:\n  crossdex service install")]
    Service(ServiceCommand),
    /// Speak Codex's app-server protocol on stdio, for SDKs and editors
    #[command(
        after_help = "Examples:\n  crossdex app-server\n  CODEX_PATH=$(command -v crossdex) codex-acp"
    )]
    AppServer(AppServerArguments),
    /// Serve one session of a remote host to a plain `codex --remote`
    #[command(
        after_help = "Example:\n  DIGITALOCEAN_ACCESS_TOKEN=… crossdex proxy --session refactor --replay"
    )]
    Proxy(ProxyArguments),
    /// List, read and drive sessions
    #[command(
        after_help = "Examples:\n  crossdex sessions list\n  crossdex sessions logs refactor --follow"
    )]
    Sessions(SessionsArguments),
    /// Check the set-up, then try a model with real requests
    #[command(after_help = "Example:\n  crossdex doctor deepseek/deepseek-v4-pro")]
    Doctor(DoctorArguments),
    /// List, add and remove providers
    #[command(after_help = "Examples:\n  crossdex providers\n  crossdex providers add deepseek")]
    Providers(ProvidersArguments),
    /// List the models, and where each fact about them came from
    #[command(after_help = "Example:\n  crossdex models --provider ollama")]
    Models(ModelsArguments),
    /// Print settings for other programs
    #[command(subcommand, after_help = "Example:\n  crossdex config codex")]
    Config(ConfigCommand),
    /// Print tokens and cost by day, model, thread, folder or access token
    #[command(
        after_help = "Examples:\n  crossdex usage --by model --days 7\n  crossdex usage --by day,model --csv"
    )]
    Usage(UsageArguments),
    /// Add, list and revoke named tokens
    #[command(after_help = "Example:\n  crossdex token add ci --scope gateway")]
    Token(TokenArguments),
    /// Back up or move a store
    #[command(
        subcommand,
        after_help = "Example:\n  crossdex store copy sessions.db postgres://crossdex@db/crossdex"
    )]
    Store(StoreCommand),
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  crossdex completions bash > ~/.local/share/bash-completion/completions/crossdex"
    )]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Say whether your host is running, with a link that signs a browser in; the exit code is 3 if
    /// not
    #[command(after_help = "Example:\n  crossdex status --json")]
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop your host, and keep its sessions
    #[command(after_help = "Example:\n  crossdex stop")]
    Stop {
        /// Do not ask, even if a turn is under way
        #[arg(long, short)]
        force: bool,
    },
    /// Replace your background host with a new one, and keep its sessions
    #[command(after_help = "Example:\n  crossdex restart")]
    Restart {
        /// Do not ask, even if a turn is under way
        #[arg(long, short)]
        force: bool,
    },
    /// Have your host read the config file again, and give it the keys that this shell has
    #[command(after_help = "Example:\n  crossdex reload")]
    Reload,
}

/// The arguments of `providers`.
#[derive(Args)]
pub struct ProvidersArguments {
    #[command(flatten)]
    pub list: ListArguments,
    #[command(subcommand)]
    pub command: Option<ProvidersCommand>,
}

/// The commands under `providers`.
#[derive(Subcommand)]
pub enum ProvidersCommand {
    /// Try a provider, and add it to the config file. Its key is asked for, or read from stdin
    #[command(
        after_help = "Examples:\n  crossdex providers add deepseek\n  crossdex providers add lab --base-url http://gpu-box:8000/v1"
    )]
    Add {
        /// A preset, or a name of your own
        name: String,
        /// The provider's URL [default: the preset's]
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// The protocol that the provider speaks [default: the preset's, or chat]
        #[arg(long, value_name = "chat|anthropic|gemini|responses")]
        wire: Option<Wire>,
        /// Take the key from this variable each time, and store none
        #[arg(long, value_name = "NAME")]
        api_key_env: Option<String>,
        /// The config file to change
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Take a provider out of the config file, and delete its stored key
    #[command(
        visible_alias = "rm",
        after_help = "Example:\n  crossdex providers remove deepseek"
    )]
    Remove {
        name: String,
        /// The config file to change
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

/// The arguments of a command that prints a list.
#[derive(Args)]
pub struct ListArguments {
    #[command(flatten)]
    pub provider: ProviderArguments,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// The arguments of `models`.
#[derive(Args)]
pub struct ModelsArguments {
    #[command(flatten)]
    pub list: ListArguments,
    /// Fetch the newest windows, efforts and prices from LiteLLM's public list, or read them from SOURCE, a URL or a file
    #[arg(long, value_name = "SOURCE")]
    pub update: Option<Option<String>>,
}

/// The arguments of `doctor`.
#[derive(Args)]
pub struct DoctorArguments {
    /// The model to try [default: the one that run would start on]
    #[arg(id = "tried", value_name = "MODEL")]
    pub model: Option<String>,
    /// Give the model a few small jobs under each toolset, and say which does best
    #[arg(long)]
    pub jobs: bool,
    #[command(flatten)]
    pub provider: ProviderArguments,
}

/// The commands under `config`.
#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Print a Codex profile that uses `crossdex serve`
    #[command(after_help = "Example:\n  crossdex config codex --write && codex --profile crossdex")]
    Codex(ProfileArguments),
}

/// The arguments of `config codex`.
#[derive(Args)]
pub struct ProfileArguments {
    #[command(flatten)]
    pub provider: ProviderArguments,
    /// Where crossdex serves [default: your running host, or port 4444]
    #[arg(long)]
    pub url: Option<Url>,
    /// Install it as crossdex.config.toml in Codex's home
    #[arg(long)]
    pub write: bool,
}

/// The arguments of `run`.
#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub provider: ProviderArguments,
    /// Start another agent's own interface, as in claude:deepseek/deepseek-v4-pro [default: codex]
    #[arg(long, value_name = "AGENT[:MODEL]", value_parser = Entrant::parse)]
    pub on: Option<Entrant>,
    /// What Codex's model gets to work with [default: chosen for each model]
    #[arg(long, value_name = "native|lean|constrained", conflicts_with = "on")]
    pub toolset: Option<Toolset>,
    /// The private gateway's port [default: a free one]
    #[arg(long)]
    pub port: Option<u16>,
    /// debug, info, warn, error or off, for run.log in the state folder [default: info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<LogLevel>,
    /// Passed to Codex, or to the agent of --on
    #[arg(last = true, value_name = "CODEX ARGS")]
    pub codex: Vec<OsString>,
}

/// The arguments of `serve`.
#[derive(Args)]
pub struct ServeArguments {
    #[command(flatten)]
    pub provider: ProviderArguments,
    /// The port to listen on [env: PORT] [default: 4444]
    #[arg(long)]
    pub port: Option<u16>,
    /// The address to listen on [env: HOST] [default: 127.0.0.1]
    #[arg(long)]
    pub host: Option<String>,
    /// debug, info, warn, error or off [env: LOG_LEVEL] [default: info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<LogLevel>,
    /// How long open streams may finish after SIGINT or SIGTERM
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 10_000)]
    pub graceful_shutdown_timeout: u64,
    /// Ask for no token on the gateway's routes, for use behind another guard
    #[arg(long)]
    pub no_auth: bool,
    /// The URL at which a reverse proxy serves this port
    #[arg(long, value_name = "URL")]
    pub public_url: Option<Url>,
    /// The folder of sessions that name none [default: the current one]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// The agent of sessions that name none [default: codex]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// A SQLite file or a postgres:// URL [env: CROSSDEX_STORE] [default: sessions.db in the state
    /// folder]
    #[arg(long, value_name = "FILE|URL")]
    pub store: Option<String>,
    /// This host's name among those that share a store [default: the machine's name and the port]
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
    /// How many agents may run at once
    #[arg(long, value_name = "N", default_value = "128")]
    pub max_agents: std::num::NonZeroU16,
    /// Gets a POST when a session needs an approval or finishes [env: CROSSDEX_WEBHOOK]
    #[arg(long, value_name = "URL")]
    pub webhook: Option<Url>,
    /// How long an agent may sit idle before it is stopped
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = humantime::parse_duration)]
    pub idle_timeout: Duration,
    /// Serve HTTPS and WSS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Started by another command, and not typed
    #[arg(long, hide = true)]
    pub background: bool,
}

/// Codex's clients may put its options before `app-server`.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let starts_with_an_option = arguments
        .get(1)
        .is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"));
    if starts_with_an_option
        && let Some(place) = arguments
            .iter()
            .position(|argument| argument == "app-server")
    {
        arguments[1..=place].rotate_right(1);
    }
    arguments
}

/// Exits if the command line is wrong.
pub fn parse() -> Cli {
    Cli::try_parse_from(arguments()).unwrap_or_else(|mut error| {
        if error.kind() == ErrorKind::UnknownArgument
            && std::env::args_os()
                .nth(1)
                .is_some_and(|command| command == "run")
        {
            let tip =
                "what is meant for Codex goes after `--`, as in: crossdex run -- \"fix the bug\"";
            error.insert(
                ContextKind::Suggested,
                ContextValue::StyledStrs(vec![tip.into()]),
            );
        }
        error.exit()
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_help_has_an_example() {
        let mut commands = vec![super::Cli::command()];
        while let Some(command) = commands.pop() {
            assert!(
                command
                    .get_after_help()
                    .is_some_and(|help| help.to_string().contains("crossdex ")),
                "{command}"
            );
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
