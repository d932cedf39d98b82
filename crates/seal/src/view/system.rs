//! The part of the system that every seal shows, and what must be covered there.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::PathBuf;

pub(super) const FOLDERS: [&str; 15] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/snap",
    "/nix/store",
    "/run/current-system",
    "/sys/devices/system/cpu",
    "/sys/kernel/mm",
    // These are often links that lead out of /etc.
    "/etc/resolv.conf",
    "/etc/localtime",
];

/// What only some users may read in /etc. The host's user may be one of them.
pub(super) fn private_settings() -> Vec<PathBuf> {
    let mut private = Vec::new();
    let mut files = walkdir::WalkDir::new("/etc").into_iter();
    while let Some(file) = files.next() {
        let Ok(file) = file else { continue };
        let is_for_all = |about: fs::Metadata| about.permissions().mode() & 0o004 != 0;
        if file.path_is_symlink() || file.metadata().is_ok_and(is_for_all) {
            continue;
        }
        if file.file_type().is_dir() {
            files.skip_current_dir();
        }
        private.push(file.into_path());
    }
    private
}

/// The sockets on disk that programs listen on now. A read-only mount does not keep a program from them.
pub(super) fn sockets() -> Vec<PathBuf> {
    let listed = fs::read("/proc/net/unix").unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let mut paths: Vec<_> = listed
        .lines()
        .filter_map(|line| Some(PathBuf::from(&line[line.find(" /")? + 1..])))
        .collect();
    paths.sort();
    paths.dedup();
    paths.retain(|path| {
        path.metadata()
            .is_ok_and(|file| file.file_type().is_socket())
    });
    paths
}

/// The folders that something is mounted on.
pub(super) fn mount_points() -> Vec<PathBuf> {
    let listed = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let points = listed.lines().filter_map(|line| line.split(' ').nth(4));
    points
        .map(|point| point.replace("\\040", " ").into())
        .collect()
}
