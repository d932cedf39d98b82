//! Plain work on the disk that a kill must not leave half done.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::git::unavailable;

/// What is in a lock on git's index that is ours.
const OUR_LOCK: &str = "crossdex";

/// What changes whenever a file does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub size: u64,
    pub inode: u64,
    /// In seconds and nanoseconds. No program can set it back.
    pub changed: (i64, i64),
}

impl Stamp {
    /// The stamp of a file with this metadata.
    pub fn of(file: &Metadata) -> Self {
        Self {
            size: file.len(),
            inode: file.ino(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// The stamp of the file at this path, if there is one.
    pub fn at(path: &Path) -> Option<Self> {
        Some(Self::of(&path.symlink_metadata().ok()?))
    }
}

/// What is at this place in a folder. `None` if nothing is, or the way there leads through a link.
pub(crate) fn inside(root: &Path, name: impl AsRef<Path>) -> Option<Metadata> {
    let name = name.as_ref();
    let file = root.join(name).symlink_metadata().ok()?;
    let mut folders = name.ancestors().skip(1);
    let is_a_link = |folder: &Path| folder != Path::new("") && root.join(folder).is_symlink();
    (!folders.any(is_a_link)).then_some(file)
}

/// The folder among the host's records for the thing of this kind at this path.
pub(crate) fn folder_for(records: &Path, kind: &str, path: &Path) -> PathBuf {
    let hash = Sha256::digest(path.as_os_str().as_encoded_bytes());
    records.join(format!("{kind}-{hash:.16x}"))
}

/// Makes a folder that only its owner can open.
pub(crate) fn make_folder(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
}

/// Reads a value that [`write_note`] has written.
pub(crate) fn read_note<T: DeserializeOwned>(file: &Path) -> Option<T> {
    postcard::from_bytes(&fs::read(file).ok()?).ok()
}

/// Replaces a file among the host's notes with this value.
pub(crate) fn write_note(file: &Path, value: &impl Serialize) -> crossdex_session::Result<()> {
    let bytes = postcard::to_stdvec(value).map_err(unavailable)?;
    make_folder(file.parent().unwrap_or(file))
        .and_then(|()| replace(file, &bytes))
        .map_err(unavailable)
}

/// Opens a folder so that no path in it can lead out of it.
pub(crate) fn open_folder(folder: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(folder, cap_std::ambient_authority())
}

/// Makes the folders on the way to this place.
pub(crate) fn make_way_to(root: &Dir, place: &Path) -> io::Result<()> {
    root.create_dir_all(Path::new(".").join(place.parent().unwrap_or(place)))
}

/// Copies a file, or a link as it is.
pub(crate) fn copy_entry(from: &Dir, name: &Path, to: &Dir, new_name: &Path) -> io::Result<()> {
    match from.read_link_contents(name) {
        Ok(target) => to.symlink_contents(target, new_name),
        Err(_) => from.copy(name, to, new_name).map(drop),
    }
}

/// The two paths as one, with no slash at its end if `inner` is empty.
pub(crate) fn joined(place: impl AsRef<Path>, inner: impl AsRef<Path>) -> PathBuf {
    place.as_ref().join(inner).components().collect()
}

/// Waits for the lock in this file, which is made if need be. It is held until the result is dropped.
pub(crate) fn lock(file: &Path) -> io::Result<File> {
    file.parent().map(make_folder).transpose()?;
    let lock = File::options().create(true).append(true).open(file)?;
    lock.lock().map(|()| lock)
}

/// Replaces a file whole. Only the holder of a lock may call it.
pub(crate) fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let new = file.with_extension("new");
    fs::write(&new, bytes).and_then(|()| fs::rename(&new, file))
}

/// Copies an index. Git reads a file whole if it is as new as the index, so the copy keeps the time.
pub(crate) fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut original = File::open(from)?;
    let _ = fs::remove_file(to);
    let mut copy = File::create(to)?;
    io::copy(&mut original, &mut copy)?;
    copy.set_modified(original.metadata()?.modified()?)
}

/// Git's own lock on an index.
pub(crate) struct IndexLock(PathBuf);

impl IndexLock {
    /// `None` while another git has it. One that a killed host left is taken over.
    pub fn take(index: &Path) -> io::Result<Option<Self>> {
        let path = index.with_extension("lock");
        // A link is made with its content in one step.
        match std::os::unix::fs::symlink(OUR_LOCK, &path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            Err(_) if !fs::read_link(&path).is_ok_and(|owner| owner == Path::new(OUR_LOCK)) => {
                Ok(None)
            }
            _ => Ok(Some(Self(path))),
        }
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Deletes a folder with all that is in it, read-only folders too. One that is gone already is no error.
pub fn delete_folder(folder: &Path) -> io::Result<()> {
    let deleted = fs::remove_dir_all(folder).or_else(|_| {
        allow_writing(folder);
        fs::remove_dir_all(folder)
    });
    match deleted {
        Err(_) if matches!(folder.try_exists(), Ok(false)) => Ok(()),
        deleted => deleted,
    }
}

fn allow_writing(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            folders.extend(entries.map(|entry| entry.path()));
        }
    }
}
