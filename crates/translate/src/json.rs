//! JSON strings that stay escaped, so a long history is copied but never decoded.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{Deserializer, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::scan::Cursor;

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
        let mut rest = self.0.trim_start();
        while let Some(after) = ["\\n", "\\r", "\\t"].iter().find_map(|escape| rest.strip_prefix(escape)) {
            rest = after.trim_start();
        }
        rest.is_empty()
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

/// Every call's arguments in a history come through here, nearly always with the usual escapes alone.
fn unescape(inside: &str) -> String {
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
        let mut escaped = std::mem::take(&mut self.high_surrogate) + piece.escaped();
        if let Some(at) = escaped.len().checked_sub(6)
            && let Some(hex) = escaped.get(at..).and_then(|tail| tail.strip_prefix("\\u"))
            && u16::from_str_radix(hex, 16).is_ok_and(|unit| (0xD800..0xDC00).contains(&unit))
            && escaped[..at].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 0
        {
            self.high_surrogate = escaped.split_off(at);
        }
        if escaped.contains('\\') { unescape(&escaped) } else { escaped }
    }
}

/// A field whose type is checked only when it is used, so one odd field does not void its neighbours.
/// It holds JSON as it was written, or nothing for `null`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Field<'a>(pub Option<&'a str>);

impl<'de: 'a, 'a> Deserialize<'de> for Field<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<&RawValue>::deserialize(deserializer)?.map(RawValue::get)))
    }
}

impl<'a> Cursor<'a> {
    pub fn field(&mut self) -> Option<Field<'a>> {
        self.value().map(|json| Field((json != "null").then_some(json)))
    }

    /// The members of the next object that have these names.
    pub fn fields<const N: usize>(&mut self, names: [&str; N]) -> Option<[Field<'a>; N]> {
        self.fields_with(names, |cursor, _| cursor.field())
    }

    /// `read` gets the name of each member.
    pub fn fields_with<const N: usize>(
        &mut self,
        names: [&str; N],
        mut read: impl FnMut(&mut Self, &str) -> Option<Field<'a>>,
    ) -> Option<[Field<'a>; N]> {
        let mut fields = [Field::default(); N];
        self.object(|cursor, name| {
            let inside = name.get(1..name.len() - 1)?;
            let name =
                if inside.bytes().any(|byte| byte == b'\\') { unescape(inside).into() } else { Cow::Borrowed(inside) };
            let field = read(cursor, &name)?;
            names.iter().position(|wanted| *wanted == name).into_iter().for_each(|place| fields[place] = field);
            Some(())
        })?;
        Some(fields)
    }

    pub fn items<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        self.array(|cursor| read(cursor).map(|item| items.push(item)))?;
        Some(items)
    }
}

impl<'a> Field<'a> {
    pub fn text(self) -> Option<Text<'a>> {
        self.0.and_then(Text::from_json)
    }

    /// All are empty unless this is an object.
    pub fn fields<const N: usize>(self, names: [&str; N]) -> [Self; N] {
        self.scan(|cursor| cursor.fields(names)).unwrap_or([Self::default(); N])
    }

    pub fn scan<T>(self, read: impl FnOnce(&mut Cursor<'a>) -> Option<T>) -> Option<T> {
        Cursor::whole(self.0?, read)
    }

    pub fn to_raw(self) -> Option<Box<RawValue>> {
        self.parse()
    }

    /// The decoded string, unless it is empty.
    pub fn string(self) -> Option<Cow<'a, str>> {
        self.text().map(|text| text.decode()).filter(|text| !text.is_empty())
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?).ok()
    }
}

pub(crate) fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    // Only maps with non-string keys can fail, and we have none.
    serde_json::to_string(value).unwrap_or_default()
}

pub(crate) fn is_object(json: &str) -> bool {
    Cursor::whole(json, Cursor::value).is_some_and(|value| value.starts_with('{'))
}

/// The members of an object, each still as it was written.
pub(crate) type Members<'a> = IndexMap<String, Cow<'a, RawValue>>;

pub(crate) fn members(json: &str) -> Option<Members<'_>> {
    let members: IndexMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    Some(members.into_iter().map(|(name, value)| (name, Cow::Borrowed(value))).collect())
}

pub(crate) fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

/// Objects merge, and anything else in `top` replaces what was there.
pub(crate) fn overlaid(object: Vec<u8>, top: &Map<String, Value>) -> Vec<u8> {
    fn merged(object: &str, top: &Map<String, Value>) -> Option<Box<RawValue>> {
        let mut members = members(object)?;
        for (name, value) in top {
            let inner = members.get(name).zip(value.as_object()).and_then(|(inner, top)| merged(inner.get(), top));
            members.insert(name.clone(), Cow::Owned(inner.unwrap_or_else(|| raw(value))));
        }
        Some(raw(&members))
    }
    let changed = (!top.is_empty()).then(|| merged(std::str::from_utf8(&object).ok()?, top)).flatten();
    changed.map_or(object, |changed| changed.get().into())
}

/// Writes JSON around [`Text`]s. serde can embed raw text only after scanning it again.
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }

    pub fn key(&mut self, key: &'static str) -> &mut Self {
        self.raw("\"");
        self.0.extend(key.as_bytes());
        self.0.extend(b"\":");
        self
    }

    pub fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.raw("{");
        members(self);
        self.0.push(b'}');
    }

    pub fn array<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        self.raw("[");
        for item in items {
            write(self, item);
        }
        self.0.push(b']');
    }

    pub fn raw(&mut self, json: &str) {
        self.separate();
        self.0.extend(json.as_bytes());
    }

    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        self.separate();
        // As in `to_json`, this cannot fail.
        let _ = serde_json::to_writer(&mut self.0, value);
    }

    /// One string made of paragraphs.
    pub fn paragraphs<'t>(&mut self, texts: impl IntoIterator<Item = &'t Text<'t>>) {
        self.raw("\"");
        for (index, text) in texts.into_iter().enumerate() {
            if index > 0 {
                self.0.extend(b"\\n\\n");
            }
            self.0.extend(text.escaped().as_bytes());
        }
        self.0.push(b'"');
    }

    pub fn text(&mut self, text: &Text<'_>) {
        self.paragraphs([text]);
    }

    fn separate(&mut self) {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
    }
}
