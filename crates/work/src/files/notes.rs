//! What the host remembers of one checkout between two looks at it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use crossdex_session::Result;
use serde::{Deserialize, Serialize};

use super::disk::{self, Stamp};
use crate::names::Name;

const FILE: &str = "notes";

/// The notes on one checkout. Without them all still works, only with more to read.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Notes {
    /// That of the checkout's own index when ours was last a copy of it.
    pub index: Option<Stamp>,
    /// That index had a conflict.
    pub has_conflict: bool,
    /// Untracked files that a turn has touched. They are in every snapshot from then on.
    pub touched: BTreeSet<Name>,
    /// Files that are in no snapshot for as long as they have these stamps.
    pub bystanders: BTreeMap<Name, Stamp>,
    /// The bystanders that there is a copy of, as they were then.
    pub copies: BTreeMap<Name, Stamp>,
    /// What git ignored when the last turn began.
    pub ignored: BTreeSet<Name>,
    pub turn_began: Option<SystemTime>,
}

impl Notes {
    /// Reads those in this folder.
    pub fn read(folder: &Path) -> Self {
        disk::read_note(&folder.join(FILE)).unwrap_or_default()
    }

    /// Replaces those in this folder.
    pub fn write(&self, folder: &Path) -> Result<()> {
        disk::write_note(&folder.join(FILE), self)
    }
}
