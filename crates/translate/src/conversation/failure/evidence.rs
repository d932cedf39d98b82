//! What an error says for itself: its codes, and its sentences without the names and quotations in
//! them. A model, a tool or a user's text may be called anything.

use super::body::Told;
use super::echo::Echoes;

/// Stands where a name or a quotation was.
const GAP: &str = "_";
const DEEPEST: usize = 4;
const QUOTES: [(char, char); 7] = [
    ('"', '"'),
    ('\'', '\''),
    ('`', '`'),
    ('“', '”'),
    ('‘', '’'),
    ('«', '»'),
    ('「', '」'),
];
/// Servers that validate with pydantic quote the request from here on.
const ECHO_MARKS: [&str; 3] = ["'input':", "\"input\":", "input_value="];
/// After one of these, a quoted sentence is another server's error.
const REPORTING: [&str; 16] = [
    "error",
    "exception",
    "message",
    "msg",
    "detail",
    "reason",
    "cause",
    "raw",
    "body",
    "said",
    "says",
    "returned",
    "response",
    "responded",
    "upstream",
    "failed",
];
/// Spelled like names, and yet the provider's own words.
const COMMON_TERMS: [&str; 12] = [
    "inputs",
    "messages",
    "prompt",
    "chat_template",
    "apply_chat_template",
    "json_schema",
    "rate-limit",
    "rate-limited",
    "spending-limit",
    "per-minute",
    "tokens/min",
    "requests/min",
];
const OUTPUT_CAPS: [&str; 6] = [
    "maxtokens",
    "maxnewtokens",
    "maxoutputtokens",
    "maxcompletiontokens",
    "budgettokens",
    "thinkingbudget",
];

/// The parts of an error that may decide its class, in lower case.
#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    /// Each in square brackets, and without `_`, `-` or spaces.
    codes: Vec<String>,
    prose: String,
    pub quotes_the_model: bool,
    pub names_an_output_cap: bool,
    /// It has a name that is not the model's, and may be that of a member.
    pub names_something: bool,
}

