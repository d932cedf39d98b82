//! Runs a command under bubblewrap, where it sees only what is listed. This is all the code that
//! needs Linux.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

const SYSTEM: [&str; 10] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix/store",
    "/run/systemd/resolve",
];
/// These would act on bubblewrap itself, outside the sandbox.
const LOADER_VARIABLES: [&str; 6] = ["LD_", "GCONV_", "GLIBC_", "MALLOC_", "LOCPATH", "NLSPATH"];
const FOLDER_VARIABLES: [&str; 7] = [
    "CODEX_HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
];
const ISOLATION: &str = "--unshare-user-try --unshare-pid --unshare-ipc --cap-drop ALL --die-with-parent \
    --proc /proc --dev /dev --ro-bind /dev/null /dev/tty --tmpfs /tmp";

/// The folders that a sandboxed command can see.
pub struct Sandbox {
    /// Stands in for the user's home.
    pub home: PathBuf,
    /// Stands in for the system's git config.
    pub git_config: PathBuf,
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// The host's own files.
    pub secret: Vec<PathBuf>,
}

/// Finds bubblewrap, or says why there can be no sandbox.
pub fn bubblewrap() -> Result<PathBuf> {
    which::which("bwrap")
        .ok()
        .context("`sandbox = true` needs bubblewrap, and bwrap is not on the host's PATH; install it (Linux only)")
}

/// All that a program needs to run: its own folder, and for one from npm the packages around it.
pub fn installation_of(program: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let real = program
        .canonicalize()
        .unwrap_or_else(|_| program.to_owned());
    let packages = real
        .ancestors()
        .filter(|folder| folder.ends_with("node_modules"))
        .last()
        .map(Path::to_owned);
    [packages.unwrap_or(real), program.to_owned()].into_iter()
}

impl Sandbox {
    /// `others` are the workspaces of all sessions.
    pub fn around(&self, inner: &Command, workspace: &Path, others: &[PathBuf]) -> Result<Command> {
        let real = |paths: &[PathBuf]| {
            paths
                .iter()
                .filter_map(|path| path.canonicalize().ok())
                .collect::<Vec<_>>()
        };
        ensure!(
            workspace.canonicalize().is_ok_and(|real| real == workspace),
            "the session's folder {} is gone, or is now a link",
            workspace.display()
        );
        let secret = real(&self.secret);
        let writable = [
            vec![workspace.to_owned(), self.home.clone()],
            self.writable.clone(),
        ]
        .concat();
        for folder in real(&writable) {
            // It could be moved out from under its cover.
            let holds_secret = secret.iter().any(|secret| secret.starts_with(&folder));
            ensure!(
                !holds_secret,
                "a sandbox cannot be given {}, which holds crossdex's own files; choose a narrower folder",
                folder.display()
            );
        }
        let inner = inner.as_std();
        let variables: HashMap<_, _> = inner
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect();
        let mounts = self.mounts(workspace, &secret, &writable, &real(others));
        let mut command = Command::new(bubblewrap()?);
        command.env_clear().args(ISOLATION.split_whitespace());
        for (path, how) in &mounts {
            let source = match *how {
                "--tmpfs" => None,
                "--ro-bind" => Some(Path::new("/dev/null")),
                _ => Some(&**path),
            };
            command.arg(how).args(source).arg(path);
        }
        for (name, value) in variables {
            if LOADER_VARIABLES
                .iter()
                .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
            {
                command.arg("--setenv").args([name, value]);
            } else if !FOLDER_VARIABLES.map(OsStr::new).contains(&name)
                || writable
                    .iter()
                    .any(|folder| Path::new(value).starts_with(folder))
            {
                command.env(name, value);
            }
        }
        command
            .env("HOME", &self.home)
            .env("GIT_CONFIG_SYSTEM", &self.git_config)
            // A workspace below the top of its checkout is a mount of its own.
            .env("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1")
            .args(["--remount-ro", "/", "--chdir"])
            .arg(inner.get_current_dir().unwrap_or(workspace));
        command
            .arg("--")
            .arg(inner.get_program())
            .args(inner.get_args());
        Ok(command)
    }

    /// Each path with bubblewrap's flag for it. Outer folders come first, so that inner ones can cover them.
    fn mounts(
        &self,
        workspace: &Path,
        secret: &[PathBuf],
        writable: &[PathBuf],
        others: &[PathBuf],
    ) -> Vec<(PathBuf, &'static str)> {
        let readable = self.readable_folders(secret);
        let mut mounts: Vec<_> = readable
            .iter()
            .map(|path| (path.clone(), "--ro-bind-try"))
            .collect();
        for hidden in secret
            .iter()
            .chain(others)
            .filter(|hidden| !hidden.starts_with(workspace))
        {
            let showing = readable.iter().filter_map(|folder| {
                Some(folder.join(hidden.strip_prefix(folder.canonicalize().ok()?).ok()?))
            });
            mounts.extend(showing.map(|path| {
                (
                    path,
                    if hidden.is_dir() {
                        "--tmpfs"
                    } else {
                        "--ro-bind"
                    },
                )
            }));
        }
        mounts.retain(|(path, _)| !writable.iter().any(|folder| path.starts_with(folder)));
        mounts.extend(writable.iter().map(|path| (path.clone(), "--bind-try")));
        mounts.sort_by_key(|(path, _)| path.components().count());
        mounts
    }

    /// The system, the host's own PATH and what was asked for, each once. A session's PATH cannot
    /// widen it.
    fn readable_folders(&self, secret: &[PathBuf]) -> Vec<PathBuf> {
        let mut on_path: Vec<_> =
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        on_path.retain(|folder| {
            folder.is_absolute()
                && !secret
                    .iter()
                    .chain(&dirs::home_dir())
                    .any(|private| private.starts_with(folder))
        });
        // It is often a link that leads out of /etc.
        let resolver = Path::new("/etc/resolv.conf").canonicalize().ok();
        let mut all: Vec<_> = SYSTEM
            .map(PathBuf::from)
            .into_iter()
            .chain(resolver)
            .chain(on_path)
            .chain(self.readable.clone())
            .chain([self.git_config.clone()])
            .collect();
        all.sort();
        all.dedup_by(|inner, outer| {
            inner.starts_with(outer) && !secret.iter().any(|secret| inner.starts_with(secret))
        });
        all
    }
}
