//! The actions that change files. Each looks at the file as it is now, and then has Codex apply a patch.

use super::codex::{Codex, Output, Pending, Status, quoted, quoted_path};
use super::looking::{self, RIPGREP, Seen, numbered, tidy};
use super::matching::{self, places};
use super::outcome::{Effect, Outcome, Progress};

/// To write less than half as many lines over a file of this many is most often a slip.
const LINES_WORTH_A_QUESTION: usize = 6;

fn signed(sign: char, text: &str) -> String {
    text.lines().map(|line| format!("{sign}{line}\n")).collect()
}

fn hunk(old: &str, new: &str) -> String {
    format!("@@\n{}{}", signed('-', old), signed('+', new))
}

fn update(path: &str, hunks: &str) -> String {
    format!("*** Update File: {path}\n{hunks}")
}

fn changed(output: &Output, paths: &str) -> Outcome {
    if output.is_success() {
        Outcome::with(Effect::Changed, format!("Changed {paths}."))
    } else {
        Outcome::declined(output)
    }
}

/// Each run of neighbouring lines that ripgrep printed.
fn excerpts(found: &str) -> Vec<String> {
    let mut excerpts = vec![String::new()];
    for line in found.lines() {
        match (
            numbered(line, ':').or(numbered(line, '-')),
            excerpts.last_mut(),
        ) {
            (Some(text), Some(excerpt)) => excerpt.extend([text, "\n"]),
            _ => excerpts.push(String::new()),
        }
    }
    excerpts
}

/// Only the lines around each possible match are fetched, so the file may be of any length.
pub(super) fn replace(
    codex: &mut Codex<'_>,
    seen: &mut Seen,
    path: &str,
    old: &str,
    new: &str,
) -> Progress {
    let old = old.replace("\r\n", "\n");
    let lines: Vec<_> = old.split('\n').collect();
    let longest = (0..lines.len()).max_by_key(|place| lines[*place].trim().len());
    let longest = longest.unwrap_or_default();
    let found = codex.look(&format!(
        "{RIPGREP} --encoding none -n -F -B {longest} -A {} -e {} {}",
        lines.len() - longest - 1,
        quoted(lines[longest].trim()),
        quoted_path(path)
    ))?;
    let edits = matching::edits(&excerpts(&found.text), &old, new);
    let reason = match (found.status, &edits[..]) {
        (Status::NotRun, _) => return Ok(Outcome::declined(&found)),
        (Status::Exited(0), [edit]) if edit.old != edit.new && !found.is_cut() => {
            let output = codex.patch(&update(path, &hunk(&edit.old, &edit.new)))?;
            if let Some(known) = seen.text_of(path)
                && output.is_success()
            {
                let text = format!("{}\n", known.trim_end()).replacen(&edit.old, &edit.new, 1);
                seen.note(path, &text);
            }
            return Ok(changed(&output, path));
        }
        _ if old == new => "old and new are the same.",
        (_, [_, _, ..]) => "old is in the file more than once. Give more of the lines around it.",
        _ if found.is_cut() => {
            "old is too long or too common. Give a few lines that occur only once."
        }
        _ => "old is not in the file. Copy it exactly.",
    };
    Ok(looking::read(codex, seen, path, None)?.turned_back(reason))
}

/// A file as it is just before it is written.
enum Present {
    Missing,
    Text(String),
    TooLong,
    Unreadable(Output),
}

fn fetch(codex: &mut Codex<'_>, path: &str) -> Result<Present, Pending> {
    let output = codex.look(&format!("cat {}", quoted_path(path)))?;
    Ok(match output.status {
        Status::Exited(0) if output.is_cut() => Present::TooLong,
        Status::Exited(0) => Present::Text(output.text),
        Status::Exited(_) if is_missing(codex, path)? => Present::Missing,
        _ => Present::Unreadable(output),
    })
}

fn is_missing(codex: &mut Codex<'_>, path: &str) -> Result<bool, Pending> {
    let listed = codex.look(&format!("ls -d {}", quoted_path(path)))?;
    Ok(matches!(listed.status, Status::Exited(1 | 2)))
}

fn create(codex: &mut Codex<'_>, seen: &mut Seen, path: &str, text: &str) -> Progress {
    let output = codex.patch(&format!("*** Add File: {path}\n{}", signed('+', text)))?;
    if !output.is_success() {
        return Ok(Outcome::declined(&output));
    }
    seen.note(path, text);
    Ok(Outcome::with(Effect::Changed, format!("Created {path}.")))
}

