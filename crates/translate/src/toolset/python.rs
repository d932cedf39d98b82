//! Where appended Python belongs, when that is not the margin at the end of the file.

use super::matching::{self, BOM, Edit};

/// A Python method that was written without its indentation gets that of the class which ends the file.
pub(super) fn as_a_method(path: &str, old: &str, text: &str) -> String {
    let is_method = |line: &str| line.starts_with("def ") && line.contains("(self");
    let at_the_margin = |line: &&str| line.starts_with(char::is_alphabetic);
    let in_last_block = old.lines().rev().take_while(|line| !at_the_margin(line));
    let mut methods = in_last_block.filter(|line| is_method(line.trim_start()));
    match methods.next() {
        Some(method) if path.ends_with(".py") && is_method(text.trim_start_matches('\n')) => {
            let margin = matching::margin(method);
            let indented = |(line, is_code): (&str, bool)| match is_code && !line.is_empty() {
                true => format!("{margin}{line}\n"),
                false => format!("{line}\n"),
            };
            lines_of(text).map(indented).collect()
        }
        _ => text.to_owned(),
    }
}

/// Each line, and whether it starts outside any long string.
fn lines_of(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut is_code = true;
    text.lines().map(move |line| {
        let quotes = line.matches("\"\"\"").count() + line.matches("'''").count();
        let starts_as_code = is_code;
        is_code ^= quotes % 2 == 1;
        (line, starts_as_code)
    })
}

fn is_an_import(line: &str) -> bool {
    line.starts_with("import ") || (line.starts_with("from ") && line.contains(" import "))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    super::matching::words(text).filter(|word| !["import", "from", "as"].contains(word))
}

/// Imports go before the first definition, or the first statement that uses them.
pub(super) fn as_an_import(path: &str, old: &str, text: &str) -> Option<Edit> {
    if !path.ends_with(".py") || !text.trim().lines().all(is_an_import) {
        return None;
    }
    let code = old.trim_start_matches(BOM);
    let lines: Vec<_> = lines_of(code).collect();
    let needs_it = |(line, is_code): &(&str, bool)| {
        let is_prose = !is_code || line.starts_with(['#', '"', '\'']) || is_an_import(line);
        let defines = ["def ", "async def ", "class ", "@"].map(|word| line.starts_with(word));
        let uses = || words(line).any(|word| words(text).any(|name| name == word));
        !is_prose && (defines.contains(&true) || uses())
    };
    let starts_a_statement = |(line, is_code): &(&str, bool)| {
        *is_code && line.starts_with(|first: char| first.is_alphabetic() || "_@".contains(first))
    };
    let first_use = lines.iter().position(needs_it)?;
    let statement = lines[..=first_use].iter().rposition(starts_a_statement)?;
    let mut all: Vec<_> = code.lines().take(statement + 1).collect();
    let mark = &old[..old.len() - code.len()];
    // From the top of the file, so that the patch cannot match anywhere else.
    let old = format!("{mark}{}", all.join("\n"));
    match all[..statement]
        .iter()
        .rposition(|line| !line.trim().is_empty())
    {
        Some(last) if is_an_import(all[last]) => all.insert(last + 1, text.trim()),
        _ => drop(all.splice(statement..statement, [text.trim(), ""])),
    }
    let new = format!("{mark}{}", all.join("\n"));
    Some(Edit { old, new })
}

#[cfg(test)]
mod tests {
    use super::as_an_import;

    #[test]
    fn an_import_goes_after_what_it_may_need_and_before_what_needs_it() {
        for marked in [
            "\"\"\"Use:\nos.x()\n\"\"\"\n[import os\n\n]os.x()",
            "import sys\nsys.path.pop()\n[import os\n\n]def f():",
            "import sys\n[import os\n]\n\nclass A:",
            "from __future__ import (\n    annotations,\n)\n[import os\n\n]@dataclass",
            "\u{feff}[import os\n\n]HOME = os.getcwd() + \"\"\"/y\"\"\"",
        ] {
            let (before, rest) = marked.split_once('[').unwrap();
            let (added, after) = rest.split_once(']').unwrap();
            let edit = as_an_import("a.py", &[before, after].concat(), "import os\n").unwrap();
            assert_eq!(edit.old, [before, after].concat());
            assert_eq!(edit.new, [before, added, after].concat());
        }
    }
}
