//! JSON strings that stay escaped, so a long history is copied but never decoded.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Visitor};

use super::strings::is_plain_word;
use super::{Cursor, Splices, to_json};

/// The inside of a JSON string, escapes and all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Text<'a>(Cow<'a, str>);

impl<'a> Text<'a> {
    /// `None` unless the value is a string.
    pub fn from_json(json: &'a str) -> Option<Self> {
        let inside = json.strip_prefix('"')?.strip_suffix('"')?;
        Some(Self(Cow::Borrowed(inside)))
    }

    pub fn plain(text: &str) -> Text<'static> {
        let mut quoted = to_json(text);
        quoted.pop();
        quoted.remove(0);
        Text(Cow::Owned(quoted))
    }

    pub fn escaped(&self) -> &str {
        &self.0
    }

    pub fn decode(&self) -> Cow<'a, str> {
        if is_plain_word(&self.0) {
            self.0.clone()
        } else {
            Cow::Owned(unescape(&self.0))
        }
    }

    pub fn is_blank(&self) -> bool {
        let starts_with_a_letter = self
            .0
            .as_bytes()
            .first()
            .is_some_and(|byte| byte.is_ascii_graphic() && *byte != b'\\');
        !starts_with_a_letter && without_leading_blanks(&self.0).is_empty()
    }

    /// Without the blanks at either end.
    pub fn trimmed(&self) -> Text<'_> {
        let mut rest = without_leading_blanks(&self.0).trim_end();
        while let Some(before) = BLANK_ESCAPES
            .iter()
            .find_map(|escape| rest.strip_suffix(escape))
            && !ends_in_an_escape(before)
        {
            rest = before.trim_end();
        }
        Text(rest.into())
    }

    /// A copy in which half a surrogate pair is replaced.
    pub fn well_formed(&self) -> Text<'static> {
        if may_have_surrogates(&self.0) {
            Text::plain(&self.decode())
        } else {
            Text(self.0.to_string().into())
        }
    }

    /// The media type and the base64 of a data URL that is borrowed from a request.
    pub fn inline_data(&self) -> Option<(Text<'a>, Text<'a>)> {
        let Cow::Borrowed(url) = self.0 else {
            return None;
        };
        let (head, data) = url.strip_prefix("data:")?.split_once(',')?;
        let (kind, _) = head.strip_suffix("base64")?.split_once(';')?;
        Some((Text(kind.into()), Text(data.into())))
    }

    pub fn append(&mut self, other: &Text<'_>) {
        self.0.to_mut().push_str(&other.0);
    }
}

/// Half a surrogate pair is JSON that strict readers refuse, so such text must be rebuilt and not
/// copied.
pub(crate) fn may_have_surrogates(json: &str) -> bool {
    json.contains("\\ud") || json.contains("\\uD")
}

/// The same JSON with each half of a surrogate pair that stands alone replaced.
pub(crate) fn with_whole_surrogates(json: &str) -> Cow<'_, str> {
    fn mend<'a>(cursor: &mut Cursor<'a>, splices: &mut Splices<'a>) -> Option<()> {
        match cursor.peek()? {
            b'{' => cursor.object(|cursor, _| mend(cursor, splices)),
            b'[' => cursor.array(|cursor| mend(cursor, splices)),
            _ => {
                let value = cursor.value()?;
                if let Some(text) = Text::from_json(value)
                    && may_have_surrogates(value)
                {
                    splices.replace(value, to_json(&text.decode()));
                }
                Some(())
            }
        }
    }
    if !may_have_surrogates(json) {
        return json.into();
    }
    let mut splices = Splices::new(json);
    Cursor::whole(json, |cursor| mend(cursor, &mut splices));
    splices.finish().map_or(json.into(), Cow::Owned)
}

const BLANK_ESCAPES: [&str; 3] = ["\\n", "\\r", "\\t"];

