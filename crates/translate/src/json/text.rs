//! JSON strings that stay escaped, so a long history is copied but never decoded.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Visitor};

use super::to_json;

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
        if memchr::memchr(b'\\', self.0.as_bytes()).is_some() { Cow::Owned(unescape(&self.0)) } else { self.0.clone() }
    }

    pub fn is_blank(&self) -> bool {
        without_leading_blanks(&self.0).is_empty()
    }

    /// Without the blanks at either end.
    pub fn trimmed(&self) -> Text<'_> {
        let mut rest = without_leading_blanks(&self.0).trim_end();
        while let Some(before) = BLANK_ESCAPES.iter().find_map(|escape| rest.strip_suffix(escape))
            && !ends_in_an_escape(before)
        {
            rest = before.trim_end();
        }
        Text(rest.into())
    }

    pub fn into_owned(self) -> Text<'static> {
        Text(self.0.into_owned().into())
    }

    /// The media type and the base64 of a data URL.
    pub fn inline_data(&self) -> Option<(Text<'_>, Text<'_>)> {
        let (kind, data) = self.0.strip_prefix("data:")?.split_once(";base64,")?;
        Some((Text(kind.into()), Text(data.into())))
    }

    pub fn append(&mut self, other: &Text<'_>) {
        self.0.to_mut().push_str(&other.0);
    }
}

const BLANK_ESCAPES: [&str; 3] = ["\\n", "\\r", "\\t"];

fn without_leading_blanks(escaped: &str) -> &str {
    let mut rest = escaped.trim_start();
    while let Some(after) = BLANK_ESCAPES.iter().find_map(|escape| rest.strip_prefix(escape)) {
        rest = after.trim_start();
    }
    rest
}

/// Its last byte is a backslash that escapes whatever follows.
fn ends_in_an_escape(escaped: &str) -> bool {
    escaped.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

/// Every call's arguments in a history come through here, nearly always with the usual escapes alone.
pub(super) fn unescape(inside: &str) -> String {
    let (mut text, mut rest) = (String::with_capacity(inside.len()), inside);
    while let Some(at) = rest.bytes().position(|byte| byte == b'\\') {
        text.push_str(&rest[..at]);
        text.push(match rest.as_bytes().get(at + 1) {
            Some(b'n') => '\n',
            Some(b't') => '\t',
            Some(&sign @ (b'"' | b'\\')) => sign.into(),
            _ => return text + &unescape_any(&rest[at..]),
        });
        rest = &rest[at + 2..];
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
    serde_json::Deserializer::from_str(&["\"", inside, "\""].concat()).deserialize_bytes(Lossy).unwrap_or_default()
}

/// The standard library's own is several times slower on valid text.
pub(crate) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Decodes the pieces of one streamed string. Some servers cut between the halves of a surrogate pair.
#[derive(Default)]
pub(crate) struct Pieces {
    high_surrogate: String,
}

impl Pieces {
    pub fn decode(&mut self, piece: &Text<'_>) -> String {
        if self.high_surrogate.is_empty() && !piece.escaped().as_bytes().contains(&b'\\') {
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
