//! What crossdex itself keeps from a session's programs, and the one rule that works that out.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Error, HostRule, Result};

/// Less would not start an agent.
const LEAST_MEMORY: u64 = 16 << 20;

/// What crossdex keeps from a session's programs. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Confinement {
    /// Only the files with its own keys, where the system lets it hide them.
    #[default]
    Veiled,
    Sealed(Box<Seal>),
    /// Nothing, as the user asked.
    Open,
}

/// A session's seal: its folder, the gateway, and what has been opened beside them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seal {
    pub is_read_only: bool,
    /// It names the folder that stands in for the user's home, which a fork shares. Without it, that
    /// folder goes by the agent and the workspace.
    pub home: Option<uuid::Uuid>,
    /// From its flags, its manifest or its project's file.
    pub own: Openings,
    /// From the config file and the agent's login, as they were at the agent's last start.
    pub of_the_host: Openings,
}

/// What a seal lets through, and how much it may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Openings {
    pub hosts: Vec<HostRule>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The names of variables. One that ends in `*` stands for all that start so.
    pub env: Vec<String>,
    pub memory: Option<Memory>,
    pub processes: Option<NonZeroU32>,
}

/// An amount of memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Memory(pub u64);

/// What the request for a new session says about its seal.
#[derive(Clone, Copy, Debug, Default)]
pub struct SealWish<'a> {
    /// The value of `--sandbox`.
    pub mode: Option<&'a str>,
    pub is_left_alone: bool,
    /// With a list, even an empty one, the network is closed to all others.
    pub hosts: Option<&'a [HostRule]>,
    /// The agent can keep to a mode by itself.
    pub has_own_sandbox: bool,
}

impl Confinement {
    /// Its seal, if it has one.
    pub fn seal(&self) -> Option<&Seal> {
        match self {
            Self::Sealed(seal) => Some(seal),
            Self::Veiled | Self::Open => None,
        }
    }

    /// That of a new session which starts from this one. Only `danger-full-access` takes a seal away.
    pub fn changed_by(self, wish: SealWish<'_>) -> Result<Self> {
        let has_a_mode_to_keep = wish.mode.is_some() && !wish.has_own_sandbox;
        let mut seal = match (self, wish.mode) {
            (_, Some("danger-full-access")) if wish.hosts.is_some() => {
                let reason = "danger-full-access closes no host, so it takes no --allow-host";
                return Err(Error::Invalid(reason.to_owned()));
            }
            (_, Some("danger-full-access")) => return Ok(Self::Open),
            (Self::Sealed(seal), _) => seal,
            _ if wish.is_left_alone || wish.hosts.is_some() || has_a_mode_to_keep => Box::default(),
            (_, Some(_)) => return Ok(Self::Veiled),
            (unchanged, None) => return Ok(unchanged),
        };
        match wish.mode {
            // Under an agent's own sandbox, a user who watches may still approve a change.
            Some("read-only") => seal.is_read_only |= wish.is_left_alone || has_a_mode_to_keep,
            Some(_) => seal.is_read_only = false,
            None => {}
        }
        seal.own.add(Openings {
            hosts: wish.hosts.unwrap_or_default().to_vec(),
            ..Openings::default()
        });
        Ok(Self::Sealed(seal))
    }
}

impl Seal {
    /// All that it lets through.
    pub fn openings(&self) -> Openings {
        let mut all = self.own.clone();
        all.add(self.of_the_host.clone());
        all
    }

    /// The value of `--sandbox` that stands for it.
    pub fn mode(&self) -> &'static str {
        if self.is_read_only {
            "read-only"
        } else {
            "workspace-write"
        }
    }
}

impl Openings {
    /// Lets these through too. Of two limits, the lower holds.
    pub fn add(&mut self, more: Self) {
        fn join<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
            for entry in more {
                if !list.contains(&entry) {
                    list.push(entry);
                }
            }
        }
        join(&mut self.hosts, more.hosts);
        join(&mut self.read, more.read);
        join(&mut self.write, more.write);
        join(&mut self.env, more.env);
        self.memory = self.memory.into_iter().chain(more.memory).min();
        self.processes = self.processes.into_iter().chain(more.processes).min();
    }

    /// Whether it names this variable.
    pub fn has_variable(&self, name: &str) -> bool {
        self.env.iter().any(|allowed| {
            let allowed = allowed.trim();
            match allowed.strip_suffix('*') {
                Some(start) => name.starts_with(start),
                None => name == allowed,
            }
        })
    }
}

