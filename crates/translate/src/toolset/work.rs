//! Does an action through Codex's tools.
//!
//! The gateway has no files and no memory. So an action is run again from its start at every request,
//! with the history answering its calls, until it is over or comes to a call that has not been made.

use super::action::Action;
use super::codex::Codex;
use super::looking::{self, Seen};
use super::outcome::Progress;
use super::{checking, editing, opening, renaming, running};

/// An action's first call depends on the action alone.
pub(super) fn perform(action: &Action, codex: &mut Codex<'_>, seen: &mut Seen) -> Progress {
    let outcome = match action {
        Action::Explore | Action::Change => return opening::survey(codex, seen),
        Action::Execute { command } => return opening::execute(codex, seen, command),
        Action::Debug { command } => return opening::debug(codex, seen, command),
        Action::Read { path, from_line } => return looking::read(codex, seen, path, *from_line),
        Action::Search { text } => return looking::search(codex, text),
        Action::Test => return running::test(codex),
        Action::Run {
            command,
            outside_sandbox,
        } => {
            let reason = outside_sandbox
                .as_deref()
                .filter(|reason| !reason.is_empty());
            return running::run(codex, command, reason);
        }
        Action::Rename { old, new } => renaming::rename(codex, seen, old, new)?,
        Action::Replace { path, old, new } => editing::replace(codex, seen, path, old, new)?,
        Action::Append { path, text } => editing::append(codex, seen, path, text)?,
        Action::Write { path, text } => editing::write(codex, seen, path, text)?,
    };
    checking::checked(codex, seen, outcome)
}
