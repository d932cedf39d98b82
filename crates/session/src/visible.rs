//! Text that a user must judge, with nothing hidden in it. A character that shows nothing, passes
//! for a space or turns the text around is spelled out, as in `<U+202E>`.

use std::borrow::Cow;

/// Spells out every hidden character of a command or a path.
pub fn all(text: &str) -> Cow<'_, str> {
    spelled(text, |letter| turns_text(letter) || shows_nothing(letter))
}

/// Spells out the characters that turn a file's text around. Other spaces, joiners and carriage
/// returns are common there, and harmless.
pub fn in_file(text: &str) -> Cow<'_, str> {
    spelled(text, turns_text)
}

fn spelled(text: &str, is_hidden: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_hidden) {
        return text.into();
    }
    let mut shown = String::new();
    for letter in text.chars() {
        if is_hidden(letter) {
            shown += &format!("<U+{:04X}>", u32::from(letter));
        } else {
            shown.push(letter);
        }
    }
    shown.into()
}

fn turns_text(letter: char) -> bool {
    matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Controls, odd spaces, and what Unicode calls default-ignorable.
fn shows_nothing(letter: char) -> bool {
    let is_ignorable = matches!(
        letter,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}' | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}'
    );
    is_ignorable
        || ((letter.is_control() || letter.is_whitespace()) && !matches!(letter, ' ' | '\n' | '\t'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn hidden_characters_are_spelled_out_and_real_writing_is_left_alone() {
        assert_eq!(
            super::all("echo ok \u{202e};txt.idib hcuot"),
            "echo ok <U+202E>;txt.idib hcuot"
        );
        assert_eq!(
            super::all("a\u{a0}b\u{200b}\r\u{1b}[2K\u{e0041}"),
            "a<U+00A0>b<U+200B><U+000D><U+001B>[2K<U+E0041>"
        );
        assert_eq!(super::all("é 日本語 שלום\n\t✓"), "é 日本語 שלום\n\t✓");
        assert_eq!(super::in_file("a\u{a0}\r\n\u{2066}"), "a\u{a0}\r\n<U+2066>");
    }
}
