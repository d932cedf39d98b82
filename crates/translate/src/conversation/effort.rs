//! Codex's ladder of reasoning efforts.

use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
    Ultra,
}

impl Effort {
    pub const ALL: [Self; 8] = [
        Self::None,
        Self::Minimal,
        Self::Low,
        Self::Medium,
        Self::High,
        Self::XHigh,
        Self::Max,
        Self::Ultra,
    ];
    const NAMES: [&str; 8] = [
        "none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|effort| effort.name().eq_ignore_ascii_case(name.trim()))
    }

    /// For models that take a number of tokens in place of an effort.
    pub(crate) fn budget(self) -> u64 {
        [0, 1024, 4096, 8192, 16_384, 24_576, 24_576, 24_576][self as usize]
    }

    /// The least that allows this many tokens.
    pub(crate) fn of_budget(tokens: u64) -> Self {
        Self::ALL
            .into_iter()
            .find(|effort| effort.budget() >= tokens)
            .unwrap_or(Self::XHigh)
    }

    /// The nearest rung, the higher on a tie. A wish to reason never lands on `none` if there is a
    /// choice.
    pub fn clamp_to(self, ladder: &[Self]) -> Option<Self> {
        ladder.iter().copied().min_by_key(|&rung| {
            let turns_reasoning_off = rung == Self::None && self != Self::None;
            (
                turns_reasoning_off,
                (rung as u8).abs_diff(self as u8),
                std::cmp::Reverse(rung),
            )
        })
    }
}

impl Serialize for Effort {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Effort {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::from_name(&name).ok_or_else(|| D::Error::unknown_variant(&name, &Self::NAMES))
    }
}
