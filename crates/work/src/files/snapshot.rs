//! What a checkout holds just now, as a git tree.
//!
//! It is read through an index of ours, which is kept, so that git reads only the files that have
//! changed. `git add` is not used: it would run git inside any repository that an agent has made,
//! with that one's config.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;

use crossdex_session::{Error, Result, Worktree};

use super::apart::{Apart, Found, Snapshot, set_apart};
use super::checkout::Checkout;
use super::disk::{self, IndexLock, Stamp, inside};
use super::notes::Notes;
use crate::git::{Change, Git, unavailable};
use crate::names::{self, Name};

/// One checkout's files, with the host's notes on them. Only one exists at a time for one folder of notes.
pub(crate) struct Files {
    pub checkout: Checkout,
    /// Where the notes are.
    pub(super) folder: PathBuf,
    pub(super) notes: Notes,
    /// Where to look for untracked files.
    pub(super) scope: String,
    /// The host's own files and folders that are in the checkout. No snapshot may hold them, nor an undo change them.
    hosts: Vec<PathBuf>,
    /// Ignored files that were copied into a worktree. They are never committed.
    pub(super) copied: BTreeSet<Name>,
    /// It is a job's worktree, where every new file is work.
    pub(super) is_a_worktree: bool,
    /// It is a manifest's workspace, where every new file is work too.
    is_the_hosts: bool,
    _lock: File,
}

/// Where the host keeps its own files.
pub(crate) struct HostsFiles<'w> {
    pub state: PathBuf,
    pub store: &'w [PathBuf],
}

impl HostsFiles<'_> {
    /// Those that are in this folder, by their paths from there.
    pub fn within(&self, folder: &Path) -> Vec<PathBuf> {
        let all = self.store.iter().chain([&self.state]);
        all.filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_owned()))
            .collect()
    }
}

/// When a look at the files is taken, which says whose a new untracked file is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    /// It is the user's.
    BetweenTurns,
    /// It is the agent's. The end of a turn counts too.
    InATurn,
}

impl Files {
    /// Waits for any other use of the notes in `folder`.
    pub fn open(
        checkout: Checkout,
        folder: PathBuf,
        hosts: &HostsFiles<'_>,
        workspace: &Path,
        worktree: Option<&Worktree>,
    ) -> Result<Self> {
        let lock = disk::lock(&folder.join("lock")).map_err(unavailable)?;
        let root = checkout.root();
        // In a home folder that is a repository, other programs write all the time.
        let home = checkout.git.users_variables().get(OsStr::new("HOME"));
        let is_a_home = home.is_some_and(|home| Path::new(home).starts_with(root))
            || checkout.git.settings.get("status.showuntrackedfiles") == Some("no");
        let scope = match workspace.strip_prefix(root).ok().and_then(Path::to_str) {
            Some(inner) if is_a_home && worktree.is_none() && !inner.is_empty() => inner,
            _ => ".",
        };
        let is_the_hosts = worktree.is_none() && root.starts_with(&hosts.state);
        let copied = worktree.iter().flat_map(|worktree| &worktree.copied);
        Ok(Self {
            notes: Notes::read(&folder),
            scope: scope.to_owned(),
            hosts: hosts.within(root),
            copied: copied.map(Name::from).collect(),
            is_a_worktree: worktree.is_some(),
            is_the_hosts,
            checkout,
            folder,
            _lock: lock,
        })
    }

