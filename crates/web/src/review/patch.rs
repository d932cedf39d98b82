//! One file's patch as numbered lines, with colours, and with the changed words marked.

use std::ops::Range;

use crossdex_session::visible;
use maud::{Markup, html};
use similar::{Algorithm, DiffTag};

use super::colours::Painter;

/// A longer patch gets no colours and no marks.
const LONGEST_PAINTED: usize = 256 << 10;
const LONGEST_COMPARED_LINE: usize = 1000;

/// What a line of a patch is.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Kept,
    Added,
    Removed,
    /// The start of a hunk, or git's word on a missing line end.
    Note,
}

struct Line {
    kind: Kind,
    /// In the file before, and in the file after.
    numbers: [Option<u64>; 2],
    text: String,
    colours: Vec<(Range<usize>, &'static str)>,
    marks: Vec<Range<usize>>,
}

/// Those of `@@ -1,2 +3,4 @@`.
fn first_numbers(heading: &str) -> [u64; 2] {
    let mut places = heading.split(' ').skip(1);
    [(); 2].map(|()| {
        places
            .next()
            .and_then(|place| place.get(1..)?.split(',').next()?.parse().ok())
            .unwrap_or(0)
    })
}

fn read(patch: &str, fresh: &Painter) -> Vec<Line> {
    let mut hunks = Vec::new();
    let mut is_in_a_hunk = false;
    // A file that became a link has two headings.
    for line in patch.split_terminator('\n') {
        is_in_a_hunk = line.starts_with("@@") || (is_in_a_hunk && !line.starts_with("diff "));
        hunks.extend(is_in_a_hunk.then_some(line));
    }
    // A change of line endings would otherwise look like none.
    let has_both_endings = hunks
        .iter()
        .any(|line| !line.starts_with(['@', '\\']) && !line.ends_with('\r'));
    let mut next = [0; 2];
    let mut painters = [fresh.clone(), fresh.clone()];
    let mut lines = Vec::new();
    for whole in hunks {
        let (kind, sides, text) = match whole.split_at_checked(1) {
            Some((" ", text)) => (Kind::Kept, 0..2, text),
            Some(("-", text)) => (Kind::Removed, 0..1, text),
            Some(("+", text)) => (Kind::Added, 1..2, text),
            _ => (Kind::Note, 0..0, whole),
        };
        if whole.starts_with("@@") {
            next = first_numbers(whole);
            painters = [fresh.clone(), fresh.clone()];
        }
        let text = match text.strip_suffix('\r') {
            Some(text) if has_both_endings => format!("{}␍", visible::in_file(text)),
            bare => visible::in_file(bare.unwrap_or(text)).into_owned(),
        };
        let mut line = Line {
            kind,
            numbers: [None; 2],
            text,
            colours: Vec::new(),
            marks: Vec::new(),
        };
        for side in sides {
            line.numbers[side] = Some(next[side]);
            next[side] += 1;
            line.colours = painters[side].paint(&line.text);
        }
        lines.push(line);
    }
    lines
}

/// Each word, and each other character.
fn words(text: &str) -> Vec<&str> {
    let is_in_a_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = rest
            .find(|letter| !is_in_a_word(letter))
            .unwrap_or(rest.len());
        let (word, after) = rest.split_at(length.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}

/// The parts in which two lines differ. None, if they have little in common.
fn differences(old: &str, new: &str) -> [Vec<Range<usize>>; 2] {
    let mut marks = [Vec::new(), Vec::new()];
    if old.len().max(new.len()) > LONGEST_COMPARED_LINE {
        return marks;
    }
    let sides = [words(old), words(new)];
    let steps = similar::capture_diff_slices(Algorithm::Myers, &sides[0], &sides[1]);
    if similar::get_diff_ratio(&steps, sides[0].len(), sides[1].len()) < 0.4 {
        return marks;
    }
    for step in steps.iter().filter(|step| step.tag() != DiffTag::Equal) {
        for (side, range) in [step.old_range(), step.new_range()].into_iter().enumerate() {
            let offset = |place: usize| {
                sides[side][..place]
                    .iter()
                    .map(|word| word.len())
                    .sum::<usize>()
            };
            if !range.is_empty() {
                marks[side].push(offset(range.start)..offset(range.end));
            }
        }
    }
    marks
}

/// Compares each run of removed lines with the added ones after it, line by line.
fn mark_words(lines: &mut [Line]) {
    for run in lines.split_mut(|line| {
        line.kind == Kind::Kept || line.text.starts_with("@@") && line.kind == Kind::Note
    }) {
        let (removed, added): (Vec<_>, Vec<_>) = run
            .iter_mut()
            .filter(|line| line.kind != Kind::Note)
            .partition(|line| line.kind == Kind::Removed);
        for (old, new) in removed.into_iter().zip(added) {
            [old.marks, new.marks] = differences(&old.text, &new.text);
        }
    }
}

fn text_of(line: &Line) -> Markup {
    let ranges = line
        .colours
        .iter()
        .map(|(range, _)| range)
        .chain(&line.marks);
    let mut cuts: Vec<_> = ranges
        .flat_map(|range| [range.start, range.end])
        .chain([0, line.text.len()])
        .collect();
    cuts.sort_unstable();
    cuts.dedup();
    html! {
        @for part in cuts.windows(2) {
            @let text = line.text.get(part[0]..part[1]).unwrap_or_default();
            @let class = line.colours.iter().find(|(range, _)| range.contains(&part[0])).map(|(_, class)| *class);
            @if line.marks.iter().any(|range| range.contains(&part[0])) { mark class=[class] { (text) } }
            @else if let Some(class) = class { span class=(class) { (text) } }
            @else { (text) }
        }
    }
}

pub(super) fn lines(path: &str, patch: &str) -> Markup {
    let is_painted = patch.len() <= LONGEST_PAINTED;
    let mut lines = read(
        patch,
        &if is_painted {
            Painter::of(path)
        } else {
            Painter::plain()
        },
    );
    if is_painted {
        mark_words(&mut lines);
    }
    let first = lines.iter().position(|line| line.kind != Kind::Note);
    html! {
        div.patch {
            @for (place, line) in lines.iter().enumerate() {
                @let [before, after] = line.numbers;
                @if let Some(number) = after.or(before) {
                    @let is_removed = line.kind == Kind::Removed;
                    div.added[line.kind == Kind::Added].removed[is_removed] data-line=(number) {
                        button.number type="button" tabindex=(if Some(place) == first { 0 } else { -1 })
                            aria-label={ "Comment on " @if is_removed { "removed " } "line " (number) } {
                            // The style writes them, so they are never copied with the code.
                            @for number in line.numbers { span data-number=[number] {} }
                        }
                        code { (match line.kind { Kind::Added => "+", Kind::Removed => "-", _ => " " }) (text_of(line)) }
                    }
                } @else {
                    div.hunk { (line.text) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_have_their_numbers_colours_and_marks() {
        let patch = "diff --git a/a.rs b/a.rs\n--- a/a.rs\n+++ b/a.rs\n@@ -7,3 +9,2 @@\n // é\n-let größe = 1;\n--- gone\n+let größe = \"<2>\";\n\\ No newline at end of file\n";
        let numbers: Vec<_> = read(patch, &Painter::plain())
            .iter()
            .map(|line| line.numbers)
            .collect();
        assert_eq!(
            numbers,
            [
                [None; 2],
                [Some(7), Some(9)],
                [Some(8), None],
                [Some(9), None],
                [None, Some(10)],
                [None; 2]
            ]
        );
        let page = lines("src/a.rs", patch).0;
        for part in [
            r#"<span class="k">let</span> größe "#,
            r#"<mark class="n">1</mark>"#,
            r#"<mark class="s">&lt;2&gt;</mark>"#,
        ] {
            assert!(page.contains(part), "{part} is not in {page}");
        }
    }
}
