//! What a job has changed, in a few figures.

use std::path::Path;

use crossdex_session::{Changes, Diff, FileDiff};

/// The record keeps no more names of one kind.
const MOST_NAMED: usize = 5;
const TEST_FOLDERS: [&str; 7] = [
    "test",
    "tests",
    "spec",
    "specs",
    "__tests__",
    "__snapshots__",
    "testdata",
];
/// A line with one of these is a test, in a file that also has other code.
const SIGNS_OF_A_TEST: [&str; 4] = ["#[test]", "#[tokio::test", "assert_eq!", ">>> "];

/// The figures of a diff. `tree` is that of the job's own files.
pub(crate) fn of(diff: &Diff, tree: String) -> Changes {
    let tests = diff.files.iter().filter(|file| changes_a_test(file));
    Changes {
        tree,
        files: diff.files.len() as u64,
        added: diff.files.iter().map(|file| file.added).sum(),
        removed: diff.files.iter().map(|file| file.removed).sum(),
        tests: tests.take(MOST_NAMED).map(FileDiff::paths).collect(),
        conflicts: diff
            .conflicts
            .iter()
            .chain(&diff.marked)
            .chain(&diff.unchosen)
            .take(MOST_NAMED)
            .cloned()
            .collect(),
    }
}

/// Whether it changes or deletes a test that was there before.
fn changes_a_test(file: &FileDiff) -> bool {
    let mut lines = file.patch.lines();
    if file.before.is_none() {
        return false;
    }
    let weakens = |line: &str| match line.split_at_checked(1) {
        Some(("-", text)) => SIGNS_OF_A_TEST
            .iter()
            .any(|sign| text.trim_start().starts_with(sign)),
        Some(("+", text)) => text.trim_start().starts_with("#[ignore"),
        _ => false,
    };
    is_named_as_a_test(Path::new(file.old_path.as_ref().unwrap_or(&file.path)))
        || lines.any(weakens)
}

fn is_named_as_a_test(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut folders = path.parent().into_iter().flatten();
    let is_a_word = |word: &str| ["test", "tests", "spec", "conftest"].contains(&word);
    let words: Vec<_> = stem.split(['_', '.', '-']).collect();
    folders.any(|folder| {
        TEST_FOLDERS
            .iter()
            .any(|name| folder.eq_ignore_ascii_case(name))
    }) || words
        .first()
        .into_iter()
        .chain(words.last())
        .any(|word| is_a_word(word))
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tests_that_were_there_before_count() {
        for (path, patch, counts) in [
            ("tests/a.py", "diff\nindex\n+skip", true),
            ("tests/a.py", "diff\nnew file mode 100644\n+a", false),
            ("pkg/a_test.go", "diff\ndeleted file mode 100644\n-a", true),
            ("src/a.spec.ts", "", true),
            ("test_a.py", "", true),
            ("src/ParserTest.java", "", true),
            (
                "src/latest.rs",
                "diff\nindex\n-    let a = 1;\n+    #[test]",
                false,
            ),
            ("src/a.rs", "diff\nindex\n-    assert_eq!(a, 1);", true),
            ("src/a.rs", "diff\nindex\n+    #[ignore]", true),
        ] {
            let file = FileDiff {
                path: path.to_owned(),
                patch: patch.to_owned(),
                before: (!patch.contains("new file mode")).then(|| crossdex_session::FileVersion {
                    mode: "100644".to_owned(),
                    id: String::new(),
                    picture: None,
                }),
                ..FileDiff::default()
            };
            assert_eq!(changes_a_test(&file), counts, "{path} {patch}");
        }
    }
}