    /// Where the notes are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A file of ours for short use, such as an index.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn index(&self) -> PathBuf {
        self.folder.join("index")
    }

    /// Whether the checkout's own index had a conflict at the last look.
    pub fn has_conflict(&self) -> bool {
        self.notes.has_conflict
    }

    /// The files that git ignores, but for those that were copied in.
    pub fn ignored(&self) -> Result<Vec<Name>> {
        let mut ignored = self.checkout.ignored(&self.scope)?;
        ignored.retain(|name| !self.copied.contains(name));
        Ok(ignored)
    }

    /// Reads the files. It changes neither the checkout's own index nor any ref.
    pub fn look(&mut self, moment: Moment) -> Result<Snapshot> {
        self.look_with(moment, BTreeSet::new())
    }

    /// The same, and these files are in the tree even if they are untracked or ignored.
    pub fn look_with(&mut self, moment: Moment, wanted: BTreeSet<Name>) -> Result<Snapshot> {
        let before = self.notes.clone();
        let snapshot = self.read(moment, wanted.clone()).or_else(|_| {
            // `git gc` may have taken objects that only our index names.
            self.notes = before.clone();
            self.notes.index = None;
            self.read(moment, wanted)
        })?;
        if self.notes != before {
            self.notes.write(&self.folder)?;
        }
        Ok(snapshot)
    }

    fn read(&mut self, moment: Moment, mut wanted: BTreeSet<Name>) -> Result<Snapshot> {
        let git = self.checkout.git.on_index(&self.index());
        let _ = fs::remove_file(self.index().with_extension("lock"));
        let theirs = Stamp::at(&self.checkout.index());
        if theirs.is_none() || theirs != self.notes.index || !self.index().exists() {
            self.copy_their_index(&git)?;
            self.notes.index = theirs;
            wanted.extend(self.notes.touched.iter().cloned());
        }
        let (mut changed, mut untracked) = self.list(&git)?;
        for own in &self.hosts {
            changed.retain(|change| !Path::new(&change.name).starts_with(own));
            untracked.retain(|name| !Path::new(name).starts_with(own));
        }
        let mut found = Found::default();
        for change in changed {
            self.note(change.name, &mut found);
        }
        if moment == Moment::BetweenTurns && !self.is_a_worktree {
            self.notes.bystanders.clear();
        }
        for name in untracked {
            if !wanted.contains(&name)
                && !self.copied.contains(&name)
                && self.is_work(&name, moment)
            {
                wanted.insert(name);
            }
        }
        for name in wanted {
            if let Some(repository) = name.as_bytes().strip_suffix(b"/") {
                found
                    .apart
                    .insert(names::name(repository), Apart::Repository);
            } else if inside(self.checkout.root(), &name).is_some_and(|file| !file.is_dir()) {
                self.note(name.clone(), &mut found);
                if !self.is_a_worktree {
                    self.notes.touched.insert(name);
                }
            }
        }
        set_apart(&git, &mut found)?;
        // An index's checksum is half the cost of writing it. `write-tree` writes it again, and adds one for other programs.
        let quick = git.clone().with_setting("index.skipHash", "true");
        update(&quick, &["--force-remove"], &found.removed)?;
        update(
            &quick,
            &["--add", "--remove", "--replace"],
            found.written.keys(),
        )?;
        let git = if self.is_a_worktree { git } else { quick };
        Ok(Snapshot {
            tree: git.text(&["write-tree"])?,
            apart: found.apart,
        })
    }

    /// Makes our index a copy of the checkout's, without the marks that make git overlook a change.
    fn copy_their_index(&mut self, git: &Git) -> Result<()> {
        let _ = fs::remove_file(self.index());
        self.notes.has_conflict = false;
        if !self.checkout.index().exists() {
            return Ok(());
        }
        // A copy that a kill has cut must never count as ours.
        let copy = self.scratch("copy");
        disk::copy_index(&self.checkout.index(), &copy).map_err(unavailable)?;
        let git = git.on_index(&copy);
        let _ = fs::remove_file(copy.with_extension("lock"));
        let is_sparse = git.settings.is_on("core.sparsecheckout");
        let listed = git.feed(&["ls-files", "-z", "-v"], b"")?;
        let mut assumed = Vec::new();
        let mut skipped = Vec::new();
        for field in names::fields(&listed).filter(|field| !field.starts_with(b"H ")) {
            let [mark, _, name @ ..] = field else {
                continue;
            };
            let name = names::name(name);
            self.notes.has_conflict |= *mark == b'M';
            if mark.is_ascii_lowercase() {
                assumed.push(name.clone());
            }
            if mark.eq_ignore_ascii_case(&b's')
                && !is_sparse
                && inside(&git.folder, &name).is_some()
            {
                skipped.push(name);
            }
        }
        update(&git, &["--no-assume-unchanged"], &assumed)?;
        update(&git, &["--no-skip-worktree"], &skipped)?;
        fs::rename(copy, self.index()).map_err(unavailable)
    }

    /// The tracked files that may have changed, and the untracked ones.
    fn list(&self, git: &Git) -> Result<(Vec<Change>, Vec<Name>)> {
        let others = [
            "ls-files",
            "-z",
            "--others",
            "--exclude-standard",
            "--",
            &self.scope,
        ];
        thread::scope(|scope| {
            let untracked = thread::Builder::new().spawn_scoped(scope, || git.names(&others));
            let changed = changed_files(git)?;
            let untracked = untracked.map_err(unavailable)?.join();
            Ok((
                changed,
                untracked.map_err(|_| unavailable("a thread failed"))??,
            ))
        })
    }

    /// Whether an untracked file goes into the snapshot. One of the user's that does not becomes a bystander.
    fn is_work(&mut self, name: &Name, moment: Moment) -> bool {
        if self.is_the_hosts || self.notes.touched.contains(name) {
            return true;
        }
        if moment == Moment::BetweenTurns && !self.is_a_worktree {
            self.overlook(name.clone());
            return false;
        }
        let stamp = Stamp::at(&self.checkout.root().join(name));
        match self.notes.bystanders.get(name) {
            Some(known) if self.is_a_worktree => Some(*known) != stamp,
            // One with no copy cannot be restored, so git has no use for it.
            Some(known) => Some(*known) != stamp && self.notes.copies.contains_key(name),
            None => self.is_a_worktree || !self.was_ignored(name),
        }
    }

    /// Makes a bystander of a file as it is now.
    pub(super) fn overlook(&mut self, name: Name) {
        if let Some(stamp) = Stamp::at(&self.checkout.root().join(&name)) {
            self.notes.bystanders.insert(name, stamp);
        }
    }

    /// Whether the file was there when the turn began, and git ignored it then.
    pub(super) fn was_ignored(&self, name: &Name) -> bool {
        let ignored = &self.notes.ignored;
        let is_an_ignored_folder = |folder: &Path| ignored.contains(folder.join("").as_os_str());
        let is_new = || {
            let made = inside(self.checkout.root(), name).and_then(|file| file.created().ok());
            made.is_some() && made > self.notes.turn_began
        };
        ignored.contains(name)
            || (Path::new(name).ancestors().any(is_an_ignored_folder) && !is_new())
    }

    fn note(&self, name: Name, found: &mut Found) {
        let root = self.checkout.root();
        match inside(root, &name) {
            Some(file) if file.is_file() && File::open(root.join(&name)).is_err() => {
                found.apart.insert(name, Apart::Unreadable);
            }
            Some(file)
                if file.is_file()
                    || file.is_symlink()
                    || root.join(&name).join(".git").exists() =>
            {
                found.written.insert(name, file);
            }
            _ => found.removed.push(name),
        }
    }

    /// Makes our index the checkout's own, unless another git has changed that since the last look.
    pub fn share_index(&mut self) -> Result<()> {
        let theirs = self.checkout.index();
        let copy = theirs.with_extension("crossdex");
        disk::copy_index(&self.index(), &copy).map_err(unavailable)?;
        let lock = IndexLock::take(&theirs).map_err(unavailable)?;
        if lock.is_none() || Stamp::at(&theirs) != self.notes.index {
            let lock = theirs.with_extension("lock");
            return Err(Error::Conflict(format!(
                "another git is at work in the worktree. If none is, delete {}",
                lock.display()
            )));
        }
        fs::rename(copy, &theirs).map_err(unavailable)?;
        self.notes.index = Stamp::at(&theirs);
        self.notes.write(&self.folder)
    }
}

fn changed_files(git: &Git) -> Result<Vec<Change>> {
    let arguments = [
        "diff-files",
        "-z",
        "--raw",
        "--no-renames",
        "--ignore-submodules=dirty",
    ];
    Ok(Change::all_in(&git.feed(&arguments, b"")?))
}

/// Runs `update-index` on these files, if there are any.
pub(super) fn update<'n>(
    git: &Git,
    options: &[&str],
    files: impl IntoIterator<Item = &'n Name>,
) -> Result<()> {
    let input = names::as_input(files);
    if input.is_empty() {
        return Ok(());
    }
    let arguments = [&["update-index"], options, &["-z", "--stdin"]].concat();
    git.feed(&arguments, &input).map(drop)
}
