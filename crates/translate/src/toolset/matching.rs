//! Finds the piece of a file that a replacement is for.

pub(super) const BOM: &str = "\u{feff}";

/// Whole lines of a file, and what is to stand in their place.
#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub old: String,
    pub new: String,
}

/// The runs of letters, digits and underscores in a text.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| !word.is_empty())
}

/// Where `old` starts in the text. Matches may overlap.
pub(super) fn places<'t>(text: &'t str, old: &'t str) -> impl Iterator<Item = usize> + 't {
    let next = move |from: usize| Some(from + text.get(from..)?.find(old)?);
    let first_letter = old.chars().next().map_or(1, char::len_utf8);
    std::iter::successors(next(0), move |at| next(at + first_letter))
}

/// The first two edits that are possible. Only if `old` is nowhere as it is written may its indentation differ.
pub(super) fn edits(excerpts: &[String], old: &str, new: &str) -> Vec<Edit> {
    let exact = excerpts.iter().flat_map(|excerpt| {
        places(excerpt, old).map(move |at| {
            let before = &excerpt[excerpt[..at].rfind('\n').map_or(0, |end| end + 1)..at];
            let rest = &excerpt[at + old.len()..];
            let rest = &rest[..rest.find('\n').map_or(0, |end| end + 1)];
            Edit {
                old: [before, old, rest].concat(),
                new: [before, new, rest].concat(),
            }
        })
    });
    let exact: Vec<_> = exact.take(2).collect();
    if !exact.is_empty() {
        return exact;
    }
    let written: Vec<_> = old.lines().collect();
    let mut loose = Vec::new();
    for excerpt in excerpts {
        let lines: Vec<_> = excerpt.lines().collect();
        let is_alike =
            |real: &&[&str]| real.iter().zip(&written).all(|(a, b)| a.trim() == b.trim());
        for real in lines.windows(written.len().max(1)).filter(is_alike).take(2) {
            let Some(new) = indented_as(real, &written, new) else {
                return Vec::new();
            };
            let old = real.join("\n") + "\n";
            loose.push(Edit { old, new });
        }
    }
    loose
}

/// For each place of `old`, the same edit with as many lines before it as set it apart.
/// There are none if there are more places than `most`.
pub(super) fn unambiguous(text: &str, old: &str, new: &str, most: usize) -> Vec<Edit> {
    if places(text, old).nth(most).is_some() {
        return Vec::new();
    }
    let edit_at = |at: usize| {
        let after = text[at + old.len()..].lines().next().unwrap_or_default();
        let line_starts = text[..at].rmatch_indices('\n').map(|(end, _)| end + 1);
        line_starts.chain([0]).take(most).find_map(|start| {
            let before = text[start..at].trim_start();
            let old = [before, old, after].concat();
            let new = [before, new, after].concat();
            let is_alone = places(text, &old).nth(1).is_none();
            is_alone.then_some(Edit { old, new })
        })
    };
    let edits: Option<_> = places(text, old).map(edit_at).collect();
    edits.unwrap_or_default()
}

/// Each run of up to `most_lines` whole lines whose first is in the text only once.
/// It ends in a line break, since a small model drops the last sign before a closing quote.
pub(super) fn pieces(text: &str, most_lines: usize) -> Vec<String> {
    let lines: Vec<_> = text.trim_start_matches(BOM).lines().collect();
    let mut pieces = Vec::new();
    for (start, line) in lines.iter().enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let is_repeated = lines
            .iter()
            .filter(|other| other.trim() == line.trim())
            .count()
            > 1;
        if is_repeated && start > 0 {
            continue;
        }
        for end in start..lines.len().min(start + most_lines) {
            let piece = lines[start..=end].join("\n");
            let piece = piece.trim_start();
            if !lines[end].trim().is_empty() && places(text, piece).nth(1).is_none() {
                pieces.push(format!("{piece}\n"));
            }
        }
    }
    pieces
}

pub(super) fn margin(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// Moves each new line as far as the file's lines are from those that the model wrote.
fn indented_as(real: &[&str], written: &[&str], new: &str) -> Option<String> {
    let mut text = String::new();
    for (number, line) in new.lines().enumerate() {
        if !line.trim().is_empty() {
            let has_words = |place: &usize| !written[*place].trim().is_empty();
            let nearest = (0..written.len())
                .filter(|place| has_words(place) && line.starts_with(margin(written[*place])))
                .max_by_key(|place| {
                    (
                        margin(written[*place]).len(),
                        usize::MAX - place.abs_diff(number),
                    )
                })?;
            text.extend([
                margin(real[nearest]),
                &line[margin(written[nearest]).len()..],
            ]);
        }
        text.push('\n');
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::edits;

    #[test]
    fn lines_that_were_copied_with_another_indentation_keep_the_files() {
        let file = ["def f():\n\tif a:\n\t\tb()\n\tc()\n".to_owned()];
        let found = edits(&file, "if a:\n  b()", "if z:\n  b()\n\n  d()\ne()");
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].old, "\tif a:\n\t\tb()\n");
        assert_eq!(found[0].new, "\tif z:\n\t\tb()\n\n\t\td()\n\te()\n");
        let twice = [file[0].clone(), "if a:\n    b()\n".to_owned()];
        assert_eq!(edits(&twice, "if a:\n  b()", "x").len(), 2);
        assert!(edits(&file, "if a:\n  c()", "x").is_empty());
    }
}
