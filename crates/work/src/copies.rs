//! Checkpoints of a folder that is in no git checkout: copies of all that it holds, among the session's records.
//!
//! ```text
//! steps/STEP ──▶ objects/LISTING ──▶ objects/CONTENT …
//! ```
//!
//! An object is named for its hash, so a copy stores only what has changed.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::files::{Stamp, lock, make_folder, open_folder, replace};

/// A file that changed later than so many seconds ago may change again with the same stamp.
const SECONDS_TO_SETTLE: i64 = 2;

/// The most that one copy may hold.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub entries: usize,
    pub bytes: u64,
}

/// What is at one path.
#[derive(PartialEq, Serialize, Deserialize)]
enum Node {
    Folder { mode: u32 },
    File { mode: u32, content: String },
    Link(OsString),
}

/// By path, so that a folder comes before what is in it.
type Listing = BTreeMap<OsString, Node>;
/// The content of each file as it was at the last copy.
type Known = BTreeMap<OsString, (Stamp, String)>;

/// One session's copies. Only one value exists at a time.
pub(crate) struct Copies {
    folder: PathBuf,
    _lock: File,
}

fn step_in(folder: &Path, step: &str) -> PathBuf {
    folder.join(format!("steps/{:.32x}", Sha256::digest(step)))
}

/// The listing and the size that a step's file names.
fn read_step(file: &Path) -> Option<(String, u64)> {
    let text = fs::read_to_string(file).ok()?;
    let (listing, size) = text.split_once(' ')?;
    Some((listing.to_owned(), size.parse().ok()?))
}

/// All that is in a folder, unless that is too much.
fn entries_of(root: &Path, room: Room) -> io::Result<Vec<(OsString, fs::Metadata)>> {
    let mut entries = Vec::new();
    let mut bytes = 0;
    for entry in walkdir::WalkDir::new(root).min_depth(1) {
        let (found, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Err(error)
                if error
                    .io_error()
                    .is_some_and(|error| error.kind() == ErrorKind::NotFound)
                    && error.depth() > 0 =>
            {
                continue;
            }
            found => found?,
        };
        bytes += if found.is_file() { found.len() } else { 0 };
        if entries.len() >= room.entries || bytes > room.bytes {
            return Err(io::Error::new(
                ErrorKind::FileTooLarge,
                format!(
                    "it has over {} files or {} MiB",
                    room.entries,
                    room.bytes >> 20
                ),
            ));
        }
        let name = entry.path().strip_prefix(root).map_err(io::Error::other)?;
        entries.push((name.into(), found));
    }
    Ok(entries)
}

impl Copies {
    /// Waits for any other use of the copies in this folder.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        let lock = lock(&folder.join("lock"))?;
        make_folder(&folder.join("steps"))?;
        make_folder(&folder.join("objects"))?;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    /// The size of a step's copy in this folder, if it has one.
    pub fn size_of(folder: &Path, step: &str) -> Option<u64> {
        read_step(&step_in(folder, step)).map(|(_, size)| size)
    }

    fn object(&self, hash: &str) -> PathBuf {
        self.folder.join("objects").join(hash)
    }

    fn store(&self, mut source: impl Read) -> io::Result<String> {
        let mut new = tempfile::NamedTempFile::new_in(self.folder.join("objects"))?;
        let mut hasher = Sha256::new();
        let mut piece = vec![0; 64 << 10];
        while let length @ 1.. = source.read(&mut piece)? {
            hasher.update(&piece[..length]);
            new.write_all(&piece[..length])?;
        }
        let hash = format!("{:x}", hasher.finalize());
        new.persist(self.object(&hash))?;
        Ok(hash)
    }

    /// Copies the folder as it is now. Sockets and devices are left out.
    pub fn make(&self, step: &str, root: &Path, room: Room) -> io::Result<()> {
        let entries = entries_of(root, room)?;
        let folder = open_folder(root)?;
        let stamps = self.folder.join("stamps");
        let known: Known =
            postcard::from_bytes(&fs::read(&stamps).unwrap_or_default()).unwrap_or_default();
        let settled = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs()
            .cast_signed()
            - SECONDS_TO_SETTLE;
        let mut now_known = Known::new();
        let mut listing = Listing::new();
        let mut size = 0;
        for (name, found) in entries {
            let mode = found.mode() & 0o777;
            let stamp = Stamp::of(&found);
            let node = match known.get(&name) {
                _ if found.is_dir() => Ok(Node::Folder { mode }),
                _ if found.is_symlink() => folder
                    .read_link_contents(&name)
                    .map(|to| Node::Link(to.into())),
                _ if !found.is_file() => continue,
                Some((then, content)) if *then == stamp && self.object(content).exists() => {
                    Ok(Node::File {
                        mode,
                        content: content.clone(),
                    })
                }
                _ => self
                    .store_file(&folder, &name, stamp)
                    .map(|content| Node::File { mode, content }),
            };
            let node = match node {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                node => node.map_err(|error| {
                    io::Error::new(error.kind(), format!("{}: {error}", name.display()))
                })?,
            };
            if let Node::File { content, .. } = &node {
                size += stamp.size;
                if stamp.changed.0 < settled {
                    now_known.insert(name.clone(), (stamp, content.clone()));
                }
            }
            listing.insert(name, node);
        }
        if now_known != known {
            replace(
                &stamps,
                &postcard::to_stdvec(&now_known).map_err(io::Error::other)?,
            )?;
        }
        let listing = self.store(&postcard::to_stdvec(&listing).map_err(io::Error::other)?[..])?;
        replace(
            &step_in(&self.folder, step),
            format!("{listing} {size}").as_bytes(),
        )
    }

