//! The packages that a worktree's set-up has installed. A copy of them serves a later run that cannot fetch them again.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use crossdex_session::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::disk::{self, joined};
use super::ignored::{Edition, entries_at, has_packages};
use crate::names::Name;

const FILE: &str = "packages";
/// The files that say what is to be installed, beside those with `requirements` in their paths and the ending `.lock`.
const LISTS: [&str; 15] = [
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "bun.lockb",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "Pipfile",
    "constraints.txt",
    "environment.yml",
    "environment.yaml",
    "composer.json",
    "Gemfile",
    "go.mod",
];

/// All that was at one place, by paths from there, each folder before what it holds. Only files and links have editions.
type Listing = Vec<(Name, Option<Edition>)>;

/// The folders with packages, and what an editable install needs, as the set-up has left them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Packages {
    pub places: BTreeMap<Name, Listing>,
    /// Pip has installed a copy of a local folder, which no later edit reaches.
    pub has_local_code: bool,
}

/// Whether a change to this file may call for other packages.
pub(crate) fn lists_packages(file: &Path) -> bool {
    LISTS.iter().any(|list| file.ends_with(list))
        || file.extension().is_some_and(|ending| ending == "lock")
        || (file.to_string_lossy().contains("requirements") && is_plain_text(file))
}

/// Whether it has an ending that pip's lists have.
pub(crate) fn is_plain_text(file: &Path) -> bool {
    file.extension()
        .is_some_and(|ending| ending == "txt" || ending == "in")
}

/// Whether an editable install writes this among a project's own files.
fn is_of_an_editable_install(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "egg-info")
        || ["_version.py", "version.py"]
            .iter()
            .any(|name| path.ends_with(name))
}

impl Packages {
    /// Finds those in these places of a worktree.
    pub fn find<'n>(root: &Path, places: impl IntoIterator<Item = &'n Name>) -> Self {
        let mut packages = Self::default();
        for place in places {
            let entries = WalkDir::new(root.join(place)).follow_root_links(false);
            let mut entries = entries.into_iter();
            while let Some(Ok(entry)) = entries.next() {
                let is_a_folder = entry.file_type().is_dir();
                let is_an_installs = entry.depth() == 0 && is_of_an_editable_install(entry.path());
                if is_an_installs || (is_a_folder && has_packages(entry.path())) {
                    packages.add(root, entry.path());
                    if is_a_folder {
                        entries.skip_current_dir();
                    }
                }
            }
        }
        packages
    }

    fn add(&mut self, root: &Path, folder: &Path) {
        let inner = |path: &Path, top| Name::from(path.strip_prefix(top).unwrap_or(path));
        let mut listing = Listing::new();
        for entry in entries_at(folder) {
            let path = entry.path();
            self.has_local_code |= entry.file_type().is_file() && is_of_local_code(path);
            let edition = Edition::at(path).filter(|_| !entry.file_type().is_dir());
            listing.push((inner(path, folder), edition));
        }
        self.places.insert(inner(folder, root), listing);
    }

    /// Reads the list in this folder of notes.
    pub fn read(notes: &Path) -> Self {
        disk::read_note(&notes.join(FILE)).unwrap_or_default()
    }

    /// Replaces the list there.
    pub fn write(&self, notes: &Path) -> Result<()> {
        disk::write_note(&notes.join(FILE), self)
    }

    /// A file that is no longer as the set-up left it. `place_of` says where a folder is now.
    pub fn changed_file(&self, place_of: impl Fn(&Name) -> PathBuf) -> Option<PathBuf> {
        self.places.iter().find_map(|(folder, listing)| {
            let place = place_of(folder);
            let has_changed = |(name, edition): &&(Name, Option<Edition>)| {
                edition.is_some() && Edition::at(&joined(&place, name)) != *edition
            };
            let (name, _) = listing.iter().find(has_changed)?;
            Some(joined(folder, name))
        })
    }

    /// Copies them into the worktree, without what was added to their folders since.
    pub fn copy(&self, place_of: impl Fn(&Name) -> PathBuf, worktree: &Dir) -> io::Result<()> {
        for (folder, listing) in &self.places {
            let place = place_of(folder);
            let (Some(around), Some(top)) = (place.parent(), place.file_name()) else {
                continue;
            };
            let around = disk::open_folder(around)?;
            disk::make_way_to(worktree, Path::new(folder))?;
            for (name, edition) in listing {
                let to = joined(folder, name);
                match edition {
                    Some(_) => disk::copy_entry(&around, &joined(top, name), worktree, &to)?,
                    None => worktree.create_dir_all(to)?,
                }
            }
        }
        Ok(())
    }
}

/// Whether this is pip's record of a folder that it has installed, and not as editable.
fn is_of_local_code(file: &Path) -> bool {
    let read = || serde_json::from_slice::<serde_json::Value>(&fs::read(file).ok()?).ok();
    file.ends_with("direct_url.json")
        && read().is_some_and(|record| {
            record["dir_info"].is_object() && record["dir_info"]["editable"] != true
        })
}
