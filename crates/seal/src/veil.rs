//! Hides a few files from a program that is not sealed. It gets a mount namespace, and no process stands between.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::Result;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::own_program;

/// The first argument of the process that does it. Each option is a file to hide.
pub(crate) const WORD: &str = "--behind-a-veil";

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

#[cfg(target_os = "linux")]
pub(crate) fn enter(files: &[OsString]) -> Result<()> {
    use std::fs;

    use anyhow::Context;
    use nix::mount::{MsFlags, mount};
    use nix::sched::{CloneFlags, unshare};

    /// ssh refuses these files unless root or the user owns them, and root has no name in a user namespace.
    const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";
    const NONE: Option<&str> = None;

    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    let is_privileged = unshare(CloneFlags::CLONE_NEWNS).is_ok();
    if !is_privileged {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // So that nothing which is mounted here shows outside.
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    for file in files {
        mount(Some("/dev/null"), &**file, NONE, MsFlags::MS_BIND, NONE)
            .with_context(|| format!("cannot hide {}", file.display()))?;
    }
    let listed = fs::read_dir(SSH_SETTINGS).into_iter().flatten().flatten();
    let settings: Vec<_> = listed
        .filter_map(|file| Some((file.path(), fs::read(file.path()).ok()?)))
        .collect();
    if !is_privileged && !settings.is_empty() {
        let tmpfs = Some("tmpfs");
        mount(tmpfs, SSH_SETTINGS, tmpfs, MsFlags::empty(), NONE)?;
        for (file, content) in settings {
            fs::write(&file, content)?;
            fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn enter(_files: &[OsString]) -> Result<()> {
    anyhow::bail!("hiding files needs Linux")
}
