//! The flags that choose a provider and a model, which several commands share.

use std::path::PathBuf;

use clap::Args;
use crossdex_gateway::{BaseUrl, Wire};

/// The flags that choose a provider and a model.
#[derive(Args, Clone, Default)]
pub struct ProviderArguments {
    /// A preset, or a provider in the config file
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
    /// The provider's URL, up to /chat/completions
    #[arg(long, value_name = "URL")]
    pub base_url: Option<BaseUrl>,
    /// The protocol that the provider speaks [default: the preset's, or chat]
    #[arg(long, value_name = "chat|anthropic|gemini|responses")]
    pub wire: Option<Wire>,
    /// The model to start on
    #[arg(long, short)]
    pub model: Option<String>,
    /// The environment variable that holds the provider's key
    #[arg(long, value_name = "NAME")]
    pub api_key_env: Option<String>,
    /// A JSON file of Codex catalog entries
    #[arg(long, value_name = "FILE")]
    pub models: Option<PathBuf>,
    /// The config file [default: config.toml in CROSSDEX_HOME or the platform's config folder]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Save each exchange in this folder, without its keys, for a bug report
    #[arg(long, value_name = "DIR")]
    pub dump: Option<PathBuf>,
}

/// The command that the providers are wanted for.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// May take the one preset whose key is set.
    ForRun,
    /// May give `API_KEY` to a bare URL.
    ForServe,
}
