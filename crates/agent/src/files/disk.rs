//! Files that the host itself reads at somebody else's word.
//!
//! The store's own files are never among them: a process that closes any descriptor of a file loses
//! SQLite's locks on it, and another process then deletes the write-ahead log from under the host.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt as _, OpenOptions, OpenOptionsExt as _};
use rustix::fs::OFlags;

const ENDINGS: [&str; 5] = ["", "-wal", "-shm", "-journal", ".lock"];
/// Or opening a pipe would wait for its writer.
const WITHOUT_WAITING: i32 = OFlags::NONBLOCK.bits().cast_signed();

/// A file's device and inode, which are the same under any name.
pub type Identity = (u64, u64);

/// The files of a SQLite store. PostgreSQL has none here.
#[derive(Clone, Default)]
pub struct StoreFiles(Vec<PathBuf>);

/// The error for a path that is one of the store's files.
pub fn is_the_stores() -> io::Error {
    let message = "this is one of the session store's own files; `crossdex store backup` makes a copy of the store";
    io::Error::new(ErrorKind::PermissionDenied, message)
}

fn identity(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl StoreFiles {
    /// The files of this SQLite store, or none.
    pub fn beside(store: Option<&Path>) -> Self {
        let with = |file: &Path, ending| {
            PathBuf::from_iter([[file.as_os_str(), ending].join("".as_ref())])
        };
        Self(
            store
                .into_iter()
                .flat_map(|file| ENDINGS.map(|ending| with(file, ending.as_ref())))
                .collect(),
        )
    }

    /// Where they are, or would be.
    pub fn paths(&self) -> &[PathBuf] {
        &self.0
    }

    /// Whether this is one of them.
    pub fn has(&self, file: Identity) -> bool {
        self.0.iter().any(|own| identity(own) == Some(file))
    }

    /// Whether a file of this name in this folder would be one of them, even if it is not there
    /// now.
    pub fn has_name(&self, folder: Identity, name: &std::ffi::OsStr) -> bool {
        self.0.iter().any(|own| {
            own.file_name() == Some(name) && own.parent().and_then(identity) == Some(folder)
        })
    }

    /// Opens an ordinary file, which was found to be `seen` a moment ago.
    pub fn open_with(
        &self,
        seen: Identity,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<File> {
        if self.has(seen) {
            return Err(is_the_stores());
        }
        let file = open()?;
        let opened = file.metadata()?;
        if self.has((opened.dev(), opened.ino())) {
            // It was swapped in meanwhile. Only closing it would do harm.
            std::mem::forget(file);
            return Err(is_the_stores());
        }
        if opened.is_file() {
            Ok(file)
        } else {
            Err(io::Error::new(
                ErrorKind::InvalidInput,
                "it is not an ordinary file",
            ))
        }
    }

    /// No link or `..` in the path leads out of the folder.
    pub fn open_inside(&self, folder: &Dir, path: &Path) -> io::Result<File> {
        let seen = folder.metadata(path)?;
        let open = || {
            folder.open_with(
                path,
                OpenOptions::new().read(true).custom_flags(WITHOUT_WAITING),
            )
        };
        self.open_with((seen.dev(), seen.ino()), || Ok(open()?.into_std()))
    }

    /// Opens a file for reading, unless it is one of them.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let seen = path.metadata()?;
        self.open_with((seen.dev(), seen.ino()), || {
            File::options()
                .read(true)
                .custom_flags(WITHOUT_WAITING)
                .open(path)
        })
    }
}

/// Reads a whole file that is no longer than `most` bytes.
pub fn read_up_to(file: File, most: u64) -> io::Result<Vec<u8>> {
    if file.metadata()?.len() > most {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it is over {} MiB", most >> 20),
        ));
    }
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes).map(|_| bytes)
}
