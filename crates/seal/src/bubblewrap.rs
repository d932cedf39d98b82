//! The program that makes a seal, and what it can do on this machine.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::layers::{self, Layer, Layering};

const ISOLATION: &str = "--unshare-user-try --unshare-pid --unshare-ipc --unshare-uts \
    --unshare-cgroup-try --die-with-parent --cap-drop ALL";

/// What can be done here, beside making a seal.
#[derive(Clone, Copy)]
pub struct Support {
    /// `None` if no layer can be put over a cache.
    pub layering: Option<Layering>,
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
        if let Err(said) = trial(Vec::new(), &program, &[], &["true"]).await {
            bail!(
                "bubblewrap does not work here ({said:.300}); it needs user namespaces, which a container or AppArmor may forbid"
            );
        }
        let path = program.to_string_lossy();
        let nested = "--unshare-user --unshare-net --ro-bind / / true".split(' ');
        let nested: Vec<_> = [&*path].into_iter().chain(nested).collect();
        let mut layering = None;
        for way in [Layering::Bubblewrap, Layering::Ourselves] {
            if layering.is_none() && try_layer(&program, folder, way).await.is_ok() {
                layering = Some(way);
            }
        }
        Ok(Support {
            layering,
            can_nest: trial(Vec::new(), &program, &[], &nested).await.is_ok(),
        })
    };
    SUPPORT.get_or_try_init(trials).await.copied()
}

async fn try_layer(program: &Path, folder: &Path, layering: Layering) -> Result<()> {
    let scratch = tempfile::Builder::new()
        .prefix("trial-")
        .tempdir_in(folder)?;
    let layer = Layer {
        cache: scratch.path().join("cache"),
        folder: scratch.path().to_owned(),
        keeps_changes: true,
    };
    // Replacing a folder of the cache needs all that a disk may lack.
    let inner = layer.cache.join("inner");
    fs::create_dir_all(&inner)?;
    let command = [
        "sh",
        "-c",
        r#"rmdir "$0" && mkdir "$0""#,
        &inner.to_string_lossy(),
    ];
    let arguments = layer.arguments(layering)?;
    let start = layers::start_of_command(Some(layering), &[layer])?;
    let outcome = trial(start, program, &arguments, &command).await;
    // The kernel leaves it with no permissions.
    let _ = fs::set_permissions(
        scratch.path().join("work/work"),
        PermissionsExt::from_mode(0o700),
    );
    outcome.map_err(anyhow::Error::msg)
}

/// Runs a command in a seal that shows the whole disk. `line` is what stands before bubblewrap. The error is what it said.
async fn trial(
    mut line: Vec<OsString>,
    program: &Path,
    mounts: &[OsString],
    command: &[&str],
) -> Result<(), String> {
    line.push(program.into());
    let ran = Command::new(&line[0])
        .args(&line[1..])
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
