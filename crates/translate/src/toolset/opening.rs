//! The actions that open a turn. They show at once what a small model would take several steps to find.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexSet;

use super::codex::{Codex, Pending, quoted};
use super::looking::{self, RIPGREP, Seen};
use super::outcome::{Effect, Outcome, Progress};
use super::{matching, running};

const MOST_NAMES: usize = 12;
const MOST_FILES_SHOWN: usize = 3;
/// No further file is shown once this much has been.
const ENOUGH_BYTES: usize = 4000;

/// The project's files, and the text of those that the request names.
pub(super) fn survey(codex: &mut Codex<'_>, seen: &mut Seen) -> Progress {
    let listing = looking::list_project(codex)?;
    let request = seen.request.clone();
    with_named_files(codex, seen, listing, &request)
}

/// A test comes with the files that it uses.
fn with_named_files(
    codex: &mut Codex<'_>,
    seen: &mut Seen,
    listing: Outcome,
    text: &str,
) -> Progress {
    let named = named_files(codex, &listing, text)?;
    let all_files = listing.words.clone();
    let mut outcome = with_files(codex, seen, listing, &named)?;
    if named.iter().any(|path| is_a_test(path)) {
        let used = used_files(&all_files, seen);
        outcome = with_files(codex, seen, outcome, &used)?;
    }
    // The easy way to pass a test is to change it. To do that, the model must ask for it itself.
    seen.in_view.retain(|path| !is_a_test(path));
    Ok(outcome)
}

/// Runs a command that the user wrote. A small model also makes some up, and those are not run.
pub(super) fn execute(codex: &mut Codex<'_>, seen: &mut Seen, command: &str) -> Progress {
    // The first call cannot depend on the request.
    looking::list_project(codex)?;
    if is_the_users(command.trim(), &seen.request) {
        running::run(codex, command, None)
    } else if command.contains("test") {
        running::test(codex)
    } else {
        let words = "The user gave no such command.";
        Ok(Outcome::with(Effect::TurnedBack, words))
    }
}

/// Runs what fails: the command if the user wrote it, or else the tests. It shows the files that
/// the request or the error names.
pub(super) fn debug(codex: &mut Codex<'_>, seen: &mut Seen, command: &str) -> Progress {
    let listing = looking::list_project(codex)?;
    let command = match listing.effect {
        Effect::Listed if is_the_users(command.trim(), &seen.request) => Some(command.to_owned()),
        Effect::Listed => running::test_command(codex)?,
        _ => None,
    };
    let Some(command) = command else {
        let request = seen.request.clone();
        return with_named_files(codex, seen, listing, &request);
    };
    let ran = running::shown(codex, &command)?;
    seen.failing = (ran.effect == Effect::Failed).then_some(command);
    seen.error.clone_from(&ran.words);
    let mentions = format!("{}\n{}", seen.request, ran.words);
    let mut outcome = with_named_files(codex, seen, listing, &mentions)?;
    outcome.words += &format!("\n\n{}", ran.words);
    if outcome.effect == Effect::Listed {
        outcome.effect = Effect::None;
    }
    Ok(outcome)
}

fn is_a_test(path: &str) -> bool {
    let mut words = path.split(['/', '.', '_', '-']);
    words.any(|word| ["test", "tests", "spec"].contains(&word))
}

/// The listed files whose names, less their endings, are words in the files that were shown.
fn used_files(listing: &str, seen: &Seen) -> Vec<String> {
    let shown = seen.files_in_view();
    let words: HashSet<_> = shown
        .iter()
        .flat_map(|(_, text)| matching::words(text))
        .collect();
    let is_used = |file: &&str| {
        let stem = Path::new(file).file_stem().and_then(|stem| stem.to_str());
        !seen.in_view.contains(*file) && stem.is_some_and(|stem| words.contains(stem))
    };
    let files = listing.strip_prefix(looking::ALL_FILES).unwrap_or_default();
    files.lines().filter(is_used).map(str::to_owned).collect()
}

/// A lone word, such as "tests" or a function's name, is seldom meant as a command.
fn is_the_users(command: &str, request: &str) -> bool {
    request.contains(command) && (command.contains(' ') || command.starts_with("./"))
}

fn named_files(
    codex: &mut Codex<'_>,
    listing: &Outcome,
    text: &str,
) -> Result<Vec<String>, Pending> {
    let names = file_names(text);
    if listing.effect != Effect::Listed || names.is_empty() {
        return Ok(Vec::new());
    }
    let files = if listing.words.starts_with(looking::ALL_FILES) {
        listing.words.clone()
    } else {
        let option = |name: &&str| {
            let last = name.rsplit('/').next().unwrap_or(name);
            format!(" --type-add {}", quoted(&format!("file:{last}")))
        };
        let types: String = names.iter().map(option).collect();
        let command = format!("{RIPGREP} {}{types} -t file", looking::LIST_OPTIONS);
        codex.look(&command)?.whole_lines().to_owned()
    };
    let named = names.iter().filter_map(|name| only_file(&files, name));
    Ok(IndexSet::<_>::from_iter(named.map(str::to_owned))
        .into_iter()
        .collect())
}

fn with_files(
    codex: &mut Codex<'_>,
    seen: &mut Seen,
    mut outcome: Outcome,
    files: &[String],
) -> Progress {
    for file in files.iter().take(MOST_FILES_SHOWN) {
        if outcome.words.len() > ENOUGH_BYTES {
            break;
        }
        let read = looking::read(codex, seen, file, None)?;
        outcome.words += &format!("\n\n{}", read.words);
        if outcome.effect != Effect::ShowedAPart {
            outcome.effect = read.effect;
        }
    }
    Ok(outcome)
}

/// The words of a text that could name a file.
fn file_names(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for word in text.split(|letter: char| !letter.is_alphanumeric() && !"._-/".contains(letter)) {
        let word = looking::tidy(word).trim_end_matches('.');
        let is_new = word.contains('.') && !names.contains(&word);
        if is_new && names.len() < MOST_NAMES && word.contains(char::is_alphabetic) {
            names.push(word);
        }
    }
    names
}

/// A name may lack a file's folders, or have those above the project too.
fn only_file<'f>(files: &'f str, name: &str) -> Option<&'f str> {
    let ends_in = |long: &str, short: &str| long.ends_with(&format!("/{short}"));
    let exact = files.lines().find(|file| *file == name);
    let mut alike = files
        .lines()
        .filter(|file| ends_in(file, name) || ends_in(name, file));
    exact.or(alike.next().filter(|_| alike.next().is_none()))
}
