//! What an agent offers.

use serde::{Deserialize, Serialize};

/// A version of Codex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub [u32; 3]);

impl Version {
    /// The oldest Codex that crossdex works with.
    pub const OLDEST: Self = Self([0, 177, 0]);

    /// Refuses a Codex that is too old, and says how to upgrade it.
    pub fn check_is_supported(self) -> Result<(), String> {
        if self >= Self::OLDEST {
            return Ok(());
        }
        Err(format!(
            "Codex {self} is too old, since crossdex needs {} or later; upgrade it with `npm install -g @openai/codex@latest`",
            Self::OLDEST
        ))
    }

    /// Reads the version at the start of text such as `0.177.3-alpha (Linux)`.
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

/// What an agent's adapter can do. All code outside the adapters goes by this, and not by which agent it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Abilities {
    /// It takes Codex's sandbox and approval policies, and can run a command under them.
    pub has_policies: bool,
    /// It takes a client's instructions, in place of its system prompt or beside it.
    pub takes_instructions: bool,
    /// It speaks the TUI's protocol: its frames can be shown as they are, and it answers the TUI's requests.
    pub speaks_to_the_tui: bool,
    /// It has models of its own, which it lists for each session. It is on the gateway only if asked.
    pub has_own_models: bool,
    /// It can copy its memory of a conversation into another folder.
    pub can_change_folder: bool,
    /// It can take the last turns out of its memory of a conversation.
    pub can_forget: bool,
    /// It reports the tokens of every request that it makes.
    pub counts_all_tokens: bool,
}

/// What an agent offers: enough to boot a TUI before there is a session.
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
    /// Whether it may take this model.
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
