//! The actions that change files. Each looks at the file as it is now, and then has Codex apply a patch.

use std::collections::HashSet;

use serde_json::json;

use super::codex::{Codex, Output, Pending, Status, quoted, quoted_path};
use super::looking::{self, RIPGREP, Seen, is_missing, numbered};
use super::matching::{self, BOM, Edit};
use super::outcome::{Effect, Outcome, Progress};
use super::patching::{changed, hunk, signed, update};
use super::{doubts, python, renaming};

const MOST_WAYS_SHOWN: usize = 4;

fn whole_lines(text: &str) -> String {
    text.lines().flat_map(|line| [line, "\n"]).collect()
}

/// Puts new lines in the place of old ones, or with no old ones at the end.
pub(super) fn apply(codex: &mut Codex<'_>, seen: &mut Seen, path: &str, edit: Edit) -> Progress {
    let edit = Edit {
        old: whole_lines(&edit.old),
        new: whole_lines(&edit.new),
    };
    let output = codex.patch(&update(path, &hunk(&edit.old, &edit.new)))?;
    let whole = seen.text_of(path).map(|known| of_the_whole(known, &edit));
    if let Some(whole) = &whole
        && output.is_success()
    {
        seen.note(path, &whole.new);
    }
    let undoable = Some(whole.unwrap_or(edit)).filter(|edit| !edit.new.trim().is_empty());
    Ok(Outcome {
        edit: Some((path.to_owned(), undoable)),
        ..changed(&output, path)
    })
}

/// The same edit, from the whole text before it to the whole text after it.
fn of_the_whole(text: &str, edit: &Edit) -> Edit {
    let old = whole_lines(text);
    let new = match edit.old.as_str() {
        "" => old.clone() + &whole_lines(&edit.new),
        lines => old.replacen(lines, &edit.new, 1),
    };
    Edit { old, new }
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
    // Two lines are not joined for want of a line break.
    let new = &if old.ends_with('\n') {
        whole_lines(new)
    } else {
        new.to_owned()
    };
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
            return replace_lines(codex, seen, path, edit.clone());
        }
        _ if old == *new => "old and new are the same.",
        (_, [_, _, ..]) => return in_several_places(codex, seen, path, &old, new),
        _ if found.is_cut() => {
            "old is too long or too common. Give a few lines that occur only once."
        }
        _ => "old is not in the file. Copy it exactly.",
    };
    Ok(looking::read(codex, seen, path, None)?.turned_back(reason))
}

/// Makes the one edit that a replacement can mean, unless it looks like a slip.
fn replace_lines(codex: &mut Codex<'_>, seen: &mut Seen, path: &str, edit: Edit) -> Progress {
    let is_taking_back = seen.unchecked.is_some();
    if is_taking_back {
        return apply(codex, seen, path, edit);
    }
    // A small model changes a name where it is defined, and forgets where it is used.
    if let Some((old, new)) = renaming::of_a_definition(&edit, &seen.request) {
        return renaming::rename(codex, seen, old, new);
    }
    let known = seen.text_of(path).unwrap_or_default();
    if let Some(reason) = doubts::doubt(&edit, known, &seen.request, &seen.error)
        && seen.doubted.replace(edit.old.clone()).as_ref() != Some(&edit.old)
    {
        let words = Outcome::saying("").turned_back(&reason).words;
        return Ok(Outcome::with(Effect::Doubted, words));
    }
    apply(codex, seen, path, edit)
}

/// Where it can, this words the replacement anew for each place, and the model need only choose.
fn in_several_places(
    codex: &mut Codex<'_>,
    seen: &mut Seen,
    path: &str,
    old: &str,
    new: &str,
) -> Progress {
    let mut file = looking::read(codex, seen, path, None)?;
    let text = seen.text_of(path).filter(|_| file.effect == Effect::None);
    let ways = matching::unambiguous(text.unwrap_or_default(), old, new, MOST_WAYS_SHOWN);
    if !ways.is_empty() {
        file.words = "Use replace again, with the one of these that you mean:".to_owned();
        for way in ways {
            file.words += &format!("\n{}", json!({ "old": way.old, "new": way.new }));
        }
    }
    Ok(file.turned_back("old is in the file more than once. Give more of the lines around it."))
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

fn create(codex: &mut Codex<'_>, seen: &mut Seen, path: &str, text: &str) -> Progress {
    let output = codex.patch(&format!("*** Add File: {path}\n{}", signed('+', text)))?;
    if !output.is_success() {
        return Ok(Outcome::declined(&output));
    }
    seen.note(path, text);
    Ok(Outcome {
        edit: Some((path.to_owned(), None)),
        ..Outcome::with(Effect::Changed, format!("Created {path}."))
    })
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
    let mark = if old.starts_with(BOM) { BOM } else { "" };
    let text = &format!("{mark}{}", text.trim_start_matches(BOM));
    if old.lines().eq(text.lines()) {
        return Ok(Outcome::saying(format!("{path} holds that text already.")));
    }
    let kept: HashSet<_> = text.lines().map(str::trim).collect();
    let lines = old.lines().map(str::trim).filter(|line| !line.is_empty());
    let had = lines.clone().count();
    let lost = lines.filter(|line| !kept.contains(line)).count();
    let is_insisted_on = seen.doubted.take().is_some_and(|doubted| doubted == path);
    // A small model that writes over most of a file nearly always meant to add to it.
    if lost * 2 > had && !is_insisted_on {
        seen.doubted = Some(path.to_owned());
        let reason = format!("that would erase {lost} of the file's {had} lines.");
        let advice =
            "To add text, use append. If those lines must go, use replace or write it again.";
        return Ok(Outcome::saying(advice).turned_back(&reason));
    }
    seen.note(path, &old);
    let new = text.to_owned();
    apply(codex, seen, path, Edit { old, new })
}

pub(super) fn append(codex: &mut Codex<'_>, seen: &mut Seen, path: &str, text: &str) -> Progress {
    let old = match fetch(codex, path)? {
        Present::Missing => return create(codex, seen, path, text),
        Present::Unreadable(output) => return Ok(Outcome::declined(&output)),
        Present::TooLong => None,
        Present::Text(old) => Some(old),
    };
    let known = old.as_deref().unwrap_or_default();
    if seen.appended.as_deref() == Some(text) && known.contains(text.trim()) {
        return Ok(Outcome::saying("").turned_back("you have added that text already."));
    }
    seen.appended = Some(text.to_owned());
    if let Some(edit) = python::as_an_import(path, known, text) {
        return apply(codex, seen, path, edit);
    }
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
    let text = python::as_a_method(path, known, text);
    let edit = Edit {
        old: String::new(),
        new: format!("{gap}{text}"),
    };
    let whole = old.as_deref().map(|old| of_the_whole(old, &edit));
    let mut outcome = apply(codex, seen, path, edit)?;
    if whole.is_some() {
        outcome.edit = Some((path.to_owned(), whole));
    }
    Ok(outcome)
}
