//! Taking a checkout's files from one tree to another, together with the refs that say so.
//!
//! Git first writes the new files into a folder of their own, where a full disk or a failing filter
//! harms nothing. Only then are they renamed into place, so each file is always whole. A note in the
//! state folder covers those renames: after a kill, the next command does the switch again.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::Dir;
use crossdex_session::{Error, Result, Variables};
use rustix::fs::Access;
use serde::{Deserialize, Serialize};

use super::disk::{self, IndexLock, Stamp, inside};
use super::obstacles;
use crate::git::{Change, Git, RefLock, RefMove, unavailable};
use crate::names::{self, Name};

/// The folder at the top of a checkout where new files wait. It must be on the same disk as they will be.
const STAGING: &str = ".crossdex-staging";
/// In a repository's records: the note on a switch that has begun to change files.
const NOTE: &str = "switch";
/// Beside it, a link to the staging folder, for as long as there is one.
const LITTER: &str = "staging";
const TRIES_TO_FINISH: u32 = 10;

/// One change of a checkout's files.
#[derive(Serialize, Deserialize)]
pub(crate) struct Switch {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// The folder that a session works in. It stays even if it is left empty.
    pub workspace: PathBuf,
    pub from: String,
    pub to: String,
    /// The branch that must be checked out. With one, the checkout's index follows the files.
    pub branch: Option<String>,
    pub moves: Vec<RefMove>,
    /// A sparse checkout gets only the files that its patterns name, as from git's own merge.
    pub stays_sparse: bool,
    /// What users call it, as in "the merge of docs into main".
    pub deed: String,
}

/// What came of a switch. Unless it is done, nothing has changed.
pub(crate) enum Switched {
    Done,
    /// These hold something that it would destroy.
    InTheWay(BTreeSet<Name>),
    /// Another git did something meanwhile, as these words say. It may work on a fresh look.
    Overtaken(String),
}

/// The right to move a repository's branches and to switch its checkouts' files.
pub(crate) struct Repository {
    /// Holds the note on a switch under way.
    folder: PathBuf,
    _lock: File,
}

impl Repository {
    fn folder_of(records: &Path, common_dir: &Path) -> PathBuf {
        disk::folder_for(records, "repository", common_dir)
    }

