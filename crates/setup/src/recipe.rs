//! `[agents.NAME.gateway]` in the config file.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

/// How one agent is pointed at the gateway. Any text in it may have placeholders, such as `{url}`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    pub env: IndexMap<String, String>,
    /// Variables that would take the agent somewhere else.
    pub unset: Vec<String>,
    /// Added to the agent's command, and to its interface.
    pub args: Vec<String>,
    /// JSON for `{settings}` and `{settings_file}`.
    pub settings: Option<Value>,
    /// By their paths in `{home}`. They are written once, as they stand.
    pub home_files: IndexMap<String, Value>,
    /// The command of its own interface, for `crossdex run`.
    pub interface: Vec<String>,
}

impl Recipe {
    /// Whether it says nothing that would put the agent on the gateway.
    pub fn is_empty(&self) -> bool {
        self.env.is_empty() && self.args.is_empty()
    }

    /// What `top` gives replaces what is here, and variables do so one by one.
    #[must_use]
    pub fn overlaid(mut self, top: &Self) -> Self {
        self.env.extend(top.env.clone());
        self.home_files.extend(top.home_files.clone());
        self.unset.extend(top.unset.clone());
        for (own, given) in [
            (&mut self.args, &top.args),
            (&mut self.interface, &top.interface),
        ] {
            if !given.is_empty() {
                own.clone_from(given);
            }
        }
        Self {
            settings: top.settings.clone().or(self.settings),
            ..self
        }
    }
}
