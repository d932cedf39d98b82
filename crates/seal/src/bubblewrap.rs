//! The program that makes a seal, and what it can do on this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;
use tokio::sync::OnceCell;

const ISOLATION: &str = "--unshare-user-try --unshare-pid --unshare-ipc --unshare-uts \
    --unshare-cgroup-try --die-with-parent --cap-drop ALL";

/// What bubblewrap can do here, beside making a seal.
#[derive(Clone, Copy)]
pub struct Support {
    /// It can put a layer for a job's changes over a folder, which stays as it is.
    pub has_layers: bool,
    /// An agent can make a sandbox of its own inside a seal.
    pub can_nest: bool,
}

/// Finds bubblewrap, or says what to install.
pub(crate) fn program() -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "a seal needs Linux");
    which::which("bwrap").ok().context(
        "bwrap is not on the host's PATH; install bubblewrap, as with `apt install bubblewrap`",
    )
}

/// The arguments that every seal has.
pub(crate) fn isolation() -> impl Iterator<Item = &'static str> {
    // Without it, root can make no user namespace, and so Codex no sandbox.
    let for_root = rustix::process::geteuid()
        .is_root()
        .then_some(["--cap-add", "CAP_SETFCAP"]);
    ISOLATION
        .split_whitespace()
        .chain(for_root.into_iter().flatten())
}

/// Tries bubblewrap, with layers in this folder. Once it has worked it is not tried again.
pub async fn support(folder: &Path) -> Result<Support> {
    static SUPPORT: OnceCell<Support> = OnceCell::const_new();
    let program = program()?;
    let trials = async || {
        if let Err(said) = trial(&program, &[], &["true"]).await {
            bail!(
                "bubblewrap does not work here ({said:.300}); it needs user namespaces, which a container or AppArmor may forbid"
            );
        }
        let path = program.to_string_lossy();
        let nested = "--unshare-user --unshare-net --ro-bind / / true".split(' ');
        let nested: Vec<_> = [&*path].into_iter().chain(nested).collect();
        Ok(Support {
            has_layers: has_layers(&program, folder).await.is_ok(),
            can_nest: trial(&program, &[], &nested).await.is_ok(),
        })
    };
    SUPPORT.get_or_try_init(trials).await.copied()
}

async fn has_layers(program: &Path, folder: &Path) -> Result<()> {
    let scratch = tempfile::Builder::new()
        .prefix("trial-")
        .tempdir_in(folder)?;
    let [lower, upper, work] =
        ["lower", "upper", "work"].map(|name| format!("{}/{name}", scratch.path().display()));
    // Removing a folder of the lower layer needs all that a disk may lack.
    let inner = format!("{lower}/inner");
    [&inner, &upper, &work]
        .into_iter()
        .try_for_each(fs::create_dir_all)?;
    let layer = ["--overlay-src", &lower, "--overlay", &upper, &work, &lower];
    let script = r#"rmdir "$0" && mkdir "$0""#;
    let outcome = trial(program, &layer, &["sh", "-c", script, &inner]).await;
    // The kernel leaves it with no permissions, and empty.
    let _ = fs::remove_dir(format!("{work}/work"));
    outcome.map_err(anyhow::Error::msg)
}

/// Runs a command in a seal that shows the whole disk. The error is what it said.
async fn trial(program: &Path, mounts: &[&str], command: &[&str]) -> Result<(), String> {
    let ran = Command::new(program)
        .args(isolation())
        .args("--unshare-net --ro-bind / / --proc /proc --dev /dev".split(' '))
        .args(mounts)
        .args(command)
        .current_dir("/")
        .stdin(Stdio::null())
        .output()
        .await
        .map_err(|error| error.to_string())?;
    if ran.status.success() {
        return Ok(());
    }
    Err(String::from_utf8_lossy(&ran.stderr).trim().to_owned())
}
