//! Limits on a seal's memory and processes, by control groups where they can be had.

use std::ffi::OsString;
use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use crossdex_session::Memory;
use tokio::process::Command;

const GROUPS: &str = "/sys/fs/cgroup";
const PREFIX: &str = "crossdex-";
/// A group that is younger may be about to get its process.
const TIME_TO_JOIN: Duration = Duration::from_secs(60);
const JOIN: &str = r#"while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs" || exit; shift; done; shift; exec "$@""#;
/// Prints the limits of the group that it runs in.
const READ_LIMITS: &str =
    r#"cd "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)" && cat "$@""#;
/// By these, `systemd-run` finds the user's own manager.
pub(crate) const OF_SYSTEMD: [&str; 2] = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

/// How much a seal may use.
#[derive(Clone, Copy, Default)]
pub struct Ceilings {
    pub memory: Option<Memory>,
    /// Threads count too.
    pub processes: Option<NonZeroU32>,
}

/// How the ceilings are kept.
pub(crate) enum Way {
    /// Control groups of our own making, below those of this process. With no ceilings there are none.
    Groups(Groups),
    /// A scope of the user's systemd, made by this command line.
    Scope(Vec<OsString>),
    /// A limit on the user's processes, which the kernel counts for each namespace. It does not bind root.
    UsersLimit(NonZeroU32),
}

/// Control groups, which are removed with this value.
#[derive(Default)]
pub(crate) struct Groups(Vec<PathBuf>);

impl Ceilings {
    /// Says why they cannot be kept here, if they cannot.
    pub async fn check(self) -> Result<()> {
        self.way().await.map(drop)
    }

    pub(crate) async fn way(self) -> Result<Way> {
        if let Some(groups) = self.groups() {
            return Ok(Way::Groups(groups));
        }
        if let Some(scope) = self.scope().await {
            return Ok(Way::Scope(scope));
        }
        let setting = match (self.memory, self.processes) {
            (None, Some(most)) if !rustix::process::getuid().is_root() => {
                return Ok(Way::UsersLimit(most));
            }
            (None, _) => "processes",
            (Some(_), _) => "memory",
        };
        bail!(
            "`{setting}` under [sandbox] cannot be enforced, since the host can make no control group, by itself or with `systemd-run --user`; take it out to run without it"
        )
    }

    fn groups(self) -> Option<Groups> {
        let mut groups = Groups::default();
        let name = format!("{PREFIX}{}", uuid::Uuid::new_v4().simple());
        if let Some(Memory(bytes)) = self.memory {
            let group = groups.make("memory", &name)?;
            if set(&group, "memory.max", bytes).is_some() {
                set(&group, "memory.swap.max", 0);
            } else {
                set(&group, "memory.limit_in_bytes", bytes)?;
                set(&group, "memory.memsw.limit_in_bytes", bytes);
            }
        }
        if let Some(most) = self.processes {
            set(&groups.make("pids", &name)?, "pids.max", most.get().into())?;
        }
        Some(groups)
    }

    /// systemd takes a limit that it cannot keep, so the group is read back.
    async fn scope(self) -> Option<Vec<OsString>> {
        let mut line = vec![which::which("systemd-run").ok()?.into_os_string()];
        if !rustix::process::getuid().is_root() {
            line.push("--user".into());
        }
        line.extend(["--scope", "--quiet", "--collect"].map(OsString::from));
        let mut files = Vec::new();
        if let Some(Memory(bytes)) = self.memory {
            line.push(format!("--property=MemoryMax={bytes}").into());
            line.push("--property=MemorySwapMax=0".into());
            files.push(("memory.max", bytes));
        }
        if let Some(most) = self.processes {
            line.push(format!("--property=TasksMax={most}").into());
            files.push(("pids.max", most.get().into()));
        }
        line.push("--".into());
        let read = Command::new(&line[0])
            .args(&line[1..])
            .args(["/bin/sh", "-c", READ_LIMITS, "sh"])
            .args(files.iter().map(|(file, _)| file))
            .stdin(Stdio::null())
            .output()
            .await
            .ok()?;
        let expected: String = files.iter().map(|(_, most)| format!("{most}\n")).collect();
        (read.stdout == expected.as_bytes()).then_some(line)
    }
}

impl Way {
    /// What stands before bubblewrap on the command line.
    pub fn start_of_command(&self) -> Vec<OsString> {
        match self {
            Self::Groups(Groups(groups)) if !groups.is_empty() => ["/bin/sh", "-c", JOIN, "sh"]
                .map(OsString::from)
                .into_iter()
                .chain(groups.iter().map(OsString::from))
                .chain(["--".into()])
                .collect(),
            Self::Scope(line) => line.clone(),
            Self::Groups(_) | Self::UsersLimit(_) => Vec::new(),
        }
    }
}

impl Groups {
    fn make(&mut self, controller: &str, name: &str) -> Option<PathBuf> {
        let parent = own_group(controller)?;
        remove_abandoned(&parent);
        let group = parent.join(name);
        if !self.0.contains(&group) {
            fs::create_dir(&group).ok()?;
            self.0.push(group.clone());
        }
        Some(group)
    }
}

impl Drop for Groups {
    fn drop(&mut self) {
        for group in &self.0 {
            let _ = fs::remove_dir(group);
        }
    }
}

/// The group that this process is in for a controller, in either version of control groups.
fn own_group(controller: &str) -> Option<PathBuf> {
    let listed = fs::read_to_string("/proc/self/cgroup").ok()?;
    let of = |wanted: &str| {
        listed.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            (controllers == wanted).then(|| Path::new(GROUPS).join(wanted).join(path))
        })
    };
    of(controller).or_else(|| of(""))
}

/// A group that still has processes cannot be removed.
fn remove_abandoned(parent: &Path) {
    for group in fs::read_dir(parent).into_iter().flatten().flatten() {
        let made = group.metadata().and_then(|group| group.modified());
        let is_old = made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > TIME_TO_JOIN));
        if is_old && group.file_name().to_string_lossy().starts_with(PREFIX) {
            let _ = fs::remove_dir(group.path());
        }
    }
}

/// Writes one of a group's files, if the group has it.
fn set(group: &Path, file: &str, value: u64) -> Option<()> {
    let file = group.join(file);
    file.exists()
        .then(|| fs::write(file, value.to_string()).ok())?
}
