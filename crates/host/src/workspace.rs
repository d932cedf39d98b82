//! Files in and out of a workspace. Every path is opened through its handle, so no link or `..` leads outside.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use sha2::{Digest, Sha256};
use tar::{Archive, EntryType};

/// What DigitalOcean calls every workspace.
const ALIAS: &str = "/workspace";
pub(crate) const LARGEST_TRANSFER: u64 = 500 << 20;

pub(crate) struct Workspace {
    root: PathBuf,
    handle: Dir,
}

fn escapes(path: &Path) -> io::Error {
    io::Error::new(
        ErrorKind::PermissionDenied,
        format!("{:.200} leads outside the workspace", path.display().to_string()),
    )
}

pub(crate) fn too_large() -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, format!("a transfer may be at most {} MiB", LARGEST_TRANSFER >> 20))
}

/// Without `.` and `..`; `None` if it climbs out or is absolute.
fn tidied(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::from("."), |mut tidy, step| match step {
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
    file.rewind().map(|()| (size, format!("{:x}", hasher.finalize())))
}

impl Workspace {
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self { root: root.to_owned(), handle: Dir::open_ambient_dir(root, cap_std::ambient_authority())? })
    }

    pub fn relative(&self, given: &str) -> io::Result<PathBuf> {
        let given = Path::new(given);
        let inside = given.strip_prefix(&self.root).or(given.strip_prefix(ALIAS)).unwrap_or(given);
        tidied(inside).ok_or_else(|| escapes(given))
    }

    /// The full path of something that exists.
    pub fn resolve(&self, given: &str) -> io::Result<PathBuf> {
        Ok(self.root.join(self.handle.canonicalize(self.relative(given)?)?))
    }

    /// Beside the file and then over it, so that a failure leaves the old one whole.
    fn write(&self, path: &Path, content: &mut impl Read, mode: Option<u32>) -> io::Result<()> {
        let path = match self.handle.canonicalize(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => path.to_owned(),
            existing => existing?,
        };
        let earlier = self.handle.metadata(&path).ok();
        if earlier.as_ref().is_some_and(|earlier| earlier.is_dir()) {
            return Err(io::Error::new(
                ErrorKind::IsADirectory,
                format!("{} is a folder; name a file", path.display()),
            ));
        }
        self.create_folder_of(&path)?;
        let staged = path.with_file_name(format!(".upload-{}", uuid::Uuid::new_v4()));
        let mode = mode.or(earlier.map(|earlier| cap_std::fs::PermissionsExt::mode(&earlier.permissions())));
        let mut write = || {
            let mut file = self.handle.create(&staged)?.into_std();
            io::copy(content, &mut file)?;
            mode.map(|mode| file.set_permissions(Permissions::from_mode(mode & 0o777))).transpose()?;
            self.handle.rename(&staged, &self.handle, &path)
        };
        write().inspect_err(|_| drop(self.handle.remove_file(&staged)))
    }

    fn create_folder_of(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        match self.handle.open_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => self.handle.create_dir_all(folder),
            opened => opened.map(drop),
        }
    }

    pub fn put(&self, given: &str, mut content: File, is_archive: bool) -> io::Result<()> {
        let path = self.relative(given)?;
        if !is_archive {
            return self.write(&path, &mut content, None);
        }
        // Once to check it, so that a bad archive changes nothing.
        for writes in [false, true] {
            content.rewind()?;
            let unreadable =
                |error| io::Error::new(ErrorKind::InvalidData, format!("the archive is not a plain tar: {error:.80}"));
            for entry in Archive::new(&mut content).entries()? {
                self.unpack(&mut entry.map_err(|error| unreadable(error.to_string()))?, &path, writes)?;
            }
        }
        Ok(())
    }

    fn unpack(&self, entry: &mut tar::Entry<'_, impl Read>, folder: &Path, writes: bool) -> io::Result<()> {
        let within = |base: &Path, name: &Path| tidied(&base.join(name)).ok_or_else(|| escapes(name));
        let path = within(folder, &within(Path::new("."), &entry.path()?)?)?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Regular if writes => self.write(&path, entry, entry.header().mode().ok()),
            EntryType::Directory if writes => self.create_folder_of(&path.join("inside")),
            EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => Ok(()),
            EntryType::Symlink => {
                // After a name, which may be a link, `..` leads anywhere.
                let mut steps =
                    target.components().skip_while(|step| matches!(step, Component::ParentDir | Component::CurDir));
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
                    self.write(&path, &mut self.handle.open(original)?, entry.header().mode().ok())
                } else {
                    Ok(())
                }
            }
            _ => Err(io::Error::new(ErrorKind::InvalidData, format!("{} is no file, folder or link", path.display()))),
        }
    }

    /// Copies a file, or a tar of a file or folder, into `out`. Links in a tar stay links.
    pub fn get(&self, given: &str, as_archive: bool, out: &mut File) -> io::Result<()> {
        let path = self.resolve(given)?;
        let files = walkdir::WalkDir::new(&path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
        if files.map(|file| file.len()).sum::<u64>() > LARGEST_TRANSFER {
            return Err(too_large());
        }
        if !as_archive && path.is_file() {
            return io::copy(&mut self.handle.open(self.relative(given)?)?, out).map(drop);
        }
        if !as_archive {
            return Err(io::Error::new(ErrorKind::IsADirectory, format!("{given:.200} is not a file; set as_archive")));
        }
        let mut archive = tar::Builder::new(out);
        archive.follow_symlinks(false);
        match path.file_name().filter(|_| !path.is_dir()) {
            Some(name) => archive.append_path_with_name(&path, name)?,
            None => archive.append_dir_all(".", &path)?,
        }
        archive.finish()
    }
}
