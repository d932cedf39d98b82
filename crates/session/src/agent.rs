//! What an agent offers.

use serde::{Deserialize, Serialize};

/// A version of Codex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub [u32; 3]);

impl Version {
    /// From the start of text such as `0.177.3-alpha (Linux)`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text
            .split(|letter: char| !letter.is_ascii_digit())
            .map(|number| number.parse().ok());
        Some(Self([numbers.next()??, numbers.next()??, numbers.next()??]))
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [major, minor, patch] = self.0;
        write!(formatter, "{major}.{minor}.{patch}")
    }
}

/// Enough to boot a TUI before there is a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub name: String,
    /// Codex's, if it is Codex.
    pub version: Option<Version>,
    pub models: Vec<Model>,
    /// Whether a model that is not listed may work too.
    pub takes_any_model: bool,
    /// Whether it takes Codex's sandbox and approval policies.
    pub has_policies: bool,
    pub has_plan_mode: bool,
    /// Why it cannot be started.
    pub problem: Option<String>,
}

impl Agent {
    pub fn has_model(&self, id: &str) -> bool {
        self.takes_any_model || self.models.iter().any(|model| model.id == id)
    }
}

/// A model as an agent offers it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    pub id: String,
    pub name: String,
    pub description: String,
    pub efforts: Vec<String>,
    pub default_effort: Option<String>,
    pub takes_images: bool,
    pub is_default: bool,
    pub is_hidden: bool,
}
