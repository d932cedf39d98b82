//! Walks JSON without building anything. Nearly all of a history is string contents, which are checked 64 bytes at a
//! time. It takes what serde_json takes, up to [`DEEPEST`] levels.

use std::borrow::Cow;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::text::unescape;

/// Twice what Codex can read back from its own history.
pub(crate) const DEEPEST: usize = 256;
const BLOCK: usize = 64;

/// Every method gives `None` where the text is not JSON.
pub(crate) struct Cursor<'a> {
    json: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    /// Reads a document that holds one value and nothing else.
    pub fn whole<T>(json: &'a str, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut cursor = Self { json, at: 0, depth: 0 };
        read(&mut cursor).filter(|_| cursor.peek().is_none())
    }

    /// How many levels are open where the text stops being JSON.
    pub fn depth_at_fault(json: &'a str) -> usize {
        let mut cursor = Self { json, at: 0, depth: 0 };
        cursor.value();
        cursor.depth
    }

    /// The first byte of what comes next.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// The next value as it was written.
    #[inline]
    pub fn value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => return self.string().map(|(quoted, _)| quoted),
            b'{' | b'[' => self.skip_nested(first)?,
            b'-' | b'0'..=b'9' => self.number()?,
            _ => self.at += ["true", "false", "null"].iter().find(|word| self.json[start..].starts_with(**word))?.len(),
        }
        self.json.get(start..self.at)
    }

    fn skip_nested(&mut self, first: u8) -> Option<()> {
        if first == b'{' {
            self.object(|cursor, _| cursor.value().map(drop))
        } else {
            self.array(|cursor| cursor.value().map(drop))
        }
    }

    /// From an opening quote: the string in its quotes, and whether it may have escapes.
    #[inline]
    fn string(&mut self) -> Option<(&'a str, bool)> {
        let (bytes, start) = (self.json.as_bytes(), self.at);
        let plain_end = start + 1 + plain_start(bytes.get(start + 1..)?);
        let is_short = bytes.get(plain_end) == Some(&b'"');
        self.at = if is_short { plain_end + 1 } else { long_string_end(bytes, plain_end)? };
        Some((self.json.get(start..self.at)?, !is_short))
    }

    /// `member` gets each name, and must read the value.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Option<()>) -> Option<()> {
        self.list(*b"{}", |cursor| {
            cursor.peek().filter(|first| *first == b'"')?;
            let (quoted, may_have_escapes) = cursor.string()?;
            let inside = quoted.get(1..quoted.len() - 1)?;
            let name =
                if may_have_escapes && inside.contains('\\') { unescape(inside).into() } else { Cow::Borrowed(inside) };
            cursor.takes(b':').then(|| member(cursor, &name))?
        })
    }

    pub fn array(&mut self, item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.list(*b"[]", item)
    }

    fn list(&mut self, [open, close]: [u8; 2], mut entry: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.depth += 1;
        if self.depth > DEEPEST || !self.takes(open) {
            return None;
        }
        let mut is_first = true;
        while !self.takes(close) {
            (std::mem::take(&mut is_first) || self.takes(b',')).then(|| entry(self))??;
        }
        self.depth -= 1;
        Some(())
    }

    fn takes(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn number(&mut self) -> Option<()> {
        self.takes_one_of(b"-");
        if !self.takes_one_of(b"0") {
            self.digits()?;
        }
        if self.takes_one_of(b".") {
            self.digits()?;
        }
        if self.takes_one_of(b"eE") {
            self.takes_one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    fn takes_one_of(&mut self, bytes: &[u8]) -> bool {
        let is_next = self.json.as_bytes().get(self.at).is_some_and(|byte| bytes.contains(byte));
        self.at += usize::from(is_next);
        is_next
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.json.as_bytes()[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }
}

/// How many of the first bytes are surely no quote, backslash or control. Names and most values end within this reach.
#[inline]
fn plain_start(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xFF;
    let mut length = 0;
    for word in bytes.as_chunks::<8>().0.iter().take(4) {
        let word = u64::from_le_bytes(*word);
        // A byte that is below the limit borrows, which sets its top bit. Only the lowest such byte is to be trusted.
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
        let is = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let marks = is(b'"') | is(b'\\') | below(word, 0x20);
        if marks != 0 {
            return length + marks.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length
}

#[inline(never)]
fn long_string_end(bytes: &[u8], at: usize) -> Option<usize> {
    dispatch!(Level::new(), simd => string_end(simd, bytes, at))
}

/// From inside a string to just past its closing quote. Inlined, to be compiled for each set of instructions.
#[inline(always)]
fn string_end<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> Option<usize> {
    // 1 if the block starts with an escaped byte.
    let mut carry = 0;
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk::<BLOCK>) {
        let marks = Marks::of(simd, block);
        let escaped = escaped_by(marks.backslashes & !carry) | carry;
        let quotes = marks.quotes & !escaped;
        let inside = quotes.wrapping_sub(1) & !quotes;
        let mut rare = (marks.controls | (escaped & !marks.usually_escaped)) & inside;
        while rare != 0 {
            // No control character is an escape's letter, so this refuses them too.
            escape_length(bytes, at + rare.trailing_zeros() as usize)?;
            rare &= rare - 1;
        }
        if quotes != 0 {
            return Some(at + quotes.trailing_zeros() as usize + 1);
        }
        (at, carry) = (at + BLOCK, (marks.backslashes & !escaped) >> (BLOCK - 1));
    }
    at -= carry as usize;
    loop {
        match *bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 1 + escape_length(bytes, at + 1)?,
            ..0x20 => return None,
            _ => at += 1,
        }
    }
}

/// Of what follows a backslash.
fn escape_length(bytes: &[u8], at: usize) -> Option<usize> {
    match bytes.get(at)? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(1),
        b'u' => bytes.get(at + 1..at + 5)?.iter().all(u8::is_ascii_hexdigit).then_some(5),
        _ => None,
    }
}

/// The bytes that a backslash escapes: every second one of a run, counted from the run's start.
#[inline(always)]
fn escaped_by(backslashes: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let starts = backslashes & !(backslashes << 1);
    // Adding a run's first bit carries through the run, which clears it.
    let even_runs = backslashes & !backslashes.wrapping_add(starts & EVEN);
    ((even_runs & EVEN) | (backslashes & !even_runs & !EVEN)) << 1
}

/// One bit for each byte of a block.
struct Marks {
    quotes: u64,
    backslashes: u64,
    controls: u64,
    /// Those two, `n` and `t`.
    usually_escaped: u64,
}

impl Marks {
    #[inline(always)]
    fn of<S: Simd>(simd: S, block: &[u8; BLOCK]) -> Self {
        let bytes = u8x64::from_slice(simd, block);
        let (quotes, backslashes) = (bytes.simd_eq(b'"').to_bitmask(), bytes.simd_eq(b'\\').to_bitmask());
        let letters = (bytes.simd_eq(b'n') | bytes.simd_eq(b't')).to_bitmask();
        Self {
            quotes,
            backslashes,
            controls: bytes.simd_lt(0x20).to_bitmask(),
            usually_escaped: quotes | backslashes | letters,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::Cursor;

    fn agrees_with_serde(json: &str) {
        let expected = serde_json::from_str::<&serde_json::value::RawValue>(json).ok().map(|value| value.get());
        assert_eq!(Cursor::whole(json, Cursor::value), expected, "{json}");
    }

    #[test]
    fn any_escape_is_judged_alike_at_any_place_in_a_block() {
        let escapes = ["", "\"", "n", "r", "x", "u00e9", "u00g9", "ud83d", "\n", "\u{1f}", "é", "¢", "ܜ"];
        for (before, backslashes) in (0..160).flat_map(|before| (0..6).map(move |count| (before, count))) {
            for (escape, after) in escapes.iter().flat_map(|escape| [(escape, 0), (escape, 70)]) {
                let inside = ["a".repeat(before), "\\".repeat(backslashes), escape.to_string(), "b".repeat(after)];
                agrees_with_serde(&format!("[\"{}\",\n{}0]", inside.concat(), " ".repeat(64)));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 20_000, ..ProptestConfig::default() })]

        #[test]
        fn any_structure_is_judged_alike(words in vec(select(&[
            "{", "}", "[", "]", "[]", "{}", ",", ":", "\"a\"", "\"a\":", "0", "12", "-", ".", "e", "+", " ", "true", "null", "nul", "é",
        ][..]), 0..7)) {
            for (open, close) in [("", ""), ("[", "]"), ("{\"k\":", "}")] {
                agrees_with_serde(&[open, &words.concat(), close].concat());
            }
        }
    }
}
