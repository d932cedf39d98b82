//! Walks JSON without building anything. It takes what serde_json takes, up to [`DEEPEST`] levels.

use super::strings::{long_string_end, plain_start};
use super::text::unescape;

/// Twice what Codex can read back from its own history.
pub(crate) const DEEPEST: usize = 256;

/// Every method gives `None` where the text is not JSON.
pub(crate) struct Cursor<'a> {
    json: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    /// Reads a document that holds one value and nothing else.
    pub fn whole<T>(json: &'a str, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut cursor = Self {
            json,
            at: 0,
            depth: 0,
        };
        read(&mut cursor).filter(|_| cursor.peek().is_none())
    }

    /// How many levels are open where the text stops being JSON.
    pub fn depth_at_fault(json: &'a str) -> usize {
        let mut cursor = Self {
            json,
            at: 0,
            depth: 0,
        };
        cursor.value();
        cursor.depth
    }

    /// The first byte of what comes next.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// The next value as it was written.
    #[inline(always)]
    pub fn value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
        if first == b'"' {
            self.skip_string().map(drop)?
        } else {
            self.skip_other(first)?
        }
        self.json.get(start..self.at)
    }

    /// What `read` went over, as it was written.
    #[inline(always)]
    pub fn span(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<&'a str> {
        let start = self.peek().map(|_| self.at)?;
        read(self)?;
        self.json.get(start..self.at)
    }

    fn skip_other(&mut self, first: u8) -> Option<()> {
        match first {
            b'{' => self.object(|cursor, _| cursor.value().map(drop)),
            b'[' => self.array(|cursor| cursor.value().map(drop)),
            b'-' | b'0'..=b'9' => self.number(),
            _ => {
                let rest = self.json.as_bytes().get(self.at..)?;
                self.at += [&b"null"[..], b"true", b"false"]
                    .iter()
                    .find(|word| rest.starts_with(word))?
                    .len();
                Some(())
            }
        }
    }

    /// From its opening quote. Says whether it may have escapes.
    #[inline(always)]
    fn skip_string(&mut self) -> Option<bool> {
        let bytes = self.json.as_bytes();
        let plain_end = self.at + 1 + plain_start(bytes.get(self.at + 1..)?);
        let is_short = bytes.get(plain_end) == Some(&b'"');
        self.at = if is_short {
            plain_end + 1
        } else {
            long_string_end(bytes, plain_end)?
        };
        Some(!is_short)
    }

    /// `member` gets each name, and must read the value.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Option<()>) -> Option<()> {
        self.list(*b"{}", |cursor| {
            cursor.peek().filter(|first| *first == b'"')?;
            let start = cursor.at + 1;
            let may_have_escapes = cursor.skip_string()?;
            let (mut name, decoded) = (cursor.json.get(start..cursor.at - 1)?, &mut None);
            if may_have_escapes {
                name = decoded.insert(unescape(name));
            }
            cursor.takes(b':').then(|| member(cursor, name))?
        })
    }

    pub fn array(&mut self, item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.list(*b"[]", item)
    }

    fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut entry: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.depth += 1;
        if self.depth > DEEPEST || !self.takes(open) {
            return None;
        }
        if !self.takes(close) {
            loop {
                entry(self)?;
                if !self.takes(b',') {
                    break;
                }
            }
            self.takes(close).then_some(())?;
        }
        self.depth -= 1;
        Some(())
    }

    #[inline(always)]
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
        let is_next = self
            .json
            .as_bytes()
            .get(self.at)
            .is_some_and(|byte| bytes.contains(byte));
        self.at += usize::from(is_next);
        is_next
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.json.as_bytes()[self.at..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        self.at += count;
        (count > 0).then_some(())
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
        let expected = serde_json::from_str::<&serde_json::value::RawValue>(json)
            .ok()
            .map(|value| value.get());
        assert_eq!(Cursor::whole(json, Cursor::value), expected, "{json}");
    }

    #[test]
    fn any_escape_is_judged_alike_at_any_place_in_a_block() {
        let escapes = [
            "", "\"", "n", "r", "x", "u00e9", "u00g9", "ud83d", "\n", "\u{1f}", "é", "¢", "ܜ",
        ];
        for (before, backslashes) in
            (0..160).flat_map(|before| (0..6).map(move |count| (before, count)))
        {
            for (escape, after) in escapes
                .iter()
                .flat_map(|escape| [(escape, 0), (escape, 70)])
            {
                let inside = [
                    "a".repeat(before),
                    "\\".repeat(backslashes),
                    escape.to_string(),
                    "b".repeat(after),
                ];
                agrees_with_serde(&format!("\"{}", inside.concat()));
                agrees_with_serde(&format!("\"{}\"", inside.concat()));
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
