//! Ignored files that are out of their worktree for the time of a check.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use crossdex_session::{Result, Worktree};
use serde::{Deserialize, Serialize};

use super::disk::{delete_folder, inside, joined, make_way_to, open_folder};
use super::made::Made;
use crate::git::unavailable;
use crate::names::{self, Name};

/// Files that wait in a folder of the host's, each under its number in `names`. Each step may be done again after a kill.
#[derive(Serialize, Deserialize)]
pub(crate) struct Aside {
    names: Vec<Name>,
    folder: PathBuf,
    /// They come back only where nothing has taken their places.
    pub gives_way: bool,
}

impl Aside {
    /// Makes room for these among a worktree's notes. Nothing is moved yet.
    pub fn of(names: Vec<Name>, notes: &Path) -> Result<Self> {
        let folder = tempfile::TempDir::with_prefix_in("aside-", notes).map_err(unavailable)?;
        Ok(Self {
            names,
            folder: folder.keep(),
            gives_way: false,
        })
    }

    /// Where a path of the worktree is meanwhile, if it is among them or inside one.
    pub fn place_of(&self, path: &Name) -> Option<PathBuf> {
        self.names.iter().enumerate().find_map(|(number, name)| {
            let inner = Path::new(path).strip_prefix(name).ok()?;
            Some(joined(self.folder.join(number.to_string()), inner))
        })
    }

    /// Moves them out. For a file that was copied in, the worktree gets a new copy.
    pub fn take(&self, worktree: &Worktree) -> Result<()> {
        let root = open_folder(&worktree.root).map_err(unavailable)?;
        let folder = open_folder(&self.folder).map_err(unavailable)?;
        for (number, name) in self.names.iter().enumerate() {
            let copies = worktree.copied.iter();
            let mut copies = copies.filter(|file| Path::new(file).starts_with(name));
            unless_gone(root.rename(name, &folder, number.to_string()))
                .and_then(|()| {
                    copies.try_for_each(|file| {
                        unless_gone(copy_in(&worktree.repository, &root, file))
                    })
                })
                .map_err(|error| {
                    let name = names::shown(name);
                    unavailable(format!("cannot put the ignored {name} aside: {error}"))
                })?;
        }
        Ok(())
    }

    /// Moves them back, over whatever has taken their places. Gives a warning for each that stays aside.
    pub fn put_back(&self, worktree: &Worktree) -> Vec<String> {
        let mut warnings = Vec::new();
        for (number, name) in self.names.iter().enumerate() {
            let waiting = self.folder.join(number.to_string());
            let is_replaced = self.gives_way && inside(&worktree.root, name).is_some();
            if waiting.symlink_metadata().is_ok()
                && !is_replaced
                && let Err(error) = self.put_one_back(&worktree.root, number, Path::new(name))
            {
                warnings.push(format!(
                    "the ignored {} could not be put back after the check, and is now {}: {error}",
                    names::shown(name),
                    waiting.display()
                ));
            }
        }
        if warnings.is_empty() {
            self.discard();
        }
        warnings
    }

    fn put_one_back(&self, root: &Path, number: usize, name: &Path) -> io::Result<()> {
        let root = open_folder(root)?;
        let folder = open_folder(&self.folder)?;
        // A file or a link may have taken the place of a folder on the way.
        let mut place = PathBuf::new();
        for part in name {
            place.push(part);
            if !root
                .symlink_metadata(&place)
                .is_ok_and(|found| found.is_dir())
            {
                break;
            }
        }
        unless_gone(root.rename(place, &folder, format!("replaced-{number}")))?;
        make_way_to(&root, name)?;
        folder.rename(number.to_string(), &root, name)
    }

    /// Deletes those that have one of these names, so that they do not come back. Files in them that the set-up
    /// has not made go back at once.
    pub fn discard_some(
        &self,
        worktree: &Worktree,
        unwanted: &BTreeSet<Name>,
        made: &Made,
    ) -> io::Result<()> {
        let root = open_folder(&worktree.root)?;
        let folder = open_folder(&self.folder)?;
        for (number, name) in self.names.iter().enumerate() {
            if !unwanted.contains(name) {
                continue;
            }
            let waiting = self.folder.join(number.to_string());
            for inner in made.others_at(&waiting) {
                let place = joined(name, &inner);
                make_way_to(&root, &place)?;
                unless_gone(root.remove_file(&place))?;
                // A link and no move, since the whole folder comes back after an error or a kill.
                folder.hard_link(joined(number.to_string(), &inner), &root, place)?;
            }
            let _ = fs::remove_file(&waiting).or_else(|_| delete_folder(&waiting));
        }
        Ok(())
    }

    /// Deletes what is aside.
    pub fn discard(&self) {
        let _ = delete_folder(&self.folder);
    }
}

fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Copies a file from a checkout into a worktree. A link is not followed, since an agent could have aimed it at anything.
pub(crate) fn copy_in(checkout: &Path, worktree: &Dir, file: &str) -> io::Result<()> {
    let original = checkout.join(file);
    make_way_to(worktree, Path::new(file))?;
    match fs::read_link(&original) {
        Ok(target) => worktree.symlink_contents(original.with_file_name(target), file),
        Err(_) => open_folder(checkout)?.copy(file, worktree, file).map(drop),
    }
}
