//! What a refusal holds in any language: names, paths and numbers.

use crate::conversation::Failure;

const QUOTES: &str = "\"'`";

/// A run of the letters that names in a request are made of.
pub(super) struct Word<'r> {
    pub text: &'r str,
    /// It is quoted, or part of a path, or spelled as no word of prose is.
    pub is_name: bool,
    /// What stands between it and the word before.
    gap: &'r str,
}

impl Word<'_> {
    /// Providers turn `camelCase` into `snake_case`, and back.
    pub fn is(&self, name: &str) -> bool {
        let letters = |text: &str| text.replace('_', "").to_ascii_lowercase();
        letters(self.text) == letters(name)
    }
}

pub(super) struct Reading<'r> {
    pub words: Vec<Word<'r>>,
    pub numbers: Vec<u64>,
}

impl<'r> Reading<'r> {
    pub fn of(refusal: &'r Failure) -> Self {
        let in_places = words_in(refusal.places()).map(|word| Word {
            is_name: true,
            ..word
        });
        let message = if refusal.is_silent() {
            ""
        } else {
            &refusal.message
        };
        Self {
            words: in_places.chain(words_in(message)).collect(),
            numbers: numbers_in(message),
        }
    }

    pub fn names(&self, name: &str) -> bool {
        self.words.iter().any(|word| word.is_name && word.is(name))
    }

    /// The index in `list[3]`, `list.3`, `/list/3` or `'list', 3`.
    pub fn index_in(&self, list: &str) -> Option<usize> {
        self.words.windows(2).find_map(|pair| {
            let is_a_path = pair[1].gap.contains(['[', '.', '/', ',', '>'])
                && !pair[1].gap.contains([':', ';']);
            pair[1]
                .text
                .parse()
                .ok()
                .filter(|_| pair[0].is(list) && is_a_path)
        })
    }

    /// The largest number that is less than ours.
    pub fn limit_below(&self, ours: u64) -> Option<u64> {
        self.numbers
            .iter()
            .copied()
            .filter(|number| *number < ours)
            .max()
    }

    /// Two refusals with the same gist are one complaint, though they differ in a request id.
    pub fn gist(&self, refusal: &Failure) -> String {
        let is_wording = |word: &&str| !word.contains(|letter: char| letter.is_ascii_digit());
        let all = format!("{} {}", refusal.words(), refusal.places());
        let wording: String = all
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(is_wording)
            .collect();
        let lists = [
            "messages",
            "contents",
            "input",
            "tools",
            "functionDeclarations",
        ];
        format!("{wording} {:?}", lists.map(|list| self.index_in(list)))
    }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_-$".contains(letter)
}

fn words_in(mut rest: &str) -> impl Iterator<Item = Word<'_>> {
    std::iter::from_fn(move || {
        let (gap, from_word) =
            rest.split_at(rest.find(|letter| is_name_letter(letter) && letter != '-')?);
        let (text, after) = from_word.split_at(
            from_word
                .find(|letter| !is_name_letter(letter))
                .unwrap_or(from_word.len()),
        );
        rest = after;
        let sets_it_off = |sign: char| QUOTES.contains(sign) || sign == ':' || !sign.is_ascii();
        let is_in_a_path = gap.ends_with(['.', '/', '['])
            || after.starts_with('[')
            || after
                .strip_prefix('.')
                .is_some_and(|next| next.starts_with(is_name_letter));
        let is_compound = text.contains(['_', '$'])
            || text[1..].contains(|letter: char| letter.is_ascii_uppercase());
        let is_name = is_in_a_path || is_compound || gap.trim_end().ends_with(sets_it_off);
        Some(Word { text, is_name, gap })
    })
}

/// With any country's separator between thousands. Digits inside an id are no number.
fn numbers_in(text: &str) -> Vec<u64> {
    let words: Vec<_> = words_in(text).collect();
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let mut numbers = Vec::new();
    let mut grouped = None::<u64>;
    for word in words {
        let digits = word
            .text
            .trim_end_matches("tokens")
            .trim_end_matches("-token");
        let (digits, scale) = digits
            .strip_suffix(['k', 'K'])
            .map_or((digits, 1), |digits| (digits, 1000));
        let Some(number) = digits.parse::<u64>().ok().filter(|_| is_digits(digits)) else {
            grouped = None;
            continue;
        };
        let goes_on =
            digits.len() == 3 && [",", ".", " ", "'", "\u{a0}", "\u{202f}"].contains(&word.gap);
        let whole = match grouped.filter(|_| goes_on) {
            Some(thousands) => {
                numbers.pop();
                thousands.saturating_mul(1000).saturating_add(number)
            }
            None => number,
        };
        numbers.push(whole.saturating_mul(scale));
        grouped = (digits.len() <= 3).then_some(whole);
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::numbers_in;

    #[test]
    fn numbers_are_read_as_any_country_writes_them() {
        for text in [
            "40112 > 32768 (req_5551212, 2026-01-01)",
            "40,112 tokens, over 32,768.",
            "40.112 Token; erlaubt sind 32.768",
            "40\u{202f}112 jetons pour 32 768",
            "输入40112tokens超过上限32768",
        ] {
            assert_eq!(numbers_in(text), [40_112, 32_768], "{text}");
        }
    }
}
