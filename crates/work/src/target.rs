//! The checkout that has a merge's target, and the states in which the merge may change it.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crossdex_session::{Error, Result, Worktree};

use crate::files::{Checkout, top_of};
use crate::git::{Git, branch_ref, refused};
use crate::work::Open;

/// Another session that is at work, and can write.
#[derive(Clone, PartialEq)]
pub struct Occupant {
    pub name: String,
    pub workspace: PathBuf,
}

impl Occupant {
    /// The first of them that is in the checkout with this top folder.
    pub(crate) fn first_in(occupants: &[Self], root: &Path) -> Option<Self> {
        let is_there = |other: &&Self| top_of(&other.workspace) == Some(root);
        occupants.iter().find(is_there).cloned()
    }

    /// Why a merge cannot go ahead just now.
    pub fn refusal(&self) -> Error {
        Error::Conflict(format!(
            "nothing was merged: {self}. Wait for it, or cancel it"
        ))
    }
}

impl fmt::Display for Occupant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = top_of(&self.workspace).unwrap_or(&self.workspace).display();
        write!(formatter, "the session {} is working in {root}", self.name)
    }
}

/// The checkout that has the target, if any. It refuses every state but those that a merge may go ahead in.
pub(crate) fn targets_checkout(
    open: &Open<'_>,
    worktree: &Worktree,
    into: &str,
) -> Result<Option<Checkout>> {
    let job = &open.files.checkout;
    if let Some(operation) = job.operation_on(into) {
        return refused(&format!(
            "{into} is in the middle of {operation}. Finish or abort that"
        ));
    }
    let checkout = match &folders_on(&open.git, into)?[..] {
        [] => return Ok(None),
        // Git lists a checkout whose git folder is elsewhere by that folder.
        [folder] if *folder == job.common_dir => {
            Checkout::around(&open.work.variables, &worktree.repository)?
        }
        [folder] if folder.join(".git").exists() => Checkout::around(&open.work.variables, folder)?,
        [folder] => {
            return refused(&format!(
                "{into} is checked out in {}, which cannot be reached",
                folder.display()
            ));
        }
        _ => return refused(&format!("{into} is checked out in several folders")),
    };
    let root = checkout.root();
    if checkout.common_dir != job.common_dir {
        return refused(&format!(
            "{} is no checkout of this repository any more",
            root.display()
        ));
    }
    if let Some(operation) = checkout.operation_or_conflict()? {
        return refused(&format!(
            "{} is in the middle of {operation}. Finish or abort that",
            root.display()
        ));
    }
    Ok(Some(checkout))
}

fn folders_on(git: &Git, branch: &str) -> Result<Vec<PathBuf>> {
    let listed = git.feed(&["worktree", "list", "--porcelain", "-z"], b"")?;
    let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
    let wanted = format!("branch {}", branch_ref(branch));
    let has_it = |fields: &&[&[u8]]| {
        fields.contains(&wanted.as_bytes())
            && !fields.iter().any(|field| field.starts_with(b"prunable"))
    };
    let folder = |fields: &[&[u8]]| {
        let path = fields.first()?.strip_prefix(b"worktree ")?;
        Some(PathBuf::from(std::ffi::OsStr::from_bytes(path)))
    };
    let checkouts = fields.split(|field| field.is_empty());
    Ok(checkouts.filter(has_it).filter_map(folder).collect())
}
