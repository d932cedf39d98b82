//! What a crossdex host tells of its config, and the request to read that again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a host made of its config.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSetup {
    pub config: Option<PathBuf>,
    pub providers: Vec<ProviderState>,
    /// Why the host keeps an earlier config.
    pub error: Option<String>,
    /// Changed settings that only a new host takes.
    pub needs_restart: Vec<String>,
    /// The variables that its providers' keys may be in, and whether the host has each.
    pub key_variables: BTreeMap<String, bool>,
}

/// One of a host's providers.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderState {
    pub name: Option<String>,
    pub url: Option<String>,
    /// Why it is left out, or how it refused its key.
    pub problem: Option<String>,
}

/// The request to read the config again.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reload {
    /// By variable. The host keeps them in memory, in place of its own.
    pub keys: BTreeMap<String, String>,
}
