//! Ways in which a provider differs from the default request.

pub(crate) mod table;

use serde::Deserialize;
use serde::de::{Deserializer, Error};

pub use self::table::Quirk;

impl Quirk {
    pub fn all() -> impl Iterator<Item = Self> {
        table::ROWS.iter().map(|row| row.quirk)
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn cure(self) -> &'static str {
        self.row().cure
    }

    /// Who is known to need it.
    pub fn evidence(self) -> &'static str {
        self.row().evidence
    }

    /// The others come only from a preset or the config file.
    pub fn is_learned_from_refusals(self) -> bool {
        (self as u8) < Self::ThinkingSwitch as u8
    }

    /// False for cures of one bad history, which say nothing about the model.
    pub fn is_lasting(self) -> bool {
        !matches!(
            self,
            Self::NewestImageOnly | Self::SkipImages | Self::NoSignatures | Self::ThinkingOff
        )
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|quirk| quirk.name().eq_ignore_ascii_case(name.trim()))
    }

    pub(crate) fn row(self) -> &'static table::QuirkRow {
        &table::ROWS[self as usize]
    }
}

/// Quirks that are switched on, and quirks that are switched off in whatever these are laid over.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quirks {
    on: u64,
    off: u64,
}

impl Quirks {
    pub fn has(self, quirk: Quirk) -> bool {
        self.on & (1 << quirk as u64) != 0
    }

    pub fn forbids(self, quirk: Quirk) -> bool {
        self.off & (1 << quirk as u64) != 0
    }

    #[must_use]
    pub fn with(self, quirk: Quirk) -> Self {
        self.overlaid(Self {
            on: 1 << quirk as u64,
            off: 0,
        })
    }

    #[must_use]
    pub fn overlaid(self, top: Self) -> Self {
        Self {
            on: (self.on | top.on) & !top.off,
            off: (self.off | top.off) & !top.on,
        }
    }

    #[must_use]
    pub fn without(self, quirk: Quirk) -> Self {
        self.overlaid(Self {
            on: 0,
            off: 1 << quirk as u64,
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Quirk> {
        Quirk::all().filter(move |quirk| self.has(*quirk))
    }

    pub(crate) fn marks_cache(self) -> bool {
        self.has(Quirk::CacheMarks) && !self.has(Quirk::NoCacheMarks)
    }
}

impl FromIterator<Quirk> for Quirks {
    fn from_iter<I: IntoIterator<Item = Quirk>>(quirks: I) -> Self {
        quirks.into_iter().fold(Self::default(), Self::with)
    }
}

/// From a list of names, where `-name` switches one off.
impl<'de> Deserialize<'de> for Quirks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<String>::deserialize(deserializer)?.iter().try_fold(
            Self::default(),
            |quirks, entry| {
                let negated = entry.trim().strip_prefix('-');
                let Some(quirk) = Quirk::from_name(negated.unwrap_or(entry)) else {
                    let names: Vec<_> = Quirk::all().map(Quirk::name).collect();
                    return Err(D::Error::custom(format!(
                        "unknown quirk `{entry}`, expected one of {}",
                        names.join(", ")
                    )));
                };
                Ok(if negated.is_some() {
                    quirks.without(quirk)
                } else {
                    quirks.with(quirk)
                })
            },
        )
    }
}
