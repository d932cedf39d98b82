//! Replacements that are most often a small model's slip. Each is turned back once, and made if the model insists.

use super::matching::Edit;

const FUNCTION_WORDS: [&str; 4] = ["def", "function", "fn", "func"];

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| !word.is_empty())
}

/// The names of the functions that the text defines, in order.
fn functions(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| {
        let (head, _) = line.split_once('(')?;
        let mut last = head.split_whitespace().rev();
        let name = last.next()?;
        FUNCTION_WORDS.contains(&last.next()?).then_some(name)
    })
}

/// `file` is empty if its text is not known.
pub(super) fn doubt(edit: &Edit, file: &str, request: &str) -> Option<String> {
    let is_named = |name: &&str| words(request).any(|word| word == *name);
    let is_kept = |name: &&str| functions(&edit.new).any(|kept| kept == *name);
    if let Some(lost) = functions(&edit.old).find(|name| !is_named(name) && !is_kept(name)) {
        return Some(format!(
            "that would erase the function {lost}. To add a function, use append."
        ));
    }
    let around = functions(&file[..file.find(&edit.old)?]).last();
    let edited = functions(&edit.old).next().or(around)?;
    let meant = functions(file).find(is_named)?;
    let is_elsewhere = !is_named(&edited) && !functions(&edit.old).any(|name| is_named(&name));
    is_elsewhere.then(|| {
        format!("those lines are in {edited}, and the user asked about {meant}. Change the lines of {meant}.")
    })
}

#[cfg(test)]
mod tests {
    use super::{Edit, doubt};

    #[test]
    fn an_edit_is_doubted_if_it_erases_a_function_or_is_in_another_than_the_one_named() {
        let file = "X = 1\ndef up(n):\n    n + 1\ndef down(n):\n    n + 2\n";
        for (old, new, request, is_doubted) in [
            ("    n + 1\n", "    n - 1\n", "down() is wrong", true),
            ("    n + 2\n", "    n - 2\n", "down() is wrong", false),
            ("    n + 1\n", "    n - 1\n", "something is wrong", false),
            ("X = 1\n", "X = 2\n", "down() is wrong", false),
            ("def up(n):\n", "def half(n):\n", "add half", true),
            ("def up(n):\n    n + 1\n", "", "delete up", false),
        ] {
            let edit = Edit {
                old: old.to_owned(),
                new: new.to_owned(),
            };
            assert_eq!(
                doubt(&edit, file, request).is_some(),
                is_doubted,
                "{old} {request}"
            );
        }
    }
}
