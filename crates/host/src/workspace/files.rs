//! Files in and out of a workspace. Every path is opened through its handle, so no link or `..`
//! leads outside.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt};
use crossdex_agent::disk::{Identity, StoreFiles, is_the_stores};
use sha2::{Digest, Sha256};
use tar::{Archive, EntryType, Header};

/// What DigitalOcean calls every workspace.
const ALIAS: &str = "/workspace";
pub(crate) const LARGEST_TRANSFER: u64 = 500 << 20;

/// An open handle on a session's folder.
pub(crate) struct Workspace {
    root: PathBuf,
    handle: Dir,
    store: StoreFiles,
}

fn identity(file: &cap_std::fs::Metadata) -> Identity {
    (file.dev(), file.ino())
}

fn escapes(path: &Path) -> io::Error {
    io::Error::new(
        ErrorKind::PermissionDenied,
        format!(
            "{:.200} leads outside the workspace",
            path.display().to_string()
        ),
    )
}

pub(crate) fn too_large() -> io::Error {
    io::Error::new(
        ErrorKind::FileTooLarge,
        format!("a transfer may be at most {} MiB", LARGEST_TRANSFER >> 20),
    )
}

/// Without `.` and `..`; `None` if it climbs out or is absolute.
fn tidied(path: &Path) -> Option<PathBuf> {
    path.components()
        .try_fold(PathBuf::from("."), |mut tidy, step| match step {
            Component::Normal(name) => Some(tidy.join(name)),
            Component::CurDir => Some(tidy),
            Component::ParentDir if tidy != Path::new(".") => tidy.pop().then_some(tidy),
            _ => None,
        })
}

/// Leaves the file at its start.
pub(crate) fn digest(file: &mut File) -> io::Result<(u64, String)> {
    let mut hasher = Sha256::new();
    file.rewind()?;
    let size = io::copy(file, &mut hasher)?;
    file.rewind()
        .map(|()| (size, format!("{:x}", hasher.finalize())))
}

impl Workspace {
    /// Opens the workspace at this folder.
    pub fn open(root: &Path, store: StoreFiles) -> io::Result<Self> {
        Ok(Self {
            root: root.to_owned(),
            handle: Dir::open_ambient_dir(root, cap_std::ambient_authority())?,
            store,
        })
    }

