//! The files that a worktree's set-up has made, so that a user's can be told from them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crossdex_session::Result;
use serde::{Deserialize, Serialize};

use super::disk;
use super::ignored::{Edition, entries_at};
use crate::names::Name;

const FILE: &str = "made";

/// Their editions, as the set-up has left them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Made(BTreeSet<Edition>);

impl Made {
    /// Finds those in these places of a worktree.
    pub fn find(root: &Path, places: &BTreeSet<Name>) -> Self {
        let files = places.iter().flat_map(|place| files_at(&root.join(place)));
        Self(files.map(|(_, edition)| edition).collect())
    }

    /// Reads the list in this folder of notes.
    pub fn read(notes: &Path) -> Self {
        disk::read_note(&notes.join(FILE)).unwrap_or_default()
    }

    /// Replaces the list there.
    pub fn write(&self, notes: &Path) -> Result<()> {
        disk::write_note(&notes.join(FILE), self)
    }

    /// The files at this place that have been added or written since, by paths from there.
    pub fn others_at(&self, place: &Path) -> Vec<PathBuf> {
        let files = files_at(place).into_iter();
        let others = files.filter(|(_, edition)| !self.0.contains(edition));
        others.map(|(inner, _)| inner).collect()
    }
}

/// The files and links at a place, by paths from there, but for those in caches.
fn files_at(place: &Path) -> Vec<(PathBuf, Edition)> {
    entries_at(place)
        .filter(|entry| !entry.file_type().is_dir())
        .filter_map(|entry| {
            let inner = entry.path().strip_prefix(place).ok()?;
            Some((inner.to_owned(), Edition::at(entry.path())?))
        })
        .collect()
}
