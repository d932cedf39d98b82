//! Hides a few files from a program that is not sealed. It gets a mount namespace, and no process stands between.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::Result;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::namespace::{self, Owner};
use crate::own_program;

/// The first argument of the process that does it. Each option is a file to hide.
pub(crate) const WORD: &str = "--behind-a-veil";
/// ssh refuses these files unless root or the user owns them, and root has no name in a user namespace.
const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";

/// Whether this system lets crossdex hide files. It is tried once.
pub async fn is_possible() -> bool {
    static IS_POSSIBLE: OnceCell<bool> = OnceCell::const_new();
    let trial = async || {
        let Ok(own) = own_program::path() else {
            return false;
        };
        let mut trial = Command::new(&own);
        trial.arg(WORD).arg(&own).stdin(Stdio::null());
        trial.output().await.is_ok_and(|ran| ran.status.success())
    };
    *IS_POSSIBLE.get_or_init(trial).await
}

/// The same command with these files hidden, where that is possible. It must have all its variables set.
pub async fn around(inner: Command, mut files: Vec<PathBuf>) -> Command {
    files.retain(|file| file.is_file());
    let own = match own_program::path() {
        Ok(own) if !files.is_empty() && own.is_file() && is_possible().await => own,
        _ => return inner,
    };
    let inner = inner.as_std();
    let mut command = Command::new(own);
    command
        .arg(WORD)
        .args(files)
        .arg("--")
        .arg(inner.get_program())
        .args(inner.get_args())
        .env_clear()
        .envs(crate::variables::of(inner));
    if let Some(folder) = inner.get_current_dir() {
        command.current_dir(folder);
    }
    command
}

pub(crate) fn enter(files: &[OsString]) -> Result<()> {
    let owner = namespace::enter()?;
    for file in files {
        namespace::mount(None, file.as_ref(), None)?;
    }
    let listed = fs::read_dir(SSH_SETTINGS).into_iter().flatten().flatten();
    let settings: Vec<_> = listed
        .filter_map(|file| Some((file.path(), fs::read(file.path()).ok()?)))
        .collect();
    if owner == Owner::TheUser && !settings.is_empty() {
        namespace::mount(Some("tmpfs"), SSH_SETTINGS.as_ref(), None)?;
        for (file, content) in settings {
            fs::write(&file, content)?;
            fs::set_permissions(file, PermissionsExt::from_mode(0o644))?;
        }
    }
    Ok(())
}
