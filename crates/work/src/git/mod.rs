//! The git program, run so that it runs nothing that an agent could have written: no hook, and no
//! command from a repository's own config.

mod objects;
mod process;
mod refs;
mod settings;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use crossdex_session::{Error, Result, Variables};

pub(crate) use self::objects::{Change, Commit, Conflict, Entry};
pub(crate) use self::process::run_to_its_end;
pub(crate) use self::refs::{RefLock, RefMove, branch_ref};
pub(crate) use self::settings::Settings;
use crate::names::{self, Name};

/// Git's other variables would point it at another repository, or change what its options mean.
const KEPT_VARIABLES: [&str; 10] = [
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_",
    "GIT_EXEC_PATH",
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_ASKPASS",
    "GIT_PROXY_",
    "GIT_LFS_",
    "GIT_ATTR_NOSYSTEM",
];
/// The ways to a remote that start no program of the remote's choosing.
const PLAIN_PROTOCOLS: &str = "file:git:http:https:ssh";

const LITTLE_ROOM: u64 = 1 << 20;

/// Git in one folder.
#[derive(Clone)]
pub(crate) struct Git {
    pub folder: PathBuf,
    pub settings: Arc<Settings>,
    variables: Variables,
    /// The user's variables, before ours were added.
    users: Arc<Variables>,
}

/// An error of this machine, such as a full disk.
pub(crate) fn unavailable(error: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("the host cannot work with the files: {error}"))
}

/// A refusal, because of how the repository stands.
pub(crate) fn refused<T>(reason: &str) -> Result<T> {
    Err(Error::Conflict(reason.to_owned()))
}

impl Git {
    /// Git for this folder. With a `git_dir`, whatever `.git` the folder holds is ignored.
    pub fn at(users: &Variables, folder: &Path, git_dir: Option<&Path>) -> Result<Self> {
        let mut variables = users.clone();
        variables.retain(|name, _| {
            let name = name.to_string_lossy();
            !name.starts_with("GIT_") || KEPT_VARIABLES.iter().any(|kept| name.starts_with(kept))
        });
        let mut git = Self {
            folder: folder.to_owned(),
            settings: Arc::default(),
            variables,
            users: Arc::new(users.clone()),
        }
        .with("GIT_OPTIONAL_LOCKS", "0")
        .with("GIT_TERMINAL_PROMPT", "0")
        .with("GIT_NO_REPLACE_OBJECTS", "1")
        .with("GIT_LITERAL_PATHSPECS", "1");
        if let Some(git_dir) = git_dir {
            git = git.with("GIT_DIR", git_dir).with("GIT_WORK_TREE", folder);
        }
        let listed = git.feed(&["config", "--list", "--show-scope", "-z"], b"")?;
        let settings = Settings::read(&listed);
        for (key, value) in settings.overrides() {
            git = git.with_setting(&key, &value);
        }
        // A partial clone fetches what it lacks.
        let protocols = match settings.own_transport() {
            None => PLAIN_PROTOCOLS,
            Some(_) => "",
        };
        git.settings = Arc::new(settings);
        Ok(git.with("GIT_ALLOW_PROTOCOL", protocols))
    }

    /// The variables that it was made with.
    pub fn users_variables(&self) -> &Variables {
        &self.users
    }

    /// Adds a variable for its commands.
    #[must_use]
    pub fn with(mut self, name: impl Into<OsString>, value: impl AsRef<OsStr>) -> Self {
        self.variables
            .insert(name.into(), value.as_ref().to_owned());
        self
    }

    /// Adds a setting, which outranks all config files.
    #[must_use]
    pub fn with_setting(self, key: &str, value: &str) -> Self {
        let count = self.variables.get(OsStr::new("GIT_CONFIG_COUNT"));
        let place: usize = count
            .and_then(|count| count.to_str()?.parse().ok())
            .unwrap_or(0);
        self.with(format!("GIT_CONFIG_KEY_{place}"), key)
            .with(format!("GIT_CONFIG_VALUE_{place}"), value)
            .with("GIT_CONFIG_COUNT", place.saturating_add(1).to_string())
    }