    /// Opens a file inside it for reading.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        self.store.open_inside(&self.handle, path)
    }

    fn check_replaceable(&self, path: &Path) -> io::Result<()> {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        match (self.handle.metadata(folder), path.file_name()) {
            (Ok(folder), Some(name)) if self.store.has_name(identity(&folder), name) => {
                Err(is_the_stores())
            }
            _ => Ok(()),
        }
    }

    /// The path inside it that a client's path means, or a refusal.
    pub fn relative(&self, given: &str) -> io::Result<PathBuf> {
        let given = Path::new(given);
        let inside = given
            .strip_prefix(&self.root)
            .or(given.strip_prefix(ALIAS))
            .unwrap_or(given);
        tidied(inside).ok_or_else(|| escapes(given))
    }

    /// The full path of something that exists.
    pub fn resolve(&self, given: &str) -> io::Result<PathBuf> {
        Ok(self
            .root
            .join(self.handle.canonicalize(self.relative(given)?)?))
    }

    /// Beside the file and then over it, so that a failure leaves the old one whole.
    fn write(&self, path: &Path, content: &mut impl Read, mode: Option<u32>) -> io::Result<()> {
        let path = match self.handle.canonicalize(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => path.to_owned(),
            existing => existing?,
        };
        self.check_replaceable(&path)?;
        let earlier = self.handle.metadata(&path).ok();
        if earlier.as_ref().is_some_and(|earlier| earlier.is_dir()) {
            return Err(io::Error::new(
                ErrorKind::IsADirectory,
                format!("{} is a folder; name a file", path.display()),
            ));
        }
        self.create_folder_of(&path)?;
        let staged = path.with_file_name(format!(".upload-{}", uuid::Uuid::new_v4()));
        let mode = mode
            .or(earlier.map(|earlier| cap_std::fs::PermissionsExt::mode(&earlier.permissions())));
        let mut write = || {
            let mut file = self.handle.create(&staged)?.into_std();
            io::copy(content, &mut file)?;
            mode.map(|mode| file.set_permissions(Permissions::from_mode(mode & 0o777)))
                .transpose()?;
            self.handle.rename(&staged, &self.handle, &path)
        };
        write().inspect_err(|_| drop(self.handle.remove_file(&staged)))
    }

    fn create_folder_of(&self, path: &Path) -> io::Result<()> {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        match self.handle.open_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => self.handle.create_dir_all(folder),
            opened => opened.map(drop),
        }
    }

    /// Writes a file there, or unpacks an archive.
    pub fn put(&self, given: &str, mut content: File, is_archive: bool) -> io::Result<()> {
        let path = self.relative(given)?;
        if !is_archive {
            return self.write(&path, &mut content, None);
        }
        // Once to check it, so that a bad archive changes nothing.
        for writes in [false, true] {
            content.rewind()?;
            let unreadable = |error| {
                io::Error::new(
                    ErrorKind::InvalidData,
                    format!("the archive is not a plain tar: {error:.80}"),
                )
            };
            for entry in Archive::new(&mut content).entries()? {
                self.unpack(
                    &mut entry.map_err(|error| unreadable(error.to_string()))?,
                    &path,
                    writes,
                )?;
            }
        }
        Ok(())
    }

    fn unpack(
        &self,
        entry: &mut tar::Entry<'_, impl Read>,
        folder: &Path,
        writes: bool,
    ) -> io::Result<()> {
        let within =
            |base: &Path, name: &Path| tidied(&base.join(name)).ok_or_else(|| escapes(name));
        let path = within(folder, &within(Path::new("."), &entry.path()?)?)?;
        self.check_replaceable(&path)?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Regular if writes => self.write(&path, entry, entry.header().mode().ok()),
            EntryType::Directory if writes => self.create_folder_of(&path.join("inside")),
            EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => Ok(()),
            EntryType::Symlink => {
                // After a name, which may be a link, `..` leads anywhere.
                let mut steps = target
                    .components()
                    .skip_while(|step| matches!(step, Component::ParentDir | Component::CurDir));
                if steps.any(|step| step == Component::ParentDir) {
                    return Err(escapes(&target));
                }
                let parent = path.parent().unwrap_or(&path);
                within(parent, &target)?;
                if !writes {
                    return Ok(());
                }
                self.create_folder_of(&path)?;
                within(&self.handle.canonicalize(parent)?, &target)?;
                let _ = self.handle.remove_file(&path);
                self.handle.symlink(&target, &path)
            }
            EntryType::Link => {
                let original = within(folder, &within(Path::new("."), &target)?)?;
                if writes {
                    self.write(
                        &path,
                        &mut self.open_file(&original)?,
                        entry.header().mode().ok(),
                    )
                } else {
                    Ok(())
                }
            }
            _ => Err(io::Error::new(
                ErrorKind::InvalidData,
                format!("{} is no file, folder or link", path.display()),
            )),
        }
    }

    /// Copies a file, or a tar of a file or folder, into `out`. Links in a tar stay links. Returns
    /// what it left out of the tar: the store's own files, and whatever is no file, folder or link.
    pub fn get(&self, given: &str, as_archive: bool, out: &mut File) -> io::Result<Vec<PathBuf>> {
        let path = Path::new(".").join(self.handle.canonicalize(self.relative(given)?)?);
        let is_folder = self.handle.metadata(&path)?.is_dir();
        if !as_archive && is_folder {
            return Err(io::Error::new(
                ErrorKind::IsADirectory,
                format!("{given:.200} is not a file; set as_archive"),
            ));
        }
        if self.store.has(identity(&self.handle.metadata(&path)?)) {
            return Err(is_the_stores());
        }
        let entries = self.walk(&path)?;
        if entries.iter().map(|(_, entry)| entry.len()).sum::<u64>() > LARGEST_TRANSFER {
            return Err(too_large());
        }
        if !as_archive {
            return io::copy(&mut self.open_file(&path)?, out).map(|_| Vec::new());
        }
        let base = if is_folder {
            &path
        } else {
            path.parent().unwrap_or(&path)
        };
        let mut archive = tar::Builder::new(out);
        let mut left_out = Vec::new();
        for (path, entry) in entries {
            let name = Path::new(".").join(path.strip_prefix(base).unwrap_or(&path));
            if !self.pack(&mut archive, &path, &name, &entry)? {
                left_out.push(name);
            }
        }
        archive.finish().map(|()| left_out)
    }

    /// The path and all below it, each folder before what it holds.
    fn walk(&self, path: &Path) -> io::Result<Vec<(PathBuf, cap_std::fs::Metadata)>> {
        let mut found = Vec::new();
        let mut waiting = vec![path.to_owned()];
        while let Some(path) = waiting.pop() {
            let entry = self.handle.symlink_metadata(&path)?;
            if entry.is_dir() {
                for inner in self.handle.read_dir(&path)? {
                    waiting.push(path.join(inner?.file_name()));
                }
            }
            found.push((path, entry));
        }
        Ok(found)
    }

    /// False if it is left out.
    fn pack(
        &self,
        archive: &mut tar::Builder<&mut File>,
        path: &Path,
        name: &Path,
        entry: &cap_std::fs::Metadata,
    ) -> io::Result<bool> {
        let mut header = Header::new_gnu();
        header.set_mode(entry.mode() & 0o7777);
        header.set_mtime(entry.mtime().try_into().unwrap_or(0));
        header.set_uid(entry.uid().into());
        header.set_gid(entry.gid().into());
        header.set_size(0);
        if entry.is_dir() {
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, name, io::empty())?;
        } else if entry.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, name, self.handle.read_link_contents(path)?)?;
        } else if entry.is_file() && !self.store.has(identity(entry)) {
            header.set_entry_type(EntryType::Regular);
            // It may grow or shrink meanwhile, so its size is that of what was read.
            let mut content = self.open_file(path)?.take(LARGEST_TRANSFER);
            let mut writer = archive.append_writer(&mut header, name)?;
            io::copy(&mut content, &mut writer)?;
            writer.finish()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