    /// Waits for whoever else has it.
    pub fn lock(records: &Path, common_dir: &Path) -> Result<Self> {
        let folder = Self::folder_of(records, common_dir);
        let lock = disk::lock(&folder.join("lock")).map_err(unavailable)?;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    /// Finishes a switch that a kill or an error has cut short, and says so. With none it takes no lock.
    pub fn finish_cut_switch(
        records: &Path,
        common_dir: &Path,
        variables: &Variables,
    ) -> Result<Option<String>> {
        let folder = Self::folder_of(records, common_dir);
        if !folder.join(NOTE).exists() && !folder.join(LITTER).is_symlink() {
            return Ok(None);
        }
        Self::lock(records, common_dir)?.finish(variables)
    }

    fn note(&self) -> PathBuf {
        self.folder.join(NOTE)
    }

    /// The same, for the holder of the lock.
    pub fn finish(&self, variables: &Variables) -> Result<Option<String>> {
        self.clear_staging();
        let Ok(noted) = fs::read(self.note()) else {
            return Ok(None);
        };
        let said = match serde_json::from_slice::<Switch>(&noted) {
            Ok(switch) if switch.root.is_dir() && switch.git_dir.is_dir() => {
                let deed = &switch.deed;
                let outcome = self.do_again(&switch, variables).map_err(|error| {
                    Error::Unavailable(format!(
                        "{deed} was cut short, and cannot be finished yet: {error}"
                    ))
                })?;
                Some(format!("{deed} was cut short, and {outcome}"))
            }
            _ => None,
        };
        let _ = fs::remove_file(self.note());
        Ok(said)
    }

    fn do_again(&self, switch: &Switch, variables: &Variables) -> Result<String> {
        let git = Git::at(variables, &switch.root, Some(&switch.git_dir))?;
        drop(IndexLock::take(&switch.git_dir.join("index")));
        let mut reason = String::new();
        for tries in 1..=TRIES_TO_FINISH {
            let switched = if has_moved_on(&git, &switch.moves)? {
                Switched::Done
            } else {
                self.switch(&git, switch)?
            };
            reason = match switched {
                Switched::Done => return Ok("is finished now".to_owned()),
                Switched::InTheWay(files) => format!("{} changed", names::listed(files)),
                Switched::Overtaken(reason) => reason,
            };
            std::thread::sleep(Duration::from_millis(5) * tries);
        }
        let root = switch.root.display();
        Ok(format!(
            "is given up, since {reason} meanwhile. Some of its files may be in {root} as uncommitted changes"
        ))
    }

    /// Does the switch in the checkout that `git` is at.
    pub fn switch(&self, git: &Git, switch: &Switch) -> Result<Switched> {
        let staging = switch.root.join(STAGING);
        std::os::unix::fs::symlink(&staging, self.folder.join(LITTER)).map_err(unavailable)?;
        let switched = self.switch_through(git, switch, &staging);
        self.clear_staging();
        let _ = fs::remove_file(switch.git_dir.join(NEW_INDEX));
        switched
    }

    fn clear_staging(&self) {
        if let Ok(staging) = fs::read_link(self.folder.join(LITTER)) {
            let _ = disk::delete_folder(&staging);
            let _ = fs::remove_file(self.folder.join(LITTER));
        }
    }

    fn switch_through(&self, git: &Git, switch: &Switch, staging: &Path) -> Result<Switched> {
        let root = &switch.root;
        let changes = git.changes(&switch.from, &switch.to)?;
        let index = switch.git_dir.join("index");
        let stamps = || -> Vec<_> {
            let files = changes
                .iter()
                .filter_map(|change| inside(root, &change.name));
            let files = files.filter(|file| !file.is_dir());
            files.map(|file| Stamp::of(&file)).collect()
        };
        let (stamps_before, index_before) = (stamps(), Stamp::at(&index));
        let mut in_the_way = obstacles::on_disk(git, &changes, &self.folder.join("index"))?;
        if switch.branch.is_some() {
            in_the_way.extend(obstacles::in_the_index(git, &switch.from, &changes)?);
        }
        if !in_the_way.is_empty() {
            return Ok(Switched::InTheWay(in_the_way));
        }
        check_is_writable(root, &changes)?;
        self.stage(git, switch, &changes, staging)?;

        let overtaken = |reason: &str| Ok(Switched::Overtaken(reason.to_owned()));
        let refs = match RefLock::take(git, &switch.moves, &format!("crossdex: {}", switch.deed)) {
            Err(Error::Conflict(reason)) => return overtaken(&reason),
            taken => taken?,
        };
        let mut index_lock = None;
        if switch.branch.is_some() {
            // Git has locked HEAD with the branch, so this now stays true.
            if git.current_branch()? != switch.branch {
                return overtaken("another branch was checked out");
            }
            index_lock = IndexLock::take(&index).map_err(unavailable)?;
            if index_lock.is_none() {
                return overtaken(&format!(
                    "another git has {}",
                    index.with_extension("lock").display()
                ));
            }
            if Stamp::at(&index) != index_before {
                return overtaken("another git changed the index");
            }
        }
        if stamps() != stamps_before {
            return overtaken("the files changed");
        }

        let note = serde_json::to_vec(switch).map_err(unavailable)?;
        disk::replace(&self.note(), &note).map_err(unavailable)?;
        let cut_short = |error: &dyn std::fmt::Display| {
            let deed = &switch.deed;
            Error::Unavailable(format!(
                "{deed} was cut short ({error}); the next command finishes it"
            ))
        };
        put_in_place(switch, &changes).map_err(|error| cut_short(&error))?;
        if index_lock.is_some() {
            fs::rename(switch.git_dir.join(NEW_INDEX), &index)
                .map_err(|error| cut_short(&error))?;
        }
        refs.commit().map_err(|error| cut_short(&error))?;
        let _ = fs::remove_file(self.note());
        if index_lock.take().is_some() {
            // A rename changes a file's stamp.
            let _ = git.attempt(
                &["update-index", "-q", "--ignore-submodules", "--refresh"],
                b"",
            );
        }
        Ok(Switched::Done)
    }

    /// Has git write the changed files into an empty folder, and the index that goes with them.
    fn stage(&self, git: &Git, switch: &Switch, changes: &[Change], staging: &Path) -> Result<()> {
        let files = staging.join("files");
        disk::delete_folder(staging)
            .and_then(|()| fs::create_dir_all(&files))
            .and_then(|()| fs::write(staging.join(".gitignore"), "*"))
            .map_err(unavailable)?;
        let git = if switch.branch.is_some() {
            let new_index = switch.git_dir.join(NEW_INDEX);
            let _ = fs::remove_file(new_index.with_extension("lock"));
            disk::copy_index(&switch.git_dir.join("index"), &new_index).map_err(unavailable)?;
            git.on_index(&new_index)
        } else {
            let git = git.on_new_index(&self.folder.join("index"));
            git.run(&["read-tree", &switch.from])?;
            git
        };
        let mut git = git.on_files(&files);
        if !switch.stays_sparse {
            git = git.with_setting("core.sparseCheckout", "false");
        }
        git.run(&["read-tree", "-m", "-u", &switch.from, &switch.to])?;
        // Git writes no file that is staged already, or outside the patterns. An old one must not stay on the disk.
        let is_still_needed = |change: &&Change| {
            change.new.as_ref().is_some_and(|new| !new.is_a_submodule())
                && inside(&files, &change.name).is_none()
                && inside(&switch.root, &change.name).is_some()
        };
        let needed = names::as_input(
            changes
                .iter()
                .filter(is_still_needed)
                .map(|change| &change.name),
        );
        if !needed.is_empty() {
            git.feed(
                &[
                    "checkout-index",
                    "--ignore-skip-worktree-bits",
                    "-z",
                    "--stdin",
                ],
                &needed,
            )?;
        }
        Ok(())
    }
}

/// Beside a checkout's index, the one that is to replace it.
const NEW_INDEX: &str = "crossdex-index";

/// Whether the refs have been where the moves take them.
fn has_moved_on(git: &Git, moves: &[RefMove]) -> Result<bool> {
    for RefMove { name, to, .. } in moves {
        match git.commit_of(name)? {
            Some(tip) if git.is_ancestor(to, &tip)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

fn check_is_writable(root: &Path, changes: &[Change]) -> Result<()> {
    let folder_of = |change: &Change| {
        let mut folders = Path::new(&change.name).ancestors().skip(1);
        let nearest =
            folders.find(|folder| inside(root, folder).is_some_and(|found| found.is_dir()));
        root.join(nearest.unwrap_or(Path::new("")))
    };
    for folder in changes.iter().map(folder_of).collect::<BTreeSet<_>>() {
        if let Err(error) = rustix::fs::access(&folder, Access::WRITE_OK) {
            let folder = folder.display();
            return Err(Error::Conflict(format!(
                "cannot change the files in {folder}: {error}"
            )));
        }
    }
    Ok(())
}

/// Deletes the files that go, and renames the staged ones into place.
fn put_in_place(switch: &Switch, changes: &[Change]) -> io::Result<()> {
    let root = &switch.root;
    let top = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
    for change in changes.iter().filter(|change| change.new.is_none()) {
        let name = Path::new(&change.name);
        match inside(root, name) {
            // A submodule that has files stays, as git leaves it.
            Some(found) if found.is_dir() => drop(top.remove_dir(name)),
            Some(_) => top.remove_file(name)?,
            None => {}
        }
        for folder in name.ancestors().skip(1) {
            if folder == Path::new("")
                || root.join(folder) == switch.workspace
                || top.remove_dir(folder).is_err()
            {
                break;
            }
        }
    }
    let files = Path::new(STAGING).join("files");
    for change in changes.iter().filter(|change| change.new.is_some()) {
        let name = Path::new(&change.name);
        let Some(staged) = inside(root, files.join(name)) else {
            continue;
        };
        match (inside(root, name), staged.is_dir()) {
            (Some(found), true) if found.is_dir() => continue,
            (Some(_), true) => top.remove_file(name)?,
            // It holds only empty folders by now.
            (Some(found), false) if found.is_dir() => top.remove_dir_all(name)?,
            _ => {}
        }
        top.create_dir_all(Path::new(".").join(name.parent().unwrap_or(name)))?;
        top.rename(files.join(name), &top, name)?;
    }
    Ok(())
}
