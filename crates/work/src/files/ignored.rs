//! A worktree's ignored files, and which of them a check may see.
//!
//! No merge takes them along. So a check may rely only on those that it would have in a new worktree too: what was
//! copied in, and what the set-up or a check has made. Caches and installed packages are not looked into.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crossdex_session::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::checkout::Checkout;
use super::disk::{self, Stamp};
use crate::git::unavailable;
use crate::names::Name;

const FILE: &str = "ignored";

/// The ignored files of one worktree whose origin is known.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The last commit of its target that the worktree had when its set-up ran. `None` if that never ran.
    pub set_up_on: Option<String>,
    known: BTreeMap<Name, Known>,
}

#[derive(Serialize, Deserialize)]
struct Known {
    maker: Maker,
    /// `None` for a folder.
    stamp: Option<Stamp>,
}

/// What first made a file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Maker {
    Copy,
    SetUp,
    Check,
}

/// Ignored files that are new or changed, by somebody else's hand.
#[derive(Default)]
pub(crate) struct Strangers {
    pub names: Vec<Name>,
    /// Some of them take the place of what the set-up made.
    pub have_spoilt_the_set_up: bool,
}

impl Ledger {
    /// Reads the one in this folder. A worktree from a store of version 2 or earlier has none.
    pub fn read(folder: &Path) -> Option<Self> {
        postcard::from_bytes(&fs::read(folder.join(FILE)).ok()?).ok()
    }

    /// Replaces the one in this folder.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let bytes = postcard::to_stdvec(self).map_err(unavailable)?;
        disk::make_folder(folder)
            .and_then(|()| disk::replace(&folder.join(FILE), &bytes))
            .map_err(unavailable)
    }

    /// Takes the ignored files as they are now for this maker's, but for these and what is in them.
    pub fn enter(
        &mut self,
        checkout: &Checkout,
        maker: Maker,
        but_for: BTreeSet<&Name>,
    ) -> Result<()> {
        let root = checkout.root();
        self.known.retain(|name, known| {
            known.maker == Maker::SetUp || root.join(name).symlink_metadata().is_ok()
        });
        for top in tops(checkout)? {
            for (name, stamp) in walk(root, &top) {
                let is_left_out = |place: &Path| but_for.contains(&Name::from(place));
                if !name.ancestors().any(is_left_out) {
                    let known = self.known.entry(name.into());
                    known.or_insert(Known { maker, stamp }).stamp = stamp;
                }
            }
        }
        Ok(())
    }

    /// Finds the files that are not as it has them.
    pub fn strangers(&self, checkout: &Checkout) -> Result<Strangers> {
        let mut strangers = Strangers::default();
        for top in tops(checkout)? {
            let mut is_of_the_set_up = false;
            let mut found = Vec::new();
            for (name, stamp) in walk(checkout.root(), &top) {
                let known = self.known.get(name.as_os_str());
                let was_set_up = known.is_some_and(|known| known.maker == Maker::SetUp);
                is_of_the_set_up |= was_set_up;
                if known.and_then(|known| known.stamp) != stamp {
                    strangers.have_spoilt_the_set_up |= was_set_up;
                    found.push(name);
                }
            }
            // A tool copes better with no folder than with half of one.
            if !is_of_the_set_up && !found.is_empty() {
                found = vec![top];
            }
            strangers
                .names
                .extend(outermost(found).into_iter().map(Name::from));
        }
        Ok(strangers)
    }
}

/// All that git ignores, but for caches: what a new set-up must not find.
pub(crate) fn all_but_caches(checkout: &Checkout) -> Result<Vec<Name>> {
    let mut all = tops(checkout)?;
    all.retain(|name| !is_a_cache(&checkout.root().join(name)));
    Ok(all.into_iter().map(Name::from).collect())
}

/// The ignored files and folders that are in no ignored folder.
fn tops(checkout: &Checkout) -> Result<Vec<PathBuf>> {
    let ignored = checkout.ignored(".")?;
    let paths = ignored
        .iter()
        .map(|name| Path::new(name).components().collect());
    Ok(outermost(paths.collect()))
}

fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|path, earlier| path.starts_with(earlier));
    paths
}

/// All that is at this place, with each file's stamp. It follows no link.
fn walk(root: &Path, top: &Path) -> impl Iterator<Item = (PathBuf, Option<Stamp>)> {
    let entries = WalkDir::new(root.join(top)).follow_root_links(false);
    let entries = entries.into_iter().filter_entry(|entry| {
        let folder = entry.path();
        !(entry.file_type().is_dir() && (is_a_cache(folder) || has_packages(folder)))
    });
    entries.flatten().filter_map(move |entry| {
        let found = entry.metadata().ok()?;
        let stamp = (!found.is_dir()).then(|| Stamp::of(&found));
        Some((entry.path().strip_prefix(root).ok()?.to_owned(), stamp))
    })
}

fn is_a_cache(folder: &Path) -> bool {
    folder.ends_with("__pycache__")
        || (folder.join("CACHEDIR.TAG").exists() && !has_packages(folder))
}

fn has_packages(folder: &Path) -> bool {
    folder.ends_with("node_modules") || folder.join("pyvenv.cfg").exists()
}
