//! A worktree's ignored files, which no merge takes along and so no check may rely on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crossdex_session::{Result, Worktree};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::checkout::Checkout;
use super::disk;
use crate::names::Name;

const FILE: &str = "ignored";

/// Where one worktree's ignored files have come from.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The commit on which its set-up has run, if it has.
    pub set_up_on: Option<String>,
    /// What that made.
    pub set_up: BTreeSet<Name>,
    /// What checks have left, each with a digest of its files' editions.
    left: BTreeMap<Name, [u8; 32]>,
}

/// What changes when a file is written. Unlike a stamp, it stays when the file is moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Edition {
    inode: u64,
    size: u64,
    written: (i64, i64),
}

impl Edition {
    /// That of the file or link at this path, if there is one.
    pub fn at(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        Some(Self {
            inode: file.ino(),
            size: file.len(),
            written: (file.mtime(), file.mtime_nsec()),
        })
    }
}

impl Ledger {
    /// Reads the one in this folder. A worktree from a store of version 2 or earlier has none.
    pub fn read(folder: &Path) -> Option<Self> {
        disk::read_note(&folder.join(FILE))
    }

    /// Replaces the one in this folder.
    pub fn write(&self, folder: &Path) -> Result<()> {
        disk::write_note(&folder.join(FILE), self)
    }

    /// Notes that a check has left these.
    pub fn enter_leavings(&mut self, root: &Path, names: Vec<Name>) {
        for name in names {
            let digest = digest_of(&root.join(&name));
            self.left.insert(name, digest);
        }
    }

    /// Whether this is as a check has left it.
    pub fn is_a_leaving(&self, root: &Path, name: &Name) -> bool {
        self.left
            .get(name)
            .is_some_and(|digest| *digest == digest_of(&root.join(name)))
    }
}

/// The ignored files and folders that a new worktree lacks before its set-up, but for caches. Changed and deleted copies are among them.
pub(crate) fn strangers(checkout: &Checkout, worktree: &Worktree) -> Result<Vec<Name>> {
    let root = checkout.root();
    let ignored = checkout.ignored(".")?;
    let ignored = ignored.iter().map(Path::new);
    let mut paths: Vec<PathBuf> = ignored
        .chain(worktree.copied.iter().map(Path::new))
        .map(|path| path.components().collect())
        .collect();
    paths.sort();
    paths.dedup_by(|path, earlier| path.starts_with(earlier));
    let is_a_true_copy = |path: &Path| {
        worktree.copied.iter().any(|file| Path::new(file) == path)
            && have_same_bytes(&root.join(path), &worktree.repository.join(path))
    };
    paths.retain(|path| !is_a_cache(&root.join(path)) && !is_a_true_copy(path));
    Ok(paths.into_iter().map(Name::from).collect())
}

/// Whether both are files, with the same bytes.
pub(crate) fn have_same_bytes(one: &Path, other: &Path) -> bool {
    let size = |file| Some(fs::metadata(file).ok().filter(fs::Metadata::is_file)?.len());
    size(one).is_some() && size(one) == size(other) && fs::read(one).ok() == fs::read(other).ok()
}

/// It is the same after a move, and follows no link.
fn digest_of(place: &Path) -> [u8; 32] {
    let mut hasher = Sha256::new();
    let entries = WalkDir::new(place).follow_root_links(false);
    for entry in entries.sort_by_file_name().into_iter().flatten() {
        let path = entry.path();
        hasher.update(format!("{path:?} {:?}", Edition::at(path)));
    }
    hasher.finalize().into()
}

/// All that is at a place, each folder before what it holds, but for caches. It follows no link.
pub(super) fn entries_at(place: &Path) -> impl Iterator<Item = DirEntry> {
    WalkDir::new(place)
        .follow_root_links(false)
        .into_iter()
        .filter_entry(|entry| !(entry.file_type().is_dir() && is_a_cache(entry.path())))
        .flatten()
}

/// Whether a tool keeps this folder true to the files by itself.
fn is_a_cache(folder: &Path) -> bool {
    folder.ends_with("__pycache__")
        || (folder.join("CACHEDIR.TAG").exists() && !has_packages(folder))
}

/// Whether a package manager installs into this folder.
pub(crate) fn has_packages(folder: &Path) -> bool {
    let marks = ["pyvenv.cfg", "conda-meta", "composer", "modules.txt"];
    folder.ends_with("node_modules")
        || folder.ends_with("vendor/bundle")
        || marks.iter().any(|mark| folder.join(mark).exists())
}