    /// It follows no link out of the folder, waits for no pipe, and reads no more than the file had.
    fn store_file(&self, folder: &Dir, name: &OsString, stamp: Stamp) -> io::Result<String> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
        self.store(folder.open_with(name, &options)?.take(stamp.size))
    }

    fn listing_at(&self, file: &Path) -> io::Result<Listing> {
        let (hash, _) = read_step(file).ok_or(ErrorKind::NotFound)?;
        postcard::from_bytes(&fs::read(self.object(&hash))?).map_err(io::Error::other)
    }

    /// Gives a folder exactly a step's files. `now` is the step that has those which it holds, unless it is empty.
    pub fn restore(&self, step: &str, now: Option<&str>, root: &Path) -> io::Result<()> {
        let listing = |step| self.listing_at(&step_in(&self.folder, step));
        let wanted = listing(step)?;
        let present = now.map(listing).transpose()?.unwrap_or_default();
        let folder = open_folder(root)?;
        let set_mode = |name, mode| folder.set_permissions(name, Permissions::from_mode(mode));
        for (name, node) in &present {
            if let Node::Folder { mode } = node
                && mode & 0o700 != 0o700
            {
                set_mode(name, mode | 0o700)?;
            }
        }
        for (name, node) in present.iter().rev() {
            match (node, wanted.get(name)) {
                (Node::Folder { .. }, Some(Node::Folder { .. })) => {}
                (Node::Folder { .. }, _) => folder.remove_dir_all(name)?,
                (_, other) if other == Some(node) => {}
                _ => folder.remove_file(name)?,
            }
        }
        for (name, node) in wanted
            .iter()
            .filter(|(name, node)| present.get(*name) != Some(node))
        {
            match node {
                Node::Folder { .. } => folder.create_dir_all(name)?,
                Node::Link(to) => folder.symlink_contents(to, name)?,
                Node::File { mode, content } => {
                    let mut file =
                        folder.open_with(name, OpenOptions::new().write(true).create_new(true))?;
                    io::copy(&mut File::open(self.object(content))?, &mut file)?;
                    file.set_permissions(Permissions::from_mode(*mode))?;
                }
            }
        }
        for (name, node) in wanted.iter().rev() {
            if let Node::Folder { mode } = node {
                set_mode(name, *mode)?;
            }
        }
        Ok(())
    }

    /// Deletes these steps' copies, and all that only they held.
    pub fn delete(&self, steps: &[String]) -> io::Result<()> {
        let deleted = steps
            .iter()
            .filter(|step| fs::remove_file(step_in(&self.folder, step)).is_ok());
        if deleted.count() == 0 {
            return Ok(());
        }
        let mut used = HashSet::new();
        for step in fs::read_dir(self.folder.join("steps"))? {
            let file = step?.path();
            if read_step(&file).is_some_and(|(listing, _)| used.insert(OsString::from(listing))) {
                used.extend(
                    self.listing_at(&file)?
                        .into_values()
                        .filter_map(|node| match node {
                            Node::File { content, .. } => Some(content.into()),
                            Node::Folder { .. } | Node::Link(_) => None,
                        }),
                );
            }
        }
        for object in fs::read_dir(self.folder.join("objects"))? {
            let object = object?;
            if !used.contains(&object.file_name()) {
                fs::remove_file(object.path())?;
            }
        }
        Ok(())
    }

    /// Takes over all of another session's copies, with no more room on the disk.
    pub fn inherit(&self, parent: &Self) -> io::Result<()> {
        for kind in ["objects", "steps"] {
            for entry in fs::read_dir(parent.folder.join(kind))? {
                let entry = entry?;
                fs::hard_link(entry.path(), self.folder.join(kind).join(entry.file_name()))?;
            }
        }
        Ok(())
    }
}
