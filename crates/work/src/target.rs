//! The checkout that has a merge's target, and the states in which the merge may change it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crossdex_session::{Result, Worktree};

use crate::files::{Checkout, top_of};
use crate::git::{Git, branch_ref, refused};
use crate::work::Open;

const WAIT_FOR_IT: &str = "Wait for it, or cancel it";

/// Another session that is at work, and can write.
pub struct Occupant {
    pub name: String,
    pub workspace: PathBuf,
}

impl Occupant {
    /// Whether a refusal is for one, and so will pass.
    pub fn is_the_cause_of(refusal: &str) -> bool {
        refusal.contains(WAIT_FOR_IT)
    }

    /// Whether it is for this one.
    pub fn is_named_in(&self, refusal: &str) -> bool {
        refusal.contains(&format!("the session {} is working", self.name))
    }

    /// Refuses if any of them is in the checkout with this top folder.
    pub(crate) fn check_none_in(occupants: &[Self], root: &Path) -> Result<()> {
        let is_there = |other: &&Self| top_of(&other.workspace) == Some(root);
        match occupants.iter().find(is_there) {
            Some(Self { name, .. }) => refused(&format!(
                "the session {name} is working in {}. {WAIT_FOR_IT}",
                root.display()
            )),
            None => Ok(()),
        }
    }
}

/// The checkout that has the target, if any. It refuses every state but those that a merge may go ahead in.
pub(crate) fn targets_checkout(
    open: &Open<'_>,
    worktree: &Worktree,
    into: &str,
    occupants: &[Occupant],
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
    Occupant::check_none_in(occupants, root)?;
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