/// A way in which errors are worded. It holds if each term does. A term is `a|b` if one of those
/// must occur, and `!a|b` if none may.
pub(super) type Patterns = &'static [&'static [&'static str]];

pub(super) fn holds(patterns: &[&[&str]], has: impl Fn(&str) -> bool) -> bool {
    let is_met = |term: &&str| match term.strip_prefix('!') {
        Some(unwanted) => !unwanted.split('|').any(&has),
        None => term.split('|').any(&has),
    };
    patterns.iter().any(|terms| terms.iter().all(is_met))
}

impl Evidence {
    pub fn of(told: &Told, echoes: &Echoes) -> Self {
        let mut evidence = Self::default();
        for code in &told.codes {
            evidence.add_code(code);
        }
        for remark in &told.remarks {
            if !(remark.is_aside && echoes.is_text(&remark.text)) {
                evidence.read(&echoes.remove_texts(&remark.text), echoes, 0);
                evidence.prose += "; ";
            }
        }
        evidence
    }

    /// Whether one of the codes fits.
    pub fn has_code(&self, patterns: Patterns) -> bool {
        let fits = |code: &String| holds(patterns, |fragment| code.contains(fragment));
        self.codes.iter().any(fits)
    }

    /// Whether the prose fits.
    pub fn says(&self, patterns: Patterns) -> bool {
        holds(patterns, |fragment| self.prose.contains(fragment))
    }

    /// How many numbers it has that could be the size of a conversation.
    pub fn large_numbers(&self) -> usize {
        let is_in_a_number = |letter: char| letter.is_ascii_digit() || ",.k".contains(letter);
        let is_large = |number: &&str| {
            let digits = number.bytes().filter(u8::is_ascii_digit).count();
            digits >= 4 || (digits > 0 && number.contains('k'))
        };
        let numbers = self.prose.split(|letter| !is_in_a_number(letter));
        numbers.filter(is_large).count()
    }

    fn add_code(&mut self, code: &str) {
        self.codes.push(format!("[{}]", squeezed(code)));
    }

    fn read(&mut self, text: &str, echoes: &Echoes, depth: usize) {
        let end = ECHO_MARKS.iter().filter_map(|mark| text.find(mark)).min();
        let text = &text[..end.unwrap_or(text.len())];
        let mut place = 0;
        while let Some(letter) = text[place..].chars().next() {
            let (before, rest) = text.split_at(place);
            if let Some(length) = name_at(rest, echoes) {
                self.leave_out(&rest[..length], echoes);
                place += length;
            } else if let Some((inside, length)) = quotation_at(before, rest) {
                self.read_quotation(before, inside, echoes, depth);
                place += length;
            } else if letter.is_ascii_alphanumeric() {
                let word = word_at(rest);
                self.read_word(before, word, &rest[word.len()..], echoes);
                place += word.len();
            } else {
                self.prose.extend(letter.to_lowercase());
                place += letter.len_utf8();
            }
        }
    }

    fn read_quotation(&mut self, before: &str, inside: &str, echoes: &Echoes, depth: usize) {
        let lead = last_words(before);
        let is_one_word = inside.is_ascii() && !inside.contains(' ');
        let is_a_value = before.trim_end().ends_with([':', '=', '(']);
        let is_a_code = lead.first().is_some_and(|key| match key.as_str() {
            "code" | "reason" | "error" => is_a_value,
            "type" | "status" => before.trim_end().ends_with("':") || before.contains("\":"),
            _ => false,
        });
        let is_reported = lead.iter().any(|word| {
            REPORTING.iter().any(|verb| word.ends_with(verb))
                || word.parse().is_ok_and(|status: u16| status >= 400)
        });
        if is_one_word && is_a_code && !echoes.is_name(inside) {
            self.add_code(inside);
        } else if COMMON_TERMS.contains(&inside) {
            self.prose += inside;
        } else if !is_one_word && (is_reported || lead.is_empty()) && depth < DEEPEST {
            self.read(&inside.replace("\\\"", "\""), echoes, depth + 1);
        } else {
            self.names_something |= !is_the_model(inside, echoes);
            self.leave_out(inside, echoes);
        }
    }

    fn read_word(&mut self, before: &str, word: &str, after: &str, echoes: &Echoes) {
        let lower = word.to_ascii_lowercase();
        let count = lower.trim_end_matches(['s']).trim_end_matches("token");
        let count = count.trim_end_matches(['-', 'k']);
        let is_a_count = count.bytes().all(|byte| b"0123456789./".contains(&byte));
        if is_a_count || COMMON_TERMS.contains(&lower.as_str()) {
            self.prose += &lower.replace('-', " ");
        } else if is_used_as_a_name(before, word, after, echoes) {
            self.leave_out(word, echoes);
        } else if is_plain(word) {
            self.prose += &lower;
        } else if is_a_code(before, word, after) {
            self.add_code(word);
            self.prose += GAP;
        } else {
            self.leave_out(word, echoes);
        }
    }

    fn leave_out(&mut self, name: &str, echoes: &Echoes) {
        let letters = squeezed(name);
        if is_the_model(name, echoes) {
            self.quotes_the_model = true;
        } else {
            self.names_something |= name.contains('_');
            self.names_an_output_cap |= OUTPUT_CAPS.iter().any(|cap| letters.ends_with(cap));
        }
        self.prose += GAP;
    }
}

fn is_the_model(name: &str, echoes: &Echoes) -> bool {
    let model = echoes.model.as_deref();
    model.is_some_and(|model| name.to_ascii_lowercase().ends_with(model))
}

/// A name that is a plain word is told from that word by its neighbours, as in "the tool quota".
fn is_used_as_a_name(before: &str, word: &str, after: &str, echoes: &Echoes) -> bool {
    if !echoes.is_name(word) {
        return false;
    }
    let (leads, trails): (&[&str], &[&str]) = if is_the_model(word, echoes) {
        (
            &["model", "id", "of", "for", "to", "by", "on", "from", "load"],
            &[" model", " does", " is ", " has ", " was ", " can", " fail"],
        )
    } else {
        (
            &["tool", "function", "property", "parameter", "name", "named"],
            &[" tool", " function", " does"],
        )
    };
    let lead = last_words(before);
    lead.first()
        .is_some_and(|lead| leads.contains(&lead.as_str()))
        || trails.iter().any(|trail| after.starts_with(trail))
}

fn squeezed(code: &str) -> String {
    code.replace(['_', '-', ' '], "").to_lowercase()
}

/// Only letters, and no capital after a small one.
fn is_plain(word: &str) -> bool {
    let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    word.bytes().all(|byte| byte.is_ascii_alphabetic()) && !word.as_bytes().windows(2).any(is_hump)
}

/// An exception's class, or a name that stands where a code would: `error: no_funds`, `no_funds: …`.
fn is_a_code(before: &str, word: &str, after: &str) -> bool {
    if word.ends_with("Error") || word.ends_with("Exception") {
        return true;
    }
    let is_snake_case = word.contains('_') && !word.contains(['.', '/', '-', ':']);
    let is_announced = last_words(before).first().is_none_or(|lead| {
        ["error", "exception", "code", "reason"]
            .iter()
            .any(|key| lead.ends_with(key))
            || lead.parse::<u16>().is_ok()
    });
    let is_set_off = after.is_empty() || after.starts_with([':', ')', ']', '.', ',']);
    is_snake_case && !word.contains("__") && (is_announced || before.ends_with('(')) && is_set_off
}

/// The last two, the nearest first.
fn last_words(text: &str) -> Vec<String> {
    let words = text.rsplit(|letter: char| !letter.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty());
    words.take(2).map(str::to_lowercase).collect()
}

/// The length of a name of the request that the text starts with, unless that is a plain word.
fn name_at(text: &str, echoes: &Echoes) -> Option<usize> {
    let starts_it = |name: &&String| {
        let start = text.get(..name.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(name) && !is_plain(start))
            && word_at(text).len() <= name.len()
            && !COMMON_TERMS.contains(&name.as_str())
    };
    echoes.names.iter().filter(starts_it).map(String::len).max()
}

/// Letters and digits, with the signs that join them into one name.
fn word_at(text: &str) -> &str {
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || "_-./:@#".contains(letter);
    let end = text.find(|letter| !is_part(letter)).unwrap_or(text.len());
    text[..end].trim_end_matches(|letter: char| !letter.is_ascii_alphanumeric())
}

/// What is inside the quotation that `rest` starts with, and its whole length. One that is never
/// closed was cut off.
fn quotation_at<'t>(before: &str, rest: &'t str) -> Option<(&'t str, usize)> {
    let (open, close) = QUOTES.iter().find(|(open, _)| rest.starts_with(*open))?;
    let is_latin = |letter: char| letter.is_ascii_alphanumeric() || ('À'..='ɏ').contains(&letter);
    let is_bytes = before.ends_with(" b") || before == "b";
    if *open == '\'' && before.ends_with(is_latin) && !is_bytes {
        return None;
    }
    let inside = &rest[open.len_utf8()..];
    let closes = |(end, sign): &(usize, &str)| {
        !inside[..*end].ends_with('\\') && !inside[end + sign.len()..].starts_with(is_latin)
    };
    Some(match inside.match_indices(*close).find(closes) {
        Some((end, sign)) => (&inside[..end], open.len_utf8() + end + sign.len()),
        None => (inside, rest.len()),
    })
}
