//! A checkout's files: reading them as a tree, and taking them from one tree to another.

mod apart;
mod aside;
mod bystanders;
mod checkout;
mod disk;
mod ignored;
mod made;
mod notes;
mod obstacles;
mod packages;
mod snapshot;
mod submodules;
mod switch;

pub(crate) use self::apart::Snapshot;
pub(crate) use self::aside::{Aside, copy_in};
pub(crate) use self::checkout::{Checkout, Head, Operation, is_registered, top_of};
pub use self::disk::delete_folder;
pub(crate) use self::disk::{Stamp, folder_for, lock, make_folder, open_folder, replace};
pub(crate) use self::ignored::{Ledger, has_packages, have_same_bytes, strangers};
pub(crate) use self::made::Made;
pub(crate) use self::packages::{Packages, is_plain_text, lists_packages};
pub(crate) use self::snapshot::{Files, HostsFiles, Moment};
pub(crate) use self::submodules::{submodules, unpublished_submodules};
pub(crate) use self::switch::{Repository, Switch, Switched};
