//! The ways in which a model can be given Codex's work.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};

/// What a model gets in place of Codex's prompt and tools, if anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Toolset {
    /// Codex's own.
    #[default]
    Native,
    /// A short prompt and a few plain tools.
    Lean,
    /// The same actions, as JSON that the server holds to a schema.
    Constrained,
}

impl Toolset {
    pub const ALL: [Self; 3] = [Self::Native, Self::Lean, Self::Constrained];

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Lean => "lean",
            Self::Constrained => "constrained",
        }
    }
}

impl FromStr for Toolset {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut all = Self::ALL.into_iter();
        all.find(|toolset| toolset.name().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| format!("`{name}` is no toolset; use native, lean or constrained"))
    }
}

impl<'de> Deserialize<'de> for Toolset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}
