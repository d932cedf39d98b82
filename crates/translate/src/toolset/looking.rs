//! The actions that only look: listing, reading and searching.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::codex::{Codex, Pending, Status, quoted, quoted_path};
use super::outcome::{Effect, Outcome, Progress, shortened};

const MOST_FILES: usize = 40;
const PAGE_LINES: usize = 200;
const PAGE_BYTES: usize = 8000;
const MOST_FOUND_LINES: usize = 60;
/// Codex brings ripgrep with it.
pub(super) const RIPGREP: &str = "rg --no-config --sort path";

pub(super) const LIST_OPTIONS: &str = "--files --hidden -g '!.git'";
/// The heading of a list that is whole.
pub(super) const ALL_FILES: &str = "Files:\n";

/// What the model has been shown in this thread.
#[derive(Default)]
pub(super) struct Seen {
    /// What the user last typed.
    pub request: String,
    /// An action of this turn is over.
    pub has_acted: bool,
    /// The command that this turn is to mend.
    pub failing: Option<String>,
    /// What that command printed when it last ran.
    pub error: String,
    /// The whole text of each file, with the model's own changes.
    pub files: HashMap<String, String>,
    /// Those of them that were shown or written in this turn.
    pub in_view: IndexSet<String>,
    /// The text that was last appended in this turn.
    pub appended: Option<String>,
    /// The path, name or lines of an edit that was turned back, which the model may insist on.
    pub doubted: Option<String>,
    /// An edit that was made, and that is still to be checked.
    pub unchecked: Option<Outcome>,
}

impl Seen {
    /// Only the files' texts are kept.
    pub fn start_turn(&mut self, request: &str) {
        *self = Self {
            request: request.to_owned(),
            files: std::mem::take(&mut self.files),
            ..Self::default()
        };
    }

    pub fn note(&mut self, path: &str, text: &str) {
        self.files.insert(tidy(path).to_owned(), text.to_owned());
        self.in_view.insert(tidy(path).to_owned());
    }

    pub fn files_in_view(&self) -> Vec<(String, String)> {
        let with_text = |path: &String| Some((path.clone(), self.files.get(path)?.clone()));
        self.in_view.iter().filter_map(with_text).collect()
    }

    pub fn text_of(&self, path: &str) -> Option<&str> {
        self.files.get(tidy(path)).map(String::as_str)
    }

    /// It goes by the text, since a file has many names and may have changed since.
    pub fn knows(&self, text: &str) -> bool {
        let text = text.trim_end();
        text.is_empty() || self.files.values().any(|known| known.trim_end() == text)
    }
}

pub(super) fn tidy(path: &str) -> &str {
    path.strip_prefix("./").unwrap_or(path)
}

/// All files of a small project, and the top folder of a large one.
pub(super) fn list_project(codex: &mut Codex<'_>) -> Progress {
    let command = format!("{RIPGREP} {LIST_OPTIONS} | head -n {}", MOST_FILES + 1);
    let files = codex.look(&command)?;
    if files.status == Status::NotRun {
        return Ok(Outcome::declined(&files));
    }
    let words = match files.text.lines().count() {
        0 => return Ok(Outcome::saying("The project has no files yet.")),
        1..=MOST_FILES => format!("{ALL_FILES}{}", files.text.trim_end()),
        _ => format!("The top folder:\n{}", names(&codex.look("ls -p")?.text)),
    };
    Ok(Outcome::with(Effect::Listed, words))
}

pub(super) fn is_missing(codex: &mut Codex<'_>, path: &str) -> Result<bool, Pending> {
    let listed = codex.look(&format!("ls -d {}", quoted_path(path)))?;
    Ok(matches!(listed.status, Status::Exited(1 | 2)))
}

fn names(listing: &str) -> String {
    let most = 2 * MOST_FILES;
    let shown = listing.lines().take(most).collect::<Vec<_>>().join("\n");
    match listing.lines().count().saturating_sub(most) {
        0 => shown,
        more => format!("{shown}\n(and {more} more)"),
    }
}

