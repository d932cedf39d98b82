//! Bystanders: untracked files that no turn has touched. They never enter the repository.
//!
//! A turn may come to change one, and its undo then needs the file as it was. So small ones are
//! copied beside the notes before each turn, and only a copy that turns out to be needed goes to git.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crossdex_session::Result;

use super::apart::Snapshot;
use super::disk::{self, Stamp, inside};
use super::snapshot::{Files, Moment, update};
use crate::git::unavailable;
use crate::names::{self, Name};

const LARGEST_COPY: u64 = 1 << 20;
const MOST_BYTES_COPIED: u64 = 16 << 20;
const MOST_COPIES: usize = 2000;

/// The trees between which a turn's own changes lie.
pub(crate) struct Span {
    pub before: String,
    pub after: String,
    /// Files that the turn may have changed, and that its undo cannot restore.
    pub not_kept: BTreeSet<Name>,
}

impl Files {
    fn copies(&self) -> PathBuf {
        self.folder.join("copies")
    }

    /// Makes bystanders of all untracked files, as those that a worktree's set-up or a check has made, but for these.
    pub fn overlook_untracked(&mut self, but_for: &[String]) -> Result<()> {
        let others = ["ls-files", "-z", "--others", "--exclude-standard"];
        for name in self.checkout.git.names(&others)? {
            let shown = names::shown(&name);
            if !self.copied.contains(&name)
                && !but_for
                    .iter()
                    .any(|kept| kept == shown.trim_end_matches('/'))
            {
                self.overlook(name);
            }
        }
        self.notes.write(&self.folder)
    }

    /// The bystanders' names.
    pub fn bystanders(&self) -> impl Iterator<Item = &Name> {
        self.notes.bystanders.keys()
    }

    /// Notes what the end of the turn must know, and copies the bystanders that are small enough.
    pub fn prepare_for_turn(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.notes.turn_began = Some(SystemTime::now());
        self.notes.ignored = self.ignored()?.into_iter().collect();
        let root = self.checkout.root().to_owned();
        self.notes
            .bystanders
            .retain(|name, stamp| Stamp::at(&root.join(name)) == Some(*stamp));
        if !self.is_a_worktree {
            for name in snapshot.apart.keys() {
                self.overlook(name.clone());
            }
        }
        let wanted = worth_copying(&self.notes.bystanders);
        let copies = self.copies();
        if self.notes.copies.is_empty() {
            disk::delete_folder(&copies).map_err(unavailable)?;
        }
        // Old ones go first, so that no link among them is followed.
        self.notes.copies.retain(|name, stamp| {
            let is_current = wanted.get(name) == Some(stamp);
            if !is_current && inside(&copies, name).is_some() {
                let _ = fs::remove_file(copies.join(name));
            }
            is_current
        });
        for (name, stamp) in wanted {
            if !self.notes.copies.contains_key(&name)
                && copy(&root, &copies, Path::new(&name)).is_ok()
            {
                self.notes.copies.insert(name, stamp);
            }
        }
        self.notes.write(&self.folder)
    }

    /// Reads the files at a turn's end, and adds to the tree of its start what that left out.
    ///
    /// `until` is when the turn was last heard of, if that is a while ago. Later changes may be the user's.
    pub fn look_back(
        &mut self,
        before: &str,
        until: Option<SystemTime>,
    ) -> Result<(Span, Snapshot)> {
        let root = self.checkout.root().to_owned();
        let mut restorable = BTreeSet::new();
        let mut not_kept = BTreeSet::new();
        for (name, stamp) in &self.notes.bystanders {
            if Stamp::at(&root.join(name)) == Some(*stamp) {
                continue;
            }
            if self.notes.copies.get(name) == Some(stamp) {
                restorable.insert(name.clone());
            } else {
                not_kept.insert(name.clone());
            }
        }
        let snapshot = self.look_with(Moment::InATurn, restorable.clone())?;
        let new_apart = snapshot
            .apart
            .keys()
            .filter(|name| !self.notes.bystanders.contains_key(*name));
        not_kept.extend(new_apart.cloned());
        for name in snapshot.apart.keys() {
            not_kept.extend(restorable.take(name));
        }

        // What the turn did not do, or cannot take back, is the same in both trees.
        let git = &self.checkout.git;
        let mut not_the_turns = git.changes(before, &snapshot.tree)?;
        not_the_turns.retain(|change| {
            let name = &change.name;
            if until.is_some_and(|until| has_changed_since(&root.join(name), until)) {
                restorable.remove(name);
                not_kept.insert(name.clone());
                return true;
            }
            let was_there = self.notes.bystanders.contains_key(name) || self.was_ignored(name);
            change.old.is_none() && was_there && !restorable.contains(name)
        });
        let scratch = self.scratch("before");
        let mut before = git.overlay(before, &not_the_turns, &scratch)?;
        if !restorable.is_empty() {
            let git = git.on_new_index(&scratch).on_files(&self.copies());
            git.run(&["read-tree", &before])?;
            update(&git, &["--add", "--replace"], &restorable)?;
            before = git.text(&["write-tree"])?;
        }
        let span = Span {
            before,
            after: snapshot.tree.clone(),
            not_kept,
        };
        Ok((span, snapshot))
    }
}

/// The smallest of these files, up to the limits.
fn worth_copying(bystanders: &BTreeMap<Name, Stamp>) -> BTreeMap<Name, Stamp> {
    let mut smallest: Vec<_> = bystanders
        .iter()
        .filter(|(name, stamp)| stamp.size <= LARGEST_COPY && !name.as_bytes().ends_with(b"/"))
        .collect();
    smallest.sort_by_key(|(_, stamp)| stamp.size);
    let mut bytes = 0;
    let fits = |(_, stamp): &(&Name, &Stamp)| {
        bytes += stamp.size;
        bytes <= MOST_BYTES_COPIED
    };
    smallest
        .into_iter()
        .take(MOST_COPIES)
        .take_while(fits)
        .map(|(name, stamp)| (name.clone(), *stamp))
        .collect()
}

/// Copies a file or a link. Neither path may lead out of its folder.
fn copy(root: &Path, copies: &Path, name: &Path) -> io::Result<()> {
    disk::make_folder(copies)?;
    let from = disk::open_folder(root)?;
    let to = disk::open_folder(copies)?;
    disk::make_way_to(&to, name)?;
    let _ = to.remove_file(name).or_else(|_| to.remove_dir_all(name));
    disk::copy_entry(&from, name, &to, name)
}

fn has_changed_since(file: &Path, time: SystemTime) -> bool {
    let Ok(time) = time.duration_since(SystemTime::UNIX_EPOCH) else {
        return false;
    };
    let time = (time.as_secs().cast_signed(), time.subsec_nanos().into());
    Stamp::at(file).is_some_and(|stamp| stamp.changed > time)
}
