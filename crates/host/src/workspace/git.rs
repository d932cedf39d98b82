//! The git program, run so that it runs nothing that an agent could have written: no hook, and no
//! command from a repository's own config. All of it blocks.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crossdex_session::{Error, Result, Variables};
use indexmap::IndexMap;

const FIXED_SETTINGS: [(&str, &str); 8] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.quotePath", "false"),
    ("core.splitIndex", "false"),
    ("submodule.recurse", "false"),
    ("merge.verifySignatures", "false"),
    ("maintenance.auto", "false"),
    ("gc.auto", "0"),
];
/// Git's other variables would point it at another repository, or at a program.
const KEPT_VARIABLES: [&str; 6] = [
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_EXEC_PATH",
];

/// Git in one folder.
#[derive(Clone)]
pub(crate) struct Git {
    pub folder: PathBuf,
    variables: Variables,
}

pub(crate) fn unavailable(error: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("the host cannot use git: {error}"))
}

/// Runs git's work off the serving thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(unavailable)?
}

impl Git {
    /// Git for this folder. With a `git_dir`, whatever `.git` the folder holds is ignored.
    pub fn at(environment: &Variables, folder: &Path, git_dir: Option<&Path>) -> Result<Self> {
        let mut variables = environment.clone();
        variables.retain(|name, _| {
            let name = name.to_string_lossy();
            !name.starts_with("GIT_") || KEPT_VARIABLES.iter().any(|kept| name.starts_with(kept))
        });
        // With no protocol, a missing object starts no transport program.
        let mut git = Self {
            folder: folder.to_owned(),
            variables,
        }
        .with("GIT_ALLOW_PROTOCOL", "")
        .with("GIT_OPTIONAL_LOCKS", "0");
        if let Some(git_dir) = git_dir {
            git = git.with("GIT_DIR", git_dir).with("GIT_WORK_TREE", folder);
        }
        let settings = safe_settings(&git.list(&["config", "--list", "--show-scope", "-z"])?);
        git = git.with("GIT_CONFIG_COUNT", settings.len().to_string());
        for (place, (key, value)) in settings.into_iter().enumerate() {
            git = git
                .with(format!("GIT_CONFIG_KEY_{place}"), key)
                .with(format!("GIT_CONFIG_VALUE_{place}"), value);
        }
        Ok(git)
    }

    /// The same git for another folder, which has its own `.git`.
    pub fn elsewhere(&self, folder: &Path) -> Result<Self> {
        Self::at(&self.variables, folder, None)
    }

    /// Another folder of the same checkout.
    #[must_use]
    pub fn with_folder(self, folder: PathBuf) -> Self {
        Self { folder, ..self }
    }

    /// Adds a variable for its commands.
    #[must_use]
    pub fn with(mut self, name: impl Into<OsString>, value: impl AsRef<OsStr>) -> Self {
        self.variables
            .insert(name.into(), value.as_ref().to_owned());
        self
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.variables);
        // In a group of its own, it finishes its step when the host is killed, and leaves no lock.
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        command
    }

    /// Runs git, and gives its output even if it fails.
    pub fn attempt(&self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        if !self.folder.is_dir() {
            return Err(Error::Conflict(format!(
                "the folder {} is gone",
                self.folder.display()
            )));
        }
        let mut child = self.command(arguments).spawn().map_err(unavailable)?;
        let stdin = child.stdin.take();
        std::thread::scope(|scope| {
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output().map_err(unavailable)
        })
    }

    /// Runs git with this input, and gives what it printed.
    pub fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.attempt(arguments, input)?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(failure(arguments, &output))
        }
    }

    /// Runs git, and gives the line that it printed.
    pub fn line(&self, arguments: &[&str]) -> Result<String> {
        Ok(first_line(&self.feed(arguments, b"")?))
    }

    /// Runs git for its answer. `None` if git says no.
    pub fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = self.attempt(arguments, b"")?;
        Ok(output.status.success().then(|| first_line(&output.stdout)))
    }

    /// Runs a command that has `-z`, and gives its entries.
    pub fn list(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(entries(&self.feed(arguments, b"")?))
    }

    /// The first `limit` bytes of the output.
    pub fn start_of(&self, arguments: &[&str], limit: u64) -> Result<Vec<u8>> {
        let mut child = self.command(arguments).spawn().map_err(unavailable)?;
        let mut bytes = Vec::new();
        child
            .stdout
            .take()
            .map(|stdout| stdout.take(limit).read_to_end(&mut bytes))
            .transpose()
            .map_err(unavailable)?;
        let ending = child.wait_with_output().map_err(unavailable)?;
        if ending.status.success() || bytes.len() as u64 == limit {
            Ok(bytes)
        } else {
            Err(failure(arguments, &ending))
        }
    }

    /// The commit that a name stands for, if any.
    pub fn commit_of(&self, name: &str) -> Result<Option<String>> {
        self.ask(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
    }

    /// The commit that a branch is at, if there is such a branch.
    pub fn tip_of(&self, branch: &str) -> Result<Option<String>> {
        self.ask(&[
            "show-ref",
            "--verify",
            "--hash",
            &format!("refs/heads/{branch}"),
        ])
    }

    /// The tree of a commit.
    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.line(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    /// Whether `later` has `earlier` in its history.
    pub fn is_ancestor(&self, earlier: &str, later: &str) -> Result<bool> {
        Ok(self
            .ask(&["merge-base", "--is-ancestor", earlier, later])?
            .is_some())
    }

    /// The path that `rev-parse` gives for this option.
    pub fn path(&self, option: &[&str]) -> Result<PathBuf> {
        self.line(&[&["rev-parse", "--path-format=absolute"], option].concat())
            .map(PathBuf::from)
    }
}

pub(crate) fn entries(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes)
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

fn first_line(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}

pub(crate) fn failure(arguments: &[&str], output: &Output) -> Error {
    let step = arguments.first().unwrap_or(&"");
    Error::Conflict(format!(
        "git {step} failed: {:.1000}",
        String::from_utf8_lossy(&output.stderr).trim()
    ))
}

/// `listed` has a scope, then a key with its value, for each setting. A command in the repository's
/// own config gives way to the user's, or to none. A filter that is `required` then stops git.
fn safe_settings(listed: &[String]) -> IndexMap<String, String> {
    let mut settings: IndexMap<_, _> = FIXED_SETTINGS
        .iter()
        .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
        .collect();
    let mut users = IndexMap::new();
    for pair in listed.chunks_exact(2) {
        let (key, value) = pair[1].split_once('\n').unwrap_or((&pair[1], ""));
        let harmless = match (key.split('.').next(), key.rsplit('.').next()) {
            (Some("filter"), Some("clean" | "smudge" | "process"))
            | (Some("branch"), Some("mergeoptions")) => "",
            (Some("merge"), Some("driver")) => "false",
            (Some("hook"), Some("command")) => "true",
            _ => continue,
        };
        if ["system", "global"].contains(&pair[0].as_str()) && !key.starts_with("hook.") {
            users.insert(key, value);
        } else {
            settings.insert(
                key.to_owned(),
                (*users.get(key).unwrap_or(&harmless)).to_owned(),
            );
        }
    }
    settings
}