pub(super) fn read(
    codex: &mut Codex<'_>,
    seen: &mut Seen,
    path: &str,
    from_line: Option<u32>,
) -> Progress {
    let path = if path.is_empty() { "." } else { path };
    let first = from_line.unwrap_or(1).max(1) as usize;
    let last = first + PAGE_LINES;
    let output = codex.look(&format!("sed -n {first},{last}p {}", quoted_path(path)))?;
    if output.status == Status::NotRun {
        return Ok(Outcome::declined(&output));
    }
    if !output.is_success() {
        return in_place_of_a_file(codex, path, &output.text);
    }
    let text = output.whole_lines();
    let mut bytes = 0;
    let fits = |line: &&str| {
        bytes += line.len();
        bytes <= PAGE_BYTES
    };
    let page: Vec<_> = text
        .split_inclusive('\n')
        .take(PAGE_LINES)
        .take_while(fits)
        .collect();
    let shown = page.concat();
    if shown.len() == text.len() && !output.is_cut() {
        if first == 1 {
            seen.note(path, text);
        }
        return Ok(Outcome::saying(file(path, text)));
    }
    let words = if page.is_empty() {
        format!("Line {first} of {path} is too long to show.")
    } else {
        file(path, &shown)
    };
    let next = first + page.len().max(1);
    Ok(Outcome::with(
        Effect::ShowedAPart,
        format!("{words}\n(The file goes on. Search it, or read it with from_line {next}.)"),
    ))
}

/// A file's text as the model is shown it.
pub(super) fn file(path: &str, text: &str) -> String {
    match text.trim_start_matches('\u{feff}').trim_end() {
        "" => format!("{path} is empty."),
        text => format!("{path}:\n{text}"),
    }
}

/// For a path that could not be read: the folder of that name, or else the files that there are.
fn in_place_of_a_file(codex: &mut Codex<'_>, path: &str, error: &str) -> Progress {
    let folder = codex.look(&format!("ls -Ap {}/", quoted_path(path)))?;
    if folder.is_success() {
        return Ok(Outcome::saying(format!(
            "{path} is a folder. It holds:\n{}",
            names(&folder.text)
        )));
    }
    let files = list_project(codex)?;
    Ok(Outcome::saying(format!(
        "{}\n{}",
        shortened(error),
        files.words
    )))
}

/// Looks for the text as it is, and then for each of its words.
pub(super) fn search(codex: &mut Codex<'_>, text: &str) -> Progress {
    let text = text.lines().map(str::trim).find(|line| !line.is_empty());
    let text = text.unwrap_or_default();
    let command = |patterns: &[&str]| {
        let patterns = patterns.iter().map(|word| format!(" -e {}", quoted(word)));
        format!(
            "{RIPGREP} --heading -n -i -F -C 2 -M 200 --max-columns-preview{} .",
            patterns.collect::<String>()
        )
    };
    let mut output = codex.look(&command(&[text]))?;
    let mut preface = "";
    let words: Vec<_> = super::matching::words(text)
        .filter(|word| word.len() > 3)
        .take(8)
        .collect();
    if output.status == Status::Exited(1) && !words.is_empty() && words != [text] {
        output = codex.look(&command(&words))?;
        preface = "No file holds that text. These hold some of its words:\n";
    }
    let found = output.whole_lines();
    match output.status {
        Status::NotRun => Ok(Outcome::declined(&output)),
        Status::Exited(1) => Ok(Outcome::saying(
            "No file holds that text. Try another word, or read a file.",
        )),
        _ if found.lines().count() <= MOST_FOUND_LINES && !output.is_cut() => {
            let lines: Vec<_> = found.lines().map(tidy).collect();
            Ok(Outcome::saying(format!("{preface}{}", lines.join("\n"))))
        }
        _ => Ok(Outcome::saying(format!(
            "{preface}{}",
            bare_matches(found, output.is_cut())
        ))),
    }
}

/// Many matches are shown without the lines around them.
fn bare_matches(found: &str, is_cut: bool) -> String {
    let is_kept = |line: &&str| line.starts_with("./") || numbered(line, ':').is_some();
    let mut kept = found.lines().filter(is_kept).map(tidy);
    let mut lines: Vec<_> = kept.by_ref().take(MOST_FOUND_LINES).collect();
    if is_cut || kept.next().is_some() {
        lines.push("(There are more matches. Search for something longer.)");
    }
    lines.join("\n")
}

/// The text of one of ripgrep's lines. The sign is `:` for a match and `-` for its neighbours.
pub(super) fn numbered(line: &str, sign: char) -> Option<&str> {
    let rest = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
    if rest.len() == line.len() {
        return None;
    }
    rest.strip_prefix(sign)
}
