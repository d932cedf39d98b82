//! The parts of a patch in Codex's format, and what came of applying one.

use super::codex::Output;
use super::outcome::{Effect, Outcome};

pub(super) fn signed(sign: char, text: &str) -> String {
    text.lines().map(|line| format!("{sign}{line}\n")).collect()
}

pub(super) fn hunk(old: &str, new: &str) -> String {
    format!("@@\n{}{}", signed('-', old), signed('+', new))
}

pub(super) fn update(path: &str, hunks: &str) -> String {
    format!("*** Update File: {path}\n{hunks}")
}

pub(super) fn changed(output: &Output, paths: &str) -> Outcome {
    if output.is_success() {
        Outcome::with(Effect::Changed, format!("Changed {paths}."))
    } else {
        Outcome::declined(output)
    }
}
