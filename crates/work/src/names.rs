//! The paths of files inside a checkout, which need not be text.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const MOST_NAMED: usize = 30;

/// A path from the top of a checkout, as git writes it.
pub(crate) type Name = OsString;

/// Splits the output of a command that has `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
}

/// The name in one such field.
pub(crate) fn name(field: &[u8]) -> Name {
    OsStr::from_bytes(field).to_owned()
}

/// Splits a field such as `MODE ID STAGE<tab>NAME` into its words and its name.
pub(crate) fn words_and_name(field: &[u8]) -> Option<(Vec<&str>, Name)> {
    let tab = field.iter().position(|byte| *byte == b'\t')?;
    let words = std::str::from_utf8(&field[..tab]).ok()?;
    Some((words.split(' ').collect(), name(&field[tab + 1..])))
}

/// The input for a command that has `-z --stdin`.
pub(crate) fn as_input(names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut input = Vec::new();
    for name in names {
        input.extend(name.as_ref().as_bytes());
        input.push(0);
    }
    input
}

/// A name as users are shown it.
pub(crate) fn shown(name: impl AsRef<OsStr>) -> String {
    name.as_ref().to_string_lossy().into_owned()
}

/// The first of these names, for a message.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(MOST_NAMED).map(shown).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
