//! What follows a change: the file must still parse, and a command that failed is run again.

use super::codex::{Codex, Pending, Status, quoted_path};
use super::looking::Seen;
use super::outcome::{Effect, Outcome, Progress, shortened};
use super::{editing, running};

/// A file's ending, a command that parses such a file without running it, and a word of its complaint.
const PARSERS: [(&str, &str, &str); 4] = [
    (
        ".py",
        "python3 -I -c 'import ast, sys; sys.tracebacklimit = 0; ast.parse(open(sys.argv[1], \"rb\").read())'",
        "Error: ",
    ),
    (
        ".json",
        "python3 -I -c 'import json, sys; sys.tracebacklimit = 0; json.load(open(sys.argv[1], \"rb\"))'",
        "(char ",
    ),
    (".sh", "bash -O extglob -n", "unexpected"),
    (".js", "node --check", "SyntaxError: "),
];
/// JSON files that may hold comments have one of these in their path.
const WITH_COMMENTS: [&str; 5] = ["tsconfig", "jsconfig", ".vscode", "devcontainer", "rc.json"];
/// Node says most of these of sound files that are meant for a bundler.
const FALSE_ALARMS: [&str; 4] = ["[Errno ", "token '<'", "token 'export'", "outside a module"];

pub(super) fn checked(codex: &mut Codex<'_>, seen: &mut Seen, outcome: Outcome) -> Progress {
    if outcome.effect != Effect::Changed {
        return Ok(outcome);
    }
    // The file has changed, even if the turn ends before it is checked.
    seen.unchecked = Some(outcome.clone());
    let mut outcome = parsed(codex, seen, outcome)?;
    if let Some(command) = seen.failing.clone()
        && outcome.effect == Effect::Changed
    {
        let ran = running::shown(codex, &command)?;
        outcome.words += &format!("\n{}", ran.words);
        if ran.effect == Effect::Failed {
            outcome.effect = Effect::StillFails;
        }
        seen.error = ran.words;
    }
    seen.unchecked = None;
    Ok(outcome)
}

/// An edit that breaks a sound file is taken back, since a small model seldom mends one.
fn parsed(codex: &mut Codex<'_>, seen: &mut Seen, outcome: Outcome) -> Progress {
    let Some((path, edit)) = &outcome.edit else {
        return Ok(outcome);
    };
    let Some(error) = syntax_error(codex, path)? else {
        return Ok(outcome);
    };
    if let Some(edit) = edit
        && editing::replace(codex, seen, path, &edit.new, &edit.old)?.effect == Effect::Changed
    {
        seen.unchecked = None;
        if syntax_error(codex, path)?.is_none() {
            let words = format!(
                "That edit was taken back: it put a syntax error in the file. Try another way.\n{error}"
            );
            return Ok(Outcome::with(Effect::TurnedBack, words));
        }
        let mut again = editing::apply(codex, seen, path, edit.clone())?;
        again.words += &format!(" It did not parse before, and does not now:\n{error}");
        return Ok(again);
    }
    let words = format!(
        "{} But it has a syntax error. Correct that.\n{error}",
        outcome.words
    );
    Ok(Outcome::with(Effect::Broke, words))
}

fn syntax_error(codex: &mut Codex<'_>, path: &str) -> Result<Option<String>, Pending> {
    let Some((_, parser, complaint)) = PARSERS.iter().find(|(ending, ..)| path.ends_with(ending))
    else {
        return Ok(None);
    };
    if path.ends_with(".json") && WITH_COMMENTS.iter().any(|name| path.contains(name)) {
        return Ok(None);
    }
    let output = codex.look(&format!("{parser} {}", quoted_path(path)))?;
    let is_broken = matches!(output.status, Status::Exited(1 | 2))
        && output.text.contains(complaint)
        && !FALSE_ALARMS.iter().any(|words| output.text.contains(words));
    let lines = output.text.lines();
    let lines: Vec<_> = lines.filter(|line| !line.starts_with("    at ")).collect();
    Ok(is_broken.then(|| shortened(&lines.join("\n"))))
}
