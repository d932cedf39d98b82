//! Where config and state live, and how files get there.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// What the name of a staged file starts with.
const STAGED: &str = ".crossdex-staged-";

use crate::variables::variable;

pub const VARIABLE: &str = "CROSSDEX_HOME";

/// Where the config file is.
pub fn config_file() -> Option<PathBuf> {
    Some(folder(dirs::config_dir())?.join("config.toml"))
}

/// Made on first use.
pub fn state() -> Result<PathBuf> {
    let state = state_path().context("there is no home folder; set CROSSDEX_HOME")?;
    create_private_folder(&state)?;
    Ok(std::path::absolute(state)?)
}

pub(crate) fn state_path() -> Option<PathBuf> {
    folder(dirs::state_dir().or_else(dirs::data_local_dir))
}

fn folder(platform: Option<PathBuf>) -> Option<PathBuf> {
    variable(VARIABLE)
        .map(PathBuf::from)
        .or_else(|| Some(platform?.join("crossdex")))
}

/// Makes a folder that only its user can open.
pub fn create_private_folder(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// A file to take a lock on.
pub fn open_lock(path: &Path) -> Result<File> {
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// A file with mode 0600 beside `path`, to be renamed onto it so that no reader sees half of it.
pub fn staged(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    let stage = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        remove_abandoned(folder);
        let mut file = NamedTempFile::with_prefix_in(STAGED, folder)?;
        file.as_file().lock()?;
        file.write_all(content).map(|()| file)
    };
    stage().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes the staged files that a killed command has left, which may hold keys. One in use is locked, or still empty.
fn remove_abandoned(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(STAGED)
            && entry.metadata().is_ok_and(|file| file.len() > 0)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Writes a file that only its user can read.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    staged(path, content)?
        .persist(path)
        .map(drop)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// A path in the config file, which must not depend on the current folder.
pub fn full_path(written: &str) -> Result<PathBuf> {
    let written = Path::new(written.trim());
    let path = written
        .strip_prefix("~")
        .ok()
        .and_then(|rest| Some(dirs::home_dir()?.join(rest)))
        .unwrap_or(written.to_owned());
    ensure!(
        path.is_absolute(),
        "{} in the config file must start with / or ~/",
        path.display()
    );
    Ok(path)
}

/// Nodes with the same id keep their agents' records in the same place.
pub fn id(state: &Path) -> Result<String> {
    made_once(&state.join("home-id"), || {
        Ok(uuid::Uuid::new_v4().to_string())
    })
    .map(|id| id.trim().to_owned())
}

/// The text of a file, which is made if it is not there. If two processes start at once, both get
/// the first one's.
pub fn made_once(path: &Path, content: impl FnOnce() -> Result<String>) -> Result<String> {
    if !path.exists() {
        match staged(path, content()?.as_bytes())?.persist_noclobber(path) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                return Err(failed.into());
            }
            _ => {}
        }
    }
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn staged_file_of_a_killed_command_goes_and_one_in_use_stays() {
        let folder = tempfile::tempdir().unwrap();
        let keys = folder.path().join("keys.json");
        let in_use = staged(&keys, b"in use").unwrap();
        let (file, abandoned) = staged(&keys, b"abandoned").unwrap().keep().unwrap();
        drop(file);
        write_private(&keys, b"new").unwrap();
        assert!(in_use.path().exists() && !abandoned.exists());
    }
}
