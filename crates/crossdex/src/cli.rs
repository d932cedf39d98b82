//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use crossdex_gateway::{BaseUrl, Wire};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use url::Url;

use crate::logging::LogLevel;

/// Any model under the stock Codex CLI.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  crossdex run --provider deepseek")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run Codex on a provider's models, with nothing to set up or undo
    #[command(after_help = "Examples:\n  crossdex run --provider deepseek\n  \
        crossdex run --base-url http://localhost:8080/v1 -- exec \"Explain this project\"")]
    Run(RunArguments),
    /// Serve the Responses API in front of a provider
    #[command(after_help = "Example:\n  API_KEY=… crossdex serve --base-url https://crof.ai/v1")]
    Serve(ServeArguments),
}

#[derive(Args)]
pub struct ProviderArguments {
    /// A preset, or a provider in the config file
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
    /// The provider's URL, up to /chat/completions [serve reads BASE_URL, with the key in API_KEY]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<BaseUrl>,
    /// The protocol that the provider speaks [default: chat]
    #[arg(long, value_parser = wire)]
    pub wire: Option<Wire>,
    /// The model to start on
    #[arg(long, short)]
    pub model: Option<String>,
    /// The environment variable that holds the provider's key
    #[arg(long, value_name = "NAME")]
    pub api_key_env: Option<String>,
    /// A JSON file of Codex catalog entries [serve reads MODELS_PATH]
    #[arg(long, value_name = "FILE")]
    pub models: Option<PathBuf>,
    /// The config file [default: config.toml in CROSSDEX_HOME or the platform's config folder]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub provider: ProviderArguments,
    /// The private gateway's port [default: a free one]
    #[arg(long)]
    pub port: Option<u16>,
    /// debug, info, warn, error or off, for run.log in the state folder [default: info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<LogLevel>,
    /// Passed to Codex
    #[arg(last = true, value_name = "CODEX ARGS")]
    pub codex: Vec<OsString>,
}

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
}

fn wire(name: &str) -> Result<Wire, Error> {
    Wire::deserialize(StrDeserializer::new(&name.trim().to_lowercase()))
}