impl fmt::Display for Seal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let openings = self.openings();
        let paths =
            |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
        let hosts = Vec::from_iter(openings.hosts.iter().map(HostRule::to_string));
        write!(formatter, "sealed, {}", self.mode())?;
        if hosts.is_empty() {
            write!(formatter, "; no network")?;
        }
        for (verb, list) in [
            ("reaches", hosts),
            ("also reads", paths(&openings.read)),
            ("also writes", paths(&openings.write)),
            ("gets", openings.env),
        ] {
            if !list.is_empty() {
                write!(formatter, "; {verb} {}", list.join(", "))?;
            }
        }
        if let Some(memory) = openings.memory {
            write!(formatter, "; {} of memory", String::from(memory))?;
        }
        openings
            .processes
            .map_or(Ok(()), |most| write!(formatter, "; {most} processes"))
    }
}

impl TryFrom<String> for Memory {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let text = text.trim().to_uppercase();
        let text = text.trim_end_matches('B').trim_end_matches('I');
        let in_unit = |(unit, size): (char, u64)| {
            let number: f64 = text.strip_suffix(unit)?.trim().parse().ok()?;
            // In whole MiB, so that it reads back the same.
            number
                .is_finite()
                .then_some((number * size as f64) as u64 >> 20 << 20)
        };
        [('M', 1 << 20), ('G', 1 << 30), ('T', 1 << 40)]
            .into_iter()
            .find_map(in_unit)
            .filter(|bytes| *bytes >= LEAST_MEMORY)
            .map(Self)
            .ok_or("give 16M or more, with its unit, as in \"512M\" or \"8G\"")
    }
}

impl From<Memory> for String {
    fn from(Memory(bytes): Memory) -> Self {
        if bytes % (1 << 30) == 0 {
            format!("{}G", bytes >> 30)
        } else {
            format!("{}M", bytes >> 20)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From words such as `job own read-only`.
    fn after(earlier: &Confinement, words: &str) -> String {
        let hosts = ["a.test".parse().unwrap()];
        let wish = SealWish {
            mode: words.split(' ').find(|word| word.contains('-')),
            is_left_alone: words.contains("job"),
            hosts: words.contains("host").then_some(&hosts),
            has_own_sandbox: words.contains("own"),
        };
        match earlier.clone().changed_by(wish) {
            Ok(Confinement::Sealed(seal)) => seal.to_string(),
            Ok(other) => format!("{other:?}"),
            Err(_) => "refused".to_owned(),
        }
    }

    #[test]
    fn jobs_are_sealed_and_only_full_access_takes_a_seal_away() {
        let writes = "sealed, workspace-write; no network";
        let reads = "sealed, read-only; no network";
        let none = Confinement::Veiled;
        let sealed = Confinement::Sealed(Box::default());
        for (earlier, words, expected) in [
            (&none, "", "Veiled"),
            (&none, "job", writes),
            (&none, "job own", writes),
            (&none, "job own read-only", reads),
            (&none, "job danger-full-access", "Open"),
            (&none, "own workspace-write", "Veiled"),
            (&none, "workspace-write", writes),
            (&none, "read-only", reads),
            (&none, "own host", "sealed, workspace-write; reaches a.test"),
            (&none, "host danger-full-access", "refused"),
            (&sealed, "", writes),
            (&sealed, "own read-only", writes),
            (&sealed, "danger-full-access", "Open"),
            (&Confinement::Open, "", "Open"),
            (&Confinement::Open, "own read-only", "Veiled"),
        ] {
            assert_eq!(after(earlier, words), expected, "{earlier:?} {words}");
        }
    }

    #[test]
    fn memory_is_read_as_people_type_it() {
        let read = |text: &str| Memory::try_from(text.to_owned()).map(String::from);
        for (typed, meant) in [(" 8g ", "8G"), ("1.5 GiB", "1536M"), ("512MB", "512M")] {
            assert_eq!(read(typed).as_deref(), Ok(meant));
        }
        for wrong in ["", "8", "1M", "-1G", "infG", "lots"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}
