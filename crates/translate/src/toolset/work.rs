//! Does an action through Codex's tools.
//!
//! The gateway has no files and no memory. So an action is run again from its start at every request,
//! with the history answering its calls, until it is over or comes to a call that has not been made.

use super::action::Action;
use super::codex::{Codex, Status, quoted_path};
use super::looking::{self, Seen};
use super::outcome::{Effect, Outcome, Progress, shortened};
use super::{editing, running};

/// A file's ending, a command that parses such a file without running it, and a word of its complaint.
const PARSERS: [(&str, &str, &str); 3] = [
    (
        ".py",
        "python3 -I -c 'import ast, sys; sys.tracebacklimit = 0; ast.parse(open(sys.argv[1], \"rb\").read())'",
        "Error: ",
    ),
    (".sh", "bash -n", "unexpected"),
    (".js", "node --check", "SyntaxError: "),
];
/// Node says these of sound files that are meant for a bundler.
const FALSE_ALARMS: [&str; 3] = ["token '<'", "token 'export'", "outside a module"];

pub(super) fn perform(action: &Action, codex: &mut Codex<'_>, seen: &mut Seen) -> Progress {
    let (path, outcome) = match action {
        Action::Explore | Action::Change => return looking::list_project(codex),
        Action::Read { path, from_line } => return looking::read(codex, seen, path, *from_line),
        Action::Search { text } => return looking::search(codex, text),
        Action::Rename { old, new } => return editing::rename(codex, old, new),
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
        Action::Replace { path, old, new } => {
            (path, editing::replace(codex, seen, path, old, new)?)
        }
        Action::Append { path, text } => (path, editing::append(codex, seen, path, text)?),
        Action::Write { path, text } => (path, editing::write(codex, seen, path, text)?),
    };
    if outcome.effect != Effect::Changed {
        return Ok(outcome);
    }
    // The file has changed, even if the turn ends before it is parsed.
    seen.unchecked = Some(outcome.clone());
    let outcome = check_syntax(codex, path, outcome)?;
    seen.unchecked = None;
    Ok(outcome)
}

fn check_syntax(codex: &mut Codex<'_>, path: &str, outcome: Outcome) -> Progress {
    let Some((_, parser, complaint)) = PARSERS.iter().find(|(ending, ..)| path.ends_with(ending))
    else {
        return Ok(outcome);
    };
    let output = codex.look(&format!("{parser} {}", quoted_path(path)))?;
    let is_broken = matches!(output.status, Status::Exited(1 | 2))
        && output.text.contains(complaint)
        && !FALSE_ALARMS.iter().any(|words| output.text.contains(words));
    if !is_broken {
        return Ok(outcome);
    }
    let lines = output
        .text
        .lines()
        .filter(|line| !line.starts_with("    at "));
    let error = shortened(&lines.collect::<Vec<_>>().join("\n"));
    Ok(Outcome::with(
        Effect::Broke,
        format!(
            "{} But it has a syntax error. Correct that with replace.\n{error}",
            outcome.words
        ),
    ))
}
