//! The action that gives a word, or a file, another name.

use super::codex::{Codex, Status, quoted, quoted_path};
use super::looking::{RIPGREP, Seen, is_missing, numbered, tidy};
use super::matching::{Edit, places, words};
use super::outcome::{Effect, Outcome, Progress};
use super::patching::{changed, hunk, update};

const DEFINING_WORDS: [&str; 7] = ["def", "class", "function", "fn", "func", "const", "struct"];

fn refusal(reason: &str) -> Progress {
    Ok(Outcome::saying("").turned_back(reason))
}

/// The line with each `old` that is a whole word changed.
fn renamed(path: &str, line: &str, old: &str, new: &str) -> String {
    let is_javascript = ["js", "jsx", ".ts", ".tsx"]
        .iter()
        .any(|ending| path.ends_with(ending));
    let signs = if is_javascript { "_$" } else { "_" };
    let is_of_a_word = |letter: char| letter.is_alphanumeric() || signs.contains(letter);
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

/// The old name and the new, if all that the edit does is give something that is defined at the top of
/// a file another name, and the user typed both.
pub(super) fn of_a_definition<'e>(edit: &'e Edit, request: &str) -> Option<(&'e str, &'e str)> {
    let (old, new) = words(&edit.old)
        .zip(words(&edit.new))
        .find(|(old, new)| old != new)?;
    let is_typed = |name: &str| words(request).any(|word| word == name);
    let defines = |line: &str| {
        let rest = line.strip_prefix(old).unwrap_or_default().trim_start();
        let before = words(line).take_while(|word| *word != old).last();
        let has_keyword = before.is_some_and(|word| DEFINING_WORDS.contains(&word));
        let holds_it = words(line).any(|word| word == old);
        !line.starts_with(char::is_whitespace) && holds_it && (has_keyword || rest.starts_with('='))
    };
    let is_a_rename = is_typed(old)
        && is_typed(new)
        && edit.old.lines().any(defines)
        && renamed("", &edit.old, old, new) == renamed("", &edit.new, old, new);
    is_a_rename.then_some((old, new))
}

/// Changes a word in all files by one patch, or moves the file of that name.
pub(super) fn rename(codex: &mut Codex<'_>, seen: &mut Seen, old: &str, new: &str) -> Progress {
    let exists = !is_missing(codex, old)?;
    // A model that has looked at nothing yet has made such a name up.
    if !seen.has_acted && !seen.request.contains(new.rsplit('/').next().unwrap_or(new)) {
        return refusal("the user did not ask for that name.");
    }
    if exists && old.contains(['.', '/']) {
        return move_file(codex, old, new);
    }
    if exists && seen.doubted.replace(old.to_owned()).as_deref() != Some(old) {
        return refusal(&format!(
            "{old} is also a file or folder. To move it, rename ./{old}. To change the word in all files, rename it again."
        ));
    }
    let found = codex.look(&format!(
        "{RIPGREP} --encoding none --heading -n -w -F -e {} .",
        quoted(old)
    ))?;
    let is_a_name = |word: &str| !word.starts_with(char::is_numeric) && !word.contains(' ');
    match found.status {
        _ if !is_a_name(old) || !is_a_name(new) || old == new => {
            return refusal(
                "rename is for two different names. To change a value, read the file and use replace.",
            );
        }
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
            .map(|line| hunk(line, &renamed(path, line, old, new)))
            .collect();
        operations += &update(tidy(path), &hunks);
        paths.push(tidy(path));
    }
    Ok(changed(&codex.patch(&operations)?, &paths.join(", ")))
}

fn move_file(codex: &mut Codex<'_>, old: &str, new: &str) -> Progress {
    if !is_missing(codex, new)? {
        return refusal(&format!("{new} exists already."));
    }
    let mut command = format!("mv {} {}", quoted_path(old), quoted_path(new));
    if let Some((folder, _)) = tidy(new).rsplit_once('/') {
        command = format!("mkdir -p {}/ && {command}", quoted_path(folder));
    }
    let output = codex.look(&command)?;
    if !output.is_success() {
        return Ok(Outcome::declined(&output));
    }
    Ok(Outcome::with(
        Effect::Changed,
        format!("Moved {old} to {new}. No text in any file was changed."),
    ))
}

#[cfg(test)]
mod tests {
    use super::{Edit, of_a_definition};

    #[test]
    fn only_a_new_name_for_a_definition_is_a_rename() {
        for (old, new, is_a_rename) in [
            ("top = 1\n", "peak = 1\n", true),
            ("def top(n):\n", "def peak(n):\n", true),
            ("top = 1\n", "peak = 2\n", false),
            ("top = 1\n", "summit = 1\n", false),
            ("    top = 1\n", "    peak = 1\n", false),
            ("best = top(3)\n", "best = peak(3)\n", false),
        ] {
            let edit = Edit {
                old: old.to_owned(),
                new: new.to_owned(),
            };
            let found = of_a_definition(&edit, "top should be peak");
            assert_eq!(found, is_a_rename.then_some(("top", "peak")), "{new}");
        }
    }
}
