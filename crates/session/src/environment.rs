//! The variables that a manifest gives its session. They are stored apart from its record, which
//! clients see.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A shorter value could be an ordinary word.
const SHORTEST_SECRET: usize = 8;

/// A manifest's variables, secrets and MCP servers.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub env: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp_servers: Vec<McpServer>,
    /// Gives the host's own secrets as they are now. They are masked too, and given to nobody.
    #[serde(skip)]
    pub of_the_host: Option<Arc<dyn Fn() -> Vec<String> + Send + Sync>>,
}

/// An MCP server that is reached over HTTP.
#[derive(Clone, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    pub url: String,
    /// They may hold a secret.
    pub headers: BTreeMap<String, String>,
    /// The only ones of its tools that the agent gets.
    pub tools: Option<Vec<String>>,
}

impl Environment {
    /// All that the agent gets, secrets included.
    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.env.iter().chain(&self.secrets)
    }

    /// Replaces each secret in plain text or JSON.
    pub fn without_secrets(&self, text: String) -> String {
        let of_the_host = self.of_the_host.iter().flat_map(|all| all());
        of_the_host
            .chain(self.secrets.values().cloned())
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .fold(text, |text, secret| {
                let quoted = serde_json::json!(secret).to_string();
                let forms = [&quoted[1..quoted.len() - 1], &secret];
                forms
                    .iter()
                    .fold(text, |text, form| match text.contains(form) {
                        true => text.replace(form, "[secret]"),
                        false => text,
                    })
            })
    }
}
