//! Room on the state folder's disk that is set aside, so that a job which has filled the disk can be removed.

use std::fs::{self, File};
use std::path::Path;

use crossdex_work::room_in;
use rustix::fs::{FallocateFlags, fallocate};

const FILE: &str = "reserve";
/// Enough to open the store, and to write to it a few times.
const SIZE: u64 = 8 << 20;

/// Sets it aside, if the disk has plenty.
pub(crate) fn keep(state: &Path) {
    let has_plenty = room_in(state) > 4 * SIZE;
    if has_plenty && let Ok(file) = File::create_new(state.join(FILE)) {
        let _ = fallocate(&file, FallocateFlags::empty(), 0, SIZE);
    }
}

/// Gives the room back. A host does so before it opens its store.
pub fn release_reserve(state: &Path) {
    let _ = fs::remove_file(state.join(FILE));
}