fn without_leading_blanks(escaped: &str) -> &str {
    let mut rest = escaped.trim_start();
    while let Some(after) = BLANK_ESCAPES
        .iter()
        .find_map(|escape| rest.strip_prefix(escape))
    {
        rest = after.trim_start();
    }
    rest
}

/// Its last byte is a backslash that escapes whatever follows.
fn ends_in_an_escape(escaped: &str) -> bool {
    escaped
        .bytes()
        .rev()
        .take_while(|byte| *byte == b'\\')
        .count()
        % 2
        == 1
}

/// Every call's arguments in a history come through here, nearly always with the usual escapes
/// alone.
pub(super) fn unescape(inside: &str) -> String {
    let (mut text, mut rest) = (String::with_capacity(inside.len()), inside);
    while let Some(at) = rest.bytes().position(|byte| byte == b'\\') {
        text.push_str(&rest[..at]);
        let (letter, length) = match rest.as_bytes().get(at + 1) {
            Some(b'n') => (Some('\n'), 2),
            Some(b't') => (Some('\t'), 2),
            Some(&sign @ (b'"' | b'\\')) => (Some(sign.into()), 2),
            Some(b'u') => (
                rest.get(at + 2..at + 6)
                    .and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?)),
                6,
            ),
            _ => (None, 0),
        };
        let Some(letter) = letter else {
            return text + &unescape_any(&rest[at..]);
        };
        text.push(letter);
        rest = &rest[at + length..];
    }
    text + rest
}

/// Read as bytes, because serde_json refuses half a surrogate pair in a `String`.
fn unescape_any(inside: &str) -> String {
    struct Lossy;
    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(lossy(bytes).into_owned())
        }
    }
    serde_json::Deserializer::from_str(&["\"", inside, "\""].concat())
        .deserialize_bytes(Lossy)
        .unwrap_or_default()
}

/// The standard library's own is several times slower on valid text.
pub(crate) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Decodes the pieces of one streamed string. Some servers cut between the halves of a surrogate
/// pair.
#[derive(Default)]
pub(crate) struct Pieces {
    high_surrogate: String,
}

impl Pieces {
    pub fn decode(&mut self, piece: &Text<'_>) -> String {
        if self.high_surrogate.is_empty() && is_plain_word(piece.escaped()) {
            return piece.escaped().to_owned();
        }
        let mut escaped = std::mem::take(&mut self.high_surrogate) + piece.escaped();
        if let Some(at) = escaped.len().checked_sub(6)
            && let Some(hex) = escaped.get(at..).and_then(|tail| tail.strip_prefix("\\u"))
            && u16::from_str_radix(hex, 16).is_ok_and(|unit| (0xD800..0xDC00).contains(&unit))
            && !ends_in_an_escape(&escaped[..at])
        {
            self.high_surrogate = escaped.split_off(at);
        }
        unescape(&escaped)
    }
}

#[cfg(test)]
mod tests {
    use super::{Text, is_plain_word};

    #[test]
    fn any_two_escapes_are_decoded_as_serde_decodes_them() {
        let pieces =
            r#"a é \n \t \r \b \f \/ \" \\ \u0000 \u00e9 \uFFFF \ud83d\ude00 u n"#.split(' ');
        for (first, second) in pieces
            .clone()
            .flat_map(|first| pieces.clone().map(move |second| (first, second)))
        {
            let json = format!("\"{first}{second}\"");
            let decoded = Text::from_json(&json).map(|text| text.decode().into_owned());
            assert_eq!(decoded, serde_json::from_str(&json).ok(), "{json}");
        }
    }

    #[test]
    fn a_word_is_not_plain_wherever_it_needs_an_escape() {
        for (before, after) in (0..40).flat_map(|before| (0..20).map(move |after| (before, after)))
        {
            for (letter, is_plain) in [
                ('"', false),
                ('\\', false),
                ('\u{1f}', false),
                (' ', true),
                ('é', true),
            ] {
                let word = format!("{}{letter}{}", "a".repeat(before), "b".repeat(after));
                assert_eq!(is_plain_word(&word), is_plain, "{word}");
            }
        }
    }
}
