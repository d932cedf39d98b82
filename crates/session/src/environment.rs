//! The variables that a manifest gives its session. They are stored apart from its record, which
//! clients see.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A shorter value could be an ordinary word.
const SHORTEST_SECRET: usize = 8;

/// A manifest's variables and secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub env: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
}

impl Environment {
    /// All that the agent gets, secrets included.
    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.env.iter().chain(&self.secrets)
    }

    /// Replaces each secret in plain text or JSON.
    pub fn without_secrets(&self, text: String) -> String {
        self.secrets
            .values()
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .fold(text, |text, secret| {
                let quoted = serde_json::json!(secret).to_string();
                text.replace(&quoted[1..quoted.len() - 1], "[secret]")
                    .replace(secret, "[secret]")
            })
    }
}
