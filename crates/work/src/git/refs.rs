//! Reading and moving refs.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use crossdex_session::{Error, Result};
use serde::{Deserialize, Serialize};

use super::process::{self, Deadline};
use super::{Git, unavailable};

/// The full name of a branch.
pub(crate) fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// A move of one ref, which happens only if the ref is where it was.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RefMove {
    pub name: String,
    pub from: String,
    pub to: String,
}

/// Refs that are locked for a move. Dropping it, or the host's death, leaves them where they were.
pub(crate) struct RefLock {
    git: Child,
    _deadline: Deadline,
}

impl RefLock {
    /// Takes the locks. `Error::Conflict` if a ref has moved, or another git has its lock.
    pub fn take(git: &Git, moves: &[RefMove], reason: &str) -> Result<Self> {
        let mut command = git.program("git")?;
        let (child, deadline) =
            process::start(command.args(["update-ref", "-m", reason, "--stdin"]))?;
        let mut lock = Self {
            git: child,
            _deadline: deadline,
        };
        let mut orders = "start\n".to_owned();
        for RefMove { name, from, to } in moves {
            orders += &format!("update {name} {to} {from}\n");
        }
        lock.order(&orders, "prepare")?;
        Ok(lock)
    }

    /// Moves the refs.
    pub fn commit(mut self) -> Result<()> {
        self.order("", "commit")
    }

    /// Sends the orders, and waits until git has done the last.
    fn order(&mut self, first: &str, last: &str) -> Result<()> {
        let git = &mut self.git;
        if let (Some(stdin), Some(stdout)) = (&mut git.stdin, &mut git.stdout) {
            // If git has gone, its own words say why.
            let _ = writeln!(stdin, "{first}{last}");
            let done = format!("{last}: ok");
            let mut answers = BufReader::new(stdout).lines().map_while(|line| line.ok());
            if answers.any(|answer| answer == done) {
                return Ok(());
            }
        }
        let said = git.stderr.take().map(std::io::read_to_string);
        let said = said.transpose().map_err(unavailable)?.unwrap_or_default();
        Err(Error::Conflict(format!(
            "git update-ref failed: {:.1000}",
            said.trim()
        )))
    }
}

impl Drop for RefLock {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.git.wait();
    }
}

impl Git {
    /// The commit that a name stands for, if any.
    pub fn commit_of(&self, name: &str) -> Result<Option<String>> {
        let name = format!("{name}^{{commit}}");
        self.ask(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &name,
        ])
    }

    /// The commit that a branch is at, if there is such a branch.
    pub fn tip_of(&self, branch: &str) -> Result<Option<String>> {
        let name = branch_ref(branch);
        let listed = self.text(&["for-each-ref", "--format=%(objectname) %(refname)", &name])?;
        let mut refs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(refs
            .find(|(_, listed)| *listed == name)
            .map(|(commit, _)| commit.to_owned()))
    }

    /// The branch that is checked out, unless HEAD is detached.
    pub fn current_branch(&self) -> Result<Option<String>> {
        let name = self.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
        Ok(name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())))
    }

    /// Whether git takes this as the name of a branch.
    pub fn is_a_branch_name(&self, branch: &str) -> Result<bool> {
        let is_well_formed = self.ask(&["check-ref-format", &branch_ref(branch)])?;
        Ok(is_well_formed.is_some() && !branch.starts_with('-') && branch != "HEAD")
    }
}
