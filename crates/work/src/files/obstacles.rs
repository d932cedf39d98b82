//! What stands in the way of changing a checkout's files: anything that only the disk or the index has.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crossdex_session::Result;

use super::disk::inside;
use super::snapshot::update;
use crate::git::{Change, Entry, Git};
use crate::names::{self, Name};

/// The paths on the disk that these changes would destroy. A file that is old or new already is none.
///
/// Files are compared by their content, so no mark in an index hides an edit. It uses `scratch` as an index.
pub(super) fn on_disk(git: &Git, changes: &[Change], scratch: &Path) -> Result<BTreeSet<Name>> {
    let root = &git.folder;
    let going: BTreeSet<_> = changes
        .iter()
        .filter(|change| change.old.is_some())
        .map(|change| Path::new(&change.name))
        .collect();
    // On a disk that ignores case, a file that goes may show under the name of one that comes.
    let going_inodes: BTreeSet<_> = going
        .iter()
        .filter_map(|name| Some(inside(root, name)?.ino()))
        .collect();
    let mut obstacles = BTreeSet::new();
    let mut present = Vec::new();
    for change in changes {
        let name = Path::new(&change.name);
        match inside(root, name) {
            Some(file)
                if file.is_dir() && change.new.as_ref().is_none_or(Entry::is_a_submodule) => {}
            Some(file) if file.is_dir() => obstacles.extend(staying_in(root, name, &going)),
            Some(file)
                if change.old.is_none()
                    && file.nlink() == 1
                    && going_inodes.contains(&file.ino()) => {}
            Some(file) if file.is_file() || file.is_symlink() => present.push(change),
            Some(_) => obstacles.extend([change.name.clone()]),
            None if change.new.is_some() => {
                let is_a_file =
                    |folder: &&Path| inside(root, folder).is_some_and(|found| !found.is_dir());
                let blocker = name.ancestors().skip(1).find(is_a_file);
                obstacles.extend(blocker.filter(|file| !going.contains(file)).map(Name::from));
            }
            None => {}
        }
    }
    let actual = entries_on_disk(git, &present, scratch)?;
    for change in present {
        let actual = actual.get(&change.name);
        if actual != change.old.as_ref() && actual != change.new.as_ref() {
            obstacles.insert(change.name.clone());
        }
    }
    Ok(obstacles)
}

/// The files in a folder that no change removes.
fn staying_in(root: &Path, folder: &Path, going: &BTreeSet<&Path>) -> Option<Name> {
    let found = walkdir::WalkDir::new(root.join(folder));
    found.into_iter().find_map(|entry| {
        let Ok(entry) = entry else {
            return Some(folder.into());
        };
        let name = entry.path().strip_prefix(root).ok()?;
        (!entry.file_type().is_dir() && !going.contains(name)).then(|| name.into())
    })
}

/// The entries that git would make of these files. It stores none of them.
fn entries_on_disk(git: &Git, files: &[&Change], scratch: &Path) -> Result<BTreeMap<Name, Entry>> {
    if files.is_empty() {
        return Ok(BTreeMap::new());
    }
    let git = git.on_new_index(scratch);
    // The old entry tells git how to read line ends, and the mode on a disk that has none.
    let as_they_were: Vec<_> = files
        .iter()
        .map(|change| Change {
            name: change.name.clone(),
            old: None,
            new: change.old.clone().filter(|old| !old.is_a_submodule()),
        })
        .collect();
    git.stage(&as_they_were)?;
    let options = ["--add", "--replace", "--info-only"];
    update(&git, &options, files.iter().map(|change| &change.name))?;
    let listed = git.feed(&["ls-files", "-z", "--stage"], b"")?;
    let entries = names::fields(&listed).filter_map(names::words_and_name);
    Ok(entries
        .filter_map(|(words, name)| Some((name, Entry::new(words.first()?, words.get(1)?)?)))
        .collect())
}

/// The paths among these changes that the user has staged otherwise, or has deleted.
pub(super) fn in_the_index(git: &Git, from: &str, changes: &[Change]) -> Result<BTreeSet<Name>> {
    let wanted: BTreeMap<_, _> = changes
        .iter()
        .map(|change| (&change.name, change))
        .collect();
    let options = ["-z", "--raw", "--no-renames", "--ignore-submodules=none"];
    let staged = git.feed(
        &[&["diff-index", "--cached"][..], &options, &[from]].concat(),
        b"",
    )?;
    let mut obstacles = BTreeSet::new();
    for staged in Change::all_in(&staged) {
        if wanted
            .get(&staged.name)
            .is_some_and(|change| change.new != staged.new)
        {
            obstacles.insert(staged.name);
        }
    }
    let is_missing = |change: &Change| {
        let stays_a_file = [&change.old, &change.new]
            .iter()
            .all(|entry| entry.as_ref().is_some_and(|entry| !entry.is_a_submodule()));
        stays_a_file && inside(&git.folder, &change.name).is_none_or(|found| found.is_dir())
    };
    if changes.iter().any(is_missing) {
        // This leaves out those that a sparse checkout does not have.
        for name in git.names(&["ls-files", "-z", "--deleted"])? {
            if wanted.get(&name).is_some_and(|change| is_missing(change)) {
                obstacles.insert(name);
            }
        }
    }
    Ok(obstacles)
}
