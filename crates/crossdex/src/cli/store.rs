//! The command line of the commands that work on a store.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum, value_parser};
use crossdex_session::{Limit, Scope};
use crossdex_setup::config::Config;
use crossdex_setup::store;
use crossdex_store::StoreAddress;

/// The flags that say which store to use.
#[derive(Args)]
pub struct StoreArguments {
    /// A SQLite file or a postgres:// URL [env: CROSSDEX_STORE] [default: the config's, or your
    /// host's]
    #[arg(long, global = true, value_name = "FILE|URL")]
    pub store: Option<String>,
    /// The config file
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// The arguments of `usage`.
#[derive(Args)]
pub struct UsageArguments {
    /// What each row stands for; join several with commas. Days are in UTC
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        value_delimiter = ',',
        default_value = "day"
    )]
    pub by: Vec<By>,
    /// Only the last N days, today included [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub days: Option<u32>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    #[command(flatten)]
    pub store: StoreArguments,
}

/// The values of `--by`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
pub enum By {
    Day,
    Model,
    #[value(alias = "session")]
    Thread,
    Token,
    Folder,
}

/// The arguments of `token`.
#[derive(Args)]
pub struct TokenArguments {
    #[command(flatten)]
    pub store: StoreArguments,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: TokenCommand,
}

/// The commands under `token`.
#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it once
    #[command(after_help = "Example:\n  crossdex token add wallboard --scope watch")]
    Add {
        name: String,
        /// gateway: models only. watch: reading sessions only. full: everything, which includes
        /// running commands
        #[arg(long, value_name = "gateway|watch|full", value_parser = scope)]
        scope: Scope,
        /// The most that it may spend in a day, by UTC
        #[arg(long, value_name = "USD", value_parser = Limit::parse_dollars)]
        daily_cost: Option<Limit>,
    },
    /// List the tokens, and the browsers that are signed in
    #[command(alias = "ls", after_help = "Example:\n  crossdex token list")]
    List,
    /// End a token and its open connections. `browser` signs out all browsers that used a link
    #[command(after_help = "Example:\n  crossdex token revoke wallboard")]
    Revoke { name: String },
}

/// The commands under `store`.
#[derive(Subcommand)]
pub enum StoreCommand {
    /// Write the store to a new SQLite file, while hosts go on running
    #[command(after_help = "Example:\n  crossdex store backup ~/backups/sessions.db")]
    Backup {
        file: PathBuf,
        #[command(flatten)]
        store: StoreArguments,
    },
    /// Copy sessions, tokens and usage into an empty store, and verify the copy. Stop the hosts
    /// first
    #[command(
        after_help = "Example:\n  crossdex store copy ~/.local/state/crossdex/sessions.db postgres://crossdex@db/crossdex"
    )]
    Copy { from: String, to: String },
}

fn scope(name: &str) -> Result<Scope, &'static str> {
    serde_json::from_value(name.trim().to_lowercase().into())
        .map_err(|_| "the scopes are gateway, watch and full")
}

impl StoreArguments {
    /// The store that is meant.
    pub fn address(&self) -> Result<StoreAddress> {
        store::in_use(
            self.store.as_deref(),
            &Config::load(self.config.as_deref())?,
        )
    }
}
