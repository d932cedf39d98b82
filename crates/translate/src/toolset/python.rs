//! Where appended Python belongs, when that is not the margin at the end of the file.

use super::matching::{self, Edit};

/// A Python method that was written without its indentation gets that of the class which ends the file.
pub(super) fn as_a_method(path: &str, old: &str, text: &str) -> String {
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

/// Imports go before the file's first import or definition.
pub(super) fn as_an_import(path: &str, old: &str, text: &str) -> Option<Edit> {
    let is_import = |line: &str| {
        line.starts_with("import ") || (line.starts_with("from ") && line.contains(" import "))
    };
    if !path.ends_with(".py") || !text.trim().lines().all(is_import) {
        return None;
    }
    let mut is_in_a_docstring = false;
    let first = old.trim_start_matches('\u{feff}').lines().find(|line| {
        let quotes = line.matches("\"\"\"").count() + line.matches("'''").count();
        let is_prose = is_in_a_docstring || quotes > 0 || line.starts_with('#');
        is_in_a_docstring ^= quotes % 2 == 1;
        !is_prose && !line.trim().is_empty() && !line.contains("__future__")
    })?;
    let gap = if is_import(first) { "" } else { "\n" };
    Some(Edit {
        old: first.to_owned(),
        new: format!("{}\n{gap}{first}", text.trim()),
    })
}
