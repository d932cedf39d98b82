//! A real PostgreSQL server of the test's own, on loopback.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, free_port, programs};

/// The server refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    programs: PathBuf,
    folder: TempDir,
}

impl Postgres {
    pub const PASSWORD: &str = "the-databases-password";

    pub fn new() -> Option<Self> {
        let programs = programs::system("pg_ctl")?
            .canonicalize()
            .unwrap()
            .parent()?
            .to_owned();
        let postgres = Self {
            port: free_port(),
            programs,
            folder: TempDir::new().unwrap(),
        };
        give_away(postgres.folder.path());
        postgres.write("password", Self::PASSWORD);
        postgres.run(
            "initdb",
            &[
                "--no-sync",
                "--auth=scram-sha-256",
                "--pwfile=password",
                "--username=crossdex",
                "--encoding=UTF8",
                "data",
            ],
        );
        postgres.start("");
        Some(postgres)
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    pub fn url_at(&self, port: u16) -> String {
        format!(
            "postgres://crossdex:{}@127.0.0.1:{port}/postgres",
            Self::PASSWORD
        )
    }

    /// A file that only the server can read.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text)
            .and_then(|()| std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)))
            .unwrap();
        give_away(&path);
    }

    pub fn start(&self, settings: &str) {
        let options = format!("-p {} -h 127.0.0.1 -k '' {settings}", self.port);
        self.run(
            "pg_ctl",
            &[
                "start",
                "--wait",
                "--pgdata=data",
                "--log=log",
                "-o",
                &options,
            ],
        );
    }

    /// As a crash does.
    pub fn stop(&self) {
        self.run(
            "pg_ctl",
            &["stop", "--wait", "--pgdata=data", "--mode=immediate"],
        );
    }

    #[track_caller]
    pub fn query(&self, query: &str) -> String {
        self.run(
            "psql",
            &[
                "--no-align",
                "--tuples-only",
                "--quiet",
                "-c",
                "SET search_path = crossdex",
                "-c",
                query,
                &self.url(),
            ],
        )
        .trim()
        .to_owned()
    }

    /// As plain SQL that any version's `psql` reads.
    pub fn dump(&self) -> String {
        let dump = self.run("pg_dump", &["--no-owner", "--no-comments", &self.url()]);
        dump.lines()
            .filter(|line| !line.starts_with("--") && !line.contains("restrict "))
            .map(|line| format!("{line}\n"))
            .collect()
    }

    pub fn restore(&self, dump: &str) {
        self.write("dump.sql", dump);
        self.run(
            "psql",
            &[
                "--quiet",
                "--set=ON_ERROR_STOP=1",
                "--file=dump.sql",
                &self.url(),
            ],
        );
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env_clear();
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    #[track_caller]
    fn run(&self, program: &str, arguments: &[&str]) -> String {
        Process::run(&mut self.command(program, arguments))
            .succeeded()
            .stdout
    }
}

fn give_away(path: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self
            .command(
                "pg_ctl",
                &["stop", "--wait", "--pgdata=data", "--mode=immediate"],
            )
            .output();
    }
}
