//! A user's machine in a temporary folder.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Fake;

/// It has `home`, `project`, `tmp` and `bin`.
pub struct Scratch {
    root: TempDir,
    /// Stands in for the internet: it is every command's proxy.
    pub outside: Fake,
}

impl Default for Scratch {
    fn default() -> Self {
        let scratch = Self {
            root: TempDir::new().unwrap(),
            outside: Fake::saying("through the proxy"),
        };
        ["home", "project", "tmp", "bin"]
            .iter()
            .for_each(|folder| fs::create_dir(scratch.path(folder)).unwrap());
        scratch
    }
}

impl Scratch {
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(&path, content))
            .unwrap();
        path
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative))
            .unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.write(&format!("bin/{name}"), format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Every file below a folder, with its bytes.
    pub fn files(&self, relative: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = walkdir::WalkDir::new(self.path(relative))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        files
            .map(|file| {
                (
                    file.path().to_owned(),
                    fs::read(file.path()).unwrap_or_default(),
                )
            })
            .collect()
    }

    /// In the project folder, with a clean environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path("project"))
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"))
            .env("CROSSDEX_HOME", self.path("home/crossdex"));
        command.envs(
            ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
                .map(|name| (name, format!("http://127.0.0.1:{}", self.outside.port))),
        );
        command.env("CROSSDEX_LOCAL_SERVERS", "none");
        command.env("LANG", "C.UTF-8").env("TERM", "xterm-256color");
        command
    }
}
