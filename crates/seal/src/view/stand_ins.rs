//! Preparing a folder that a sealed program can write. Nothing in it is believed, and no link in it followed.

use std::io::{self, ErrorKind};
use std::path::Path;

use cap_std::fs::Dir;

/// What must be at a path in such a folder.
pub(super) enum Wanted<'a> {
    Folder,
    /// Any file, to mount another on.
    File,
    Text(&'a [u8]),
    Link(&'a Path),
}

/// Makes sure that `path` inside `stand_in` is as wanted. Whatever else is in the way is removed.
pub(super) fn prepare(stand_in: &Path, path: &Path, wanted: &Wanted<'_>) -> io::Result<()> {
    let mut folder = Dir::open_ambient_dir(stand_in, cap_std::ambient_authority())?;
    for name in path.parent().into_iter().flatten() {
        make(&folder, name.as_ref(), &Wanted::Folder)?;
        folder = folder.open_dir(name)?;
    }
    make(
        &folder,
        path.file_name().unwrap_or_default().as_ref(),
        wanted,
    )
}

fn make(folder: &Dir, name: &Path, wanted: &Wanted<'_>) -> io::Result<()> {
    if let Ok(found) = folder.symlink_metadata(name) {
        let is_right = match *wanted {
            Wanted::Folder => found.is_dir(),
            Wanted::File => found.is_file(),
            Wanted::Text(text) => {
                found.is_file() && found.len() == text.len() as u64 && folder.read(name)? == text
            }
            Wanted::Link(target) => folder
                .read_link_contents(name)
                .is_ok_and(|own| own == target),
        };
        match is_right {
            true => return Ok(()),
            false if found.is_dir() => folder.remove_dir_all(name)?,
            false => folder.remove_file(name)?,
        }
    }
    let made = match *wanted {
        Wanted::Folder => folder.create_dir(name),
        Wanted::File => folder.write(name, b""),
        Wanted::Text(text) => folder.write(name, text),
        Wanted::Link(target) => folder.symlink_contents(target, name),
    };
    match made {
        // Another start of the same seal was quicker.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}