    /// The same git on another index file.
    pub fn on_index(&self, index: &Path) -> Self {
        self.clone().with("GIT_INDEX_FILE", index)
    }

    /// The same git on the files of another folder. Its git folder must have been named.
    #[must_use]
    pub fn on_files(mut self, folder: &Path) -> Self {
        folder.clone_into(&mut self.folder);
        self.with("GIT_WORK_TREE", folder)
    }

    /// The same git with all that the user has for reaching a remote, the repository's own commands too.
    pub fn with_any_transport(&self) -> Self {
        let mut git = self.clone();
        git.variables.remove(OsStr::new("GIT_ALLOW_PROTOCOL"));
        git
    }

    /// A program that gets this git's folder and variables.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        if !self.folder.is_dir() {
            return Err(Error::Conflict(format!(
                "the folder {} is gone",
                self.folder.display()
            )));
        }
        // With a bare name it would be started by a fork, whose cost grows with this process's memory.
        let found = which::which_in(&program, self.variables.get(OsStr::new("PATH")), "/");
        let mut command = Command::new(found.unwrap_or_else(|_| program.as_ref().into()));
        command
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.variables);
        Ok(command)
    }

    /// Whether a program is on the user's `PATH`.
    pub fn has_program(&self, program: &str) -> bool {
        which::which_in(program, self.variables.get(OsStr::new("PATH")), "/").is_ok()
    }

    /// Runs git, and gives its output even if it fails.
    pub fn attempt(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        run_to_its_end(self.program("git")?.args(arguments), input)
    }

    /// Runs git with this input, and gives what it printed.
    pub fn feed(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.attempt(arguments, input)?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(self.failure(arguments, &output))
        }
    }

    /// Runs git for what it does.
    pub fn run(&self, arguments: &[&str]) -> Result<()> {
        self.feed(arguments, b"").map(drop)
    }

    /// Runs git, and gives the text that it printed, without the last line's end.
    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(text_of(&self.feed(arguments, b"")?))
    }

    /// Runs git for its answer. `None` if git says no, which it does with the exit code 1.
    pub fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = self.attempt(arguments, b"")?;
        match output.status.code() {
            Some(0) => Ok(Some(text_of(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(self.failure(arguments, &output)),
        }
    }

    /// Runs a command that has `-z`, and gives the names that it printed.
    pub fn names(&self, arguments: &[&str]) -> Result<Vec<Name>> {
        let output = self.feed(arguments, b"")?;
        Ok(names::fields(&output).map(names::name).collect())
    }

    /// Runs git, and gives at most this many bytes of what it printed.
    pub fn start_of(&self, arguments: &[impl AsRef<OsStr>], limit: u64) -> Result<Vec<u8>> {
        let output = process::run_up_to(self.program("git")?.args(arguments), b"", limit)?;
        if output.status.success() || output.stdout.len() as u64 == limit {
            Ok(output.stdout)
        } else {
            Err(self.failure(arguments, &output))
        }
    }

    /// The error for a command that failed.
    pub fn failure(&self, arguments: &[impl AsRef<OsStr>], output: &Output) -> Error {
        let step = arguments.first().map(names::shown).unwrap_or_default();
        let said = String::from_utf8_lossy(&output.stderr);
        let advice = match self.settings.own_transport() {
            Some(key) if self.settings.is_partial_clone() => format!(
                ". If the clone lacks some files, fetch them yourself: the host fetches nothing while the repository's own config has {key}"
            ),
            _ if room_in(&self.folder) < LITTLE_ROOM => ". The disk is full".to_owned(),
            _ => String::new(),
        };
        Error::Conflict(format!("git {step} failed: {:.1000}{advice}", said.trim()))
    }
}

/// The free bytes on a folder's disk.
pub fn room_in(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes)).into_owned()
}
