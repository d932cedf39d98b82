//! Replacements that are most often a small model's slip. Each is turned back once, and made if the model insists.

use super::matching::{Edit, words};

const FUNCTION_WORDS: [&str; 4] = ["def", "function", "fn", "func"];

/// The names of the functions that the text defines, in order.
fn functions(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| {
        let (head, _) = line.split_once('(')?;
        let mut last = head.split_whitespace().rev();
        let name = last.next()?;
        FUNCTION_WORDS.contains(&last.next()?).then_some(name)
    })
}

/// Why the edit looks like a slip, if it does. `file` is empty if its text is not known, and `error`
/// unless a failing command is being mended.
pub(super) fn doubt(edit: &Edit, file: &str, request: &str, error: &str) -> Option<String> {
    let is_named = |name: &&str| words(request).any(|word| word == *name);
    let is_kept = |name: &&str| functions(&edit.new).any(|kept| kept == *name);
    if let Some(lost) = functions(&edit.old).find(|name| !is_named(name) && !is_kept(name)) {
        return Some(format!(
            "that would erase the function {lost}. To add a function, use append."
        ));
    }
    let around = functions(&file[..file.find(&edit.old)?]).last();
    let edited = functions(&edit.old).next().or(around)?;
    let is_suspect = |name: &&str| is_named(name) || words(error).any(|word| word == *name);
    let meant = functions(file).find(is_suspect)?;
    if is_suspect(&edited) || functions(&edit.old).any(|name| is_suspect(&name)) {
        return None;
    }
    Some(format!(
        "those lines are in {edited}, and the trouble is with {meant}. Change the lines of {meant}."
    ))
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
                doubt(&edit, file, request, "").is_some(),
                is_doubted,
                "{old} {request}"
            );
        }
        let edit = Edit {
            old: "    n + 1\n".to_owned(),
            new: "    n - 1\n".to_owned(),
        };
        assert!(doubt(&edit, file, "fix it", "assert down(2) == 1").is_some());
        assert!(doubt(&edit, file, "fix it", "assert up(2) == 3").is_none());
    }
}