pub(super) fn write(codex: &mut Codex<'_>, seen: &mut Seen, path: &str, text: &str) -> Progress {
    let old = match fetch(codex, path)? {
        Present::Missing => return create(codex, seen, path, text),
        Present::Unreadable(output) => return Ok(Outcome::declined(&output)),
        Present::TooLong => {
            let reason = "the file exists, and is too long to write whole. Use replace or append.";
            return Ok(looking::read(codex, seen, path, None)?.turned_back(reason));
        }
        Present::Text(old) => old,
    };
    if !seen.knows(&old) {
        seen.note(path, &old);
        let reason = "the file exists, and you had not read it. To keep what it holds, use replace or append.";
        return Ok(Outcome::saying(looking::file(path, &old)).turned_back(reason));
    }
    if old.lines().eq(text.lines()) {
        return Ok(Outcome::saying(format!("{path} holds that text already.")));
    }
    let (had, has) = (old.lines().count(), text.lines().count());
    let is_insisted_on = seen.doubted.take().is_some_and(|doubted| doubted == path);
    if had >= LINES_WORTH_A_QUESTION && has < had / 2 && !is_insisted_on {
        seen.doubted = Some(path.to_owned());
        let reason = format!("that would leave {has} of the file's {had} lines.");
        let advice = "Use replace or append. If the rest must go, write it again.";
        return Ok(Outcome::saying(advice).turned_back(&reason));
    }
    let output = codex.patch(&update(path, &hunk(&old, text)))?;
    if output.is_success() {
        seen.note(path, text);
    }
    Ok(changed(&output, path))
}

pub(super) fn append(codex: &mut Codex<'_>, seen: &mut Seen, path: &str, text: &str) -> Progress {
    let old = match fetch(codex, path)? {
        Present::Missing => return create(codex, seen, path, text),
        Present::Unreadable(output) => return Ok(Outcome::declined(&output)),
        Present::TooLong => None,
        Present::Text(old) => Some(old),
    };
    // An indented block, such as a function, is set apart from what is there.
    let is_a_block = text
        .lines()
        .skip(1)
        .any(|line| line.starts_with([' ', '\t']));
    let is_empty = old.as_deref().is_some_and(|old| old.trim().is_empty());
    let gap = if is_a_block && !is_empty && !text.starts_with('\n') {
        "\n"
    } else {
        ""
    };
    let text = as_a_method(path, old.as_deref().unwrap_or_default(), text);
    let added = format!("{gap}{text}");
    let output = codex.patch(&update(path, &hunk("", &added)))?;
    if let Some(old) = old
        && output.is_success()
        && seen.knows(&old)
    {
        let old = old.strip_suffix('\n').unwrap_or(&old);
        seen.note(path, &format!("{old}\n{added}"));
    }
    Ok(changed(&output, path))
}

/// A Python method that was written without its indentation gets that of the class which ends the file.
fn as_a_method(path: &str, old: &str, text: &str) -> String {
    let is_method = |line: &str| line.starts_with("def ") && line.contains("(self");
    let at_the_margin = |line: &&str| line.starts_with(char::is_alphabetic);
    let in_last_block = old.lines().rev().take_while(|line| !at_the_margin(line));
    let mut methods = in_last_block.filter(|line| is_method(line.trim_start()));
    match methods.next() {
        Some(method) if path.ends_with(".py") && is_method(text.trim_start_matches('\n')) => {
            let margin = matching::margin(method);
            let indented = |line: &str| match line {
                "" => "\n".to_owned(),
                line => format!("{margin}{line}\n"),
            };
            text.lines().map(indented).collect()
        }
        _ => text.to_owned(),
    }
}

/// The line with each `old` that is a whole word changed.
fn renamed(line: &str, old: &str, new: &str) -> String {
    let is_of_a_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut text = String::new();
    let mut copied = 0;
    for at in places(line, old) {
        let end = at + old.len();
        if at >= copied
            && !line[..at].ends_with(is_of_a_word)
            && !line[end..].starts_with(is_of_a_word)
        {
            text.extend([&line[copied..at], new]);
            copied = end;
        }
    }
    text + &line[copied..]
}

/// Changes a word in all files by one patch, or moves the file of that name.
pub(super) fn rename(codex: &mut Codex<'_>, old: &str, new: &str) -> Progress {
    if old.contains(['.', '/']) && !is_missing(codex, old)? {
        return move_file(codex, old, new);
    }
    let found = codex.look(&format!(
        "{RIPGREP} --encoding none --heading -n -w -F -e {} .",
        quoted(old)
    ))?;
    let refusal = |reason| Ok(Outcome::saying(format!("Nothing was changed: {reason}")));
    match found.status {
        Status::Exited(0) if found.is_cut() => {
            return refusal("that name is in too many places. Run sed on its files.");
        }
        Status::Exited(0) => {}
        Status::Exited(1) => return refusal("no file holds that name."),
        _ => return Ok(Outcome::declined(&found)),
    }
    let mut operations = String::new();
    let mut paths = Vec::new();
    for file in found.text.split("\n\n") {
        let (path, lines) = file.split_once('\n').unwrap_or_default();
        let hunks: String = lines
            .lines()
            .filter_map(|line| numbered(line, ':'))
            .map(|line| hunk(line, &renamed(line, old, new)))
            .collect();
        operations += &update(tidy(path), &hunks);
        paths.push(tidy(path));
    }
    Ok(changed(&codex.patch(&operations)?, &paths.join(", ")))
}

fn move_file(codex: &mut Codex<'_>, old: &str, new: &str) -> Progress {
    if !is_missing(codex, new)? {
        return Ok(Outcome::saying(format!(
            "Nothing was changed: {new} exists already."
        )));
    }
    let output = codex.look(&format!("mv {} {}", quoted_path(old), quoted_path(new)))?;
    if !output.is_success() {
        return Ok(Outcome::declined(&output));
    }
    Ok(Outcome::with(
        Effect::Changed,
        format!("Moved {old} to {new}. No text in any file was changed."),
    ))
}
