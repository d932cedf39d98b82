//! A snapshot, and the files that none can hold.

use std::collections::BTreeMap;
use std::fs::Metadata;

use crossdex_session::Result;

use crate::git::Git;
use crate::names::{self, Name};

/// The largest file that goes into a snapshot, unless Git LFS stores it.
const LARGEST_FILE: u64 = 50 << 20;

/// The files at one moment.
pub(crate) struct Snapshot {
    pub tree: String,
    /// Changed and new files that the tree does not have as they are.
    pub apart: BTreeMap<Name, Apart>,
}

/// Why a file is in no snapshot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Apart {
    Repository,
    TooLarge,
    Unreadable,
    OwnFilter,
}

impl Snapshot {
    /// Takes the repositories out of the files that are apart.
    pub fn take_repositories(&mut self) -> Vec<Name> {
        let all = std::mem::take(&mut self.apart).into_iter();
        let (repositories, files): (BTreeMap<_, _>, _) =
            all.partition(|(_, kind)| *kind == Apart::Repository);
        self.apart = files;
        repositories.into_keys().collect()
    }

    /// Names the files that are apart, with what to do about each kind.
    pub fn troubles(&self) -> Vec<String> {
        let advised = |(kind, fact): (Apart, String)| fact + kind.advice();
        self.facts().map(advised).collect()
    }

    /// The same without the advice.
    pub fn facts(&self) -> impl Iterator<Item = (Apart, String)> {
        let mut kinds: BTreeMap<Apart, Vec<&Name>> = BTreeMap::new();
        for (name, kind) in &self.apart {
            kinds.entry(*kind).or_default().push(name);
        }
        let fact = |(kind, files): (Apart, Vec<&Name>)| {
            (kind, format!("{}: {}", kind.cause(), names::listed(files)))
        };
        kinds.into_iter().map(fact)
    }
}

impl Apart {
    fn cause(self) -> String {
        let size = LARGEST_FILE >> 20;
        match self {
            Self::Repository => {
                "these are repositories of their own, whose changes no checkpoint holds".to_owned()
            }
            Self::TooLarge => format!("these are over {size} MiB, so no checkpoint holds them"),
            Self::Unreadable => "these cannot be read, so no checkpoint holds them".to_owned(),
            Self::OwnFilter => {
                "these need a filter from the repository's own config, so no checkpoint holds them"
                    .to_owned()
            }
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Repository => ". Push, move or delete that work",
            Self::TooLarge => ". Delete or ignore them, or add them with `git add`",
            Self::Unreadable => "",
            Self::OwnFilter => ". Put that filter in your own git config",
        }
    }
}

/// What a look has found to be other than our index has it.
#[derive(Default)]
pub(super) struct Found {
    pub removed: Vec<Name>,
    pub written: BTreeMap<Name, Metadata>,
    pub apart: BTreeMap<Name, Apart>,
}

/// Takes the files that cannot go into the tree out of those to be written.
pub(super) fn set_apart(git: &Git, found: &mut Found) -> Result<()> {
    let own_filters = git.settings.own_filters();
    let is_large = |file: &Metadata| file.len() > LARGEST_FILE;
    let doubtful: Vec<_> = found
        .written
        .iter()
        .filter(|(_, file)| file.is_file() && (is_large(file) || !own_filters.is_empty()))
        .map(|(name, file)| (name.clone(), is_large(file)))
        .collect();
    if doubtful.is_empty() {
        return Ok(());
    }
    let filters = git.filters_of(doubtful.iter().map(|(name, _)| name))?;
    for (name, is_large) in doubtful {
        let kind = match filters.get(&name).map(String::as_str) {
            Some(filter) if own_filters.contains(&filter) => Apart::OwnFilter,
            Some("lfs") => continue,
            _ if is_large && !is_only_touched(git, &name)? => Apart::TooLarge,
            _ => continue,
        };
        found.written.remove(&name);
        found.apart.insert(name, kind);
    }
    Ok(())
}

/// Whether a tracked file has a new time, and its old content.
fn is_only_touched(git: &Git, name: &Name) -> Result<bool> {
    let ask = |words: &[&str]| {
        let mut arguments: Vec<_> = words.iter().map(Name::from).collect();
        arguments.extend(["--".into(), name.clone()]);
        Result::Ok(!git.feed(&arguments, b"")?.is_empty())
    };
    Ok(ask(&["ls-files"])? && !ask(&["ls-files", "--modified"])?)
}
