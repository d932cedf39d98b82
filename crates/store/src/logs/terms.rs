//! Text as search terms. Both databases get them ready-made, so both find the same.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const LONGEST_TERM: usize = 40;
/// PostgreSQL indexes at most a megabyte of one row.
const MOST_BYTES: usize = 400_000;
const LONGEST_LINE: usize = 160;
/// How much of a long line is shown before the match.
const LEAD: usize = 40;

/// Without letter case or accents. A script that has no spaces gives each pair of neighbours.
pub(super) fn of(text: &str) -> BTreeSet<String> {
    let letters: Vec<char> = if text.is_ascii() {
        text.bytes()
            .map(|byte| byte.to_ascii_lowercase().into())
            .collect()
    } else {
        let bare = text
            .nfkd()
            .filter(|letter| !('\u{300}'..='\u{36f}').contains(letter));
        bare.flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .collect()
    };
    let mut terms = BTreeSet::new();
    let mut bytes = 0;
    let mut add = |letters: &[char]| {
        let term: String = letters.iter().take(LONGEST_TERM).collect();
        let length = term.len();
        if bytes < MOST_BYTES && terms.insert(term) {
            bytes += length;
        }
    };
    for word in letters.split(|letter| !letter.is_alphanumeric() && !is_combining_mark(*letter)) {
        for run in word.chunk_by(|one, next| has_no_spaces(*one) == has_no_spaces(*next)) {
            if has_no_spaces(run[0]) {
                run.windows(2).for_each(&mut add);
                add(&run[run.len() - 1..]);
            } else {
                add(run);
            }
        }
    }
    terms
}

/// Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
fn has_no_spaces(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}')
}

/// The first line with the most of these terms, cut to the part around them.
pub(super) fn matching_line(text: &str, wanted: &BTreeSet<String>) -> String {
    let hits = |text: &str| {
        let terms = of(text);
        let is_there = |start: &&String| {
            terms
                .range((*start).clone()..)
                .next()
                .is_some_and(|term| term.starts_with(*start))
        };
        wanted.iter().filter(is_there).count()
    };
    let line = text
        .lines()
        .rev()
        .max_by_key(|line| hits(line))
        .unwrap_or_default();
    let letters: Vec<char> = line.trim().chars().collect();
    let part_from =
        |start: usize| String::from_iter(&letters[start..letters.len().min(start + LONGEST_LINE)]);
    let starts = (0..letters.len()).step_by(LEAD);
    match starts.rev().max_by_key(|start| hits(&part_from(*start))) {
        Some(start @ 1..) => format!("…{}", part_from(start)),
        _ => part_from(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_accents_and_width_make_no_difference() {
        for (one, other) in [
            ("Straße", "STRASSE"),
            ("ΟΔΟΣ", "οδός"),
            ("İzmir", "izmir"),
            ("ＡＰＩ", "api"),
            ("e\u{301}té", "ÉTÉ"),
        ] {
            assert_eq!(of(one), of(other));
        }
    }

    #[test]
    fn match_far_along_a_line_is_shown() {
        let text = format!("first\n{} needle here", "hay ".repeat(200));
        let line = matching_line(&text, &of("NEED"));
        assert!(line.starts_with('…') && line.contains("needle"), "{line}");
    }
}
