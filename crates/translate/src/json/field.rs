//! Picking members out of JSON, each still as it was written.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Cursor, Text};

/// A field whose type is checked only when it is used, so one odd field does not void its
/// neighbours.
/// It holds JSON as it was written, or nothing for `null`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Field<'a>(pub Option<&'a str>);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn field(&mut self) -> Option<Field<'a>> {
        self.value()
            .map(|json| Field((json != "null").then_some(json)))
    }

    /// The members of the next object that have these names.
    #[inline(always)]
    pub fn fields<const N: usize>(&mut self, names: [&str; N]) -> Option<[Field<'a>; N]> {
        self.fields_with(names, |cursor, _| cursor.field())
    }

    /// `read` gets the name of each member.
    #[inline(always)]
    pub fn fields_with<const N: usize>(
        &mut self,
        names: [&str; N],
        mut read: impl FnMut(&mut Self, &str) -> Option<Field<'a>>,
    ) -> Option<[Field<'a>; N]> {
        let mut fields = [Field::default(); N];
        self.object(|cursor, name| {
            let field = read(cursor, name)?;
            names
                .iter()
                .position(|wanted| *wanted == name)
                .into_iter()
                .for_each(|place| fields[place] = field);
            Some(())
        })?;
        Some(fields)
    }

    /// Reads the next value into `slot` unless it is `null`, as the `read` of
    /// [`Self::fields_with`].
    pub fn nested<T>(
        &mut self,
        slot: &mut Option<T>,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<Field<'a>> {
        if self.peek()? == b'n' {
            return self.field();
        }
        *slot = Some(read(self)?);
        Some(Field::default())
    }

    /// As [`Self::nested`], but passes over any value that does not start with `opener`.
    #[inline(always)]
    pub fn nested_if<T>(
        &mut self,
        opener: u8,
        slot: &mut Option<T>,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<Field<'a>> {
        if self.peek()? == opener {
            self.nested(slot, read)
        } else {
            self.field()
        }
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
        self.scan(|cursor| cursor.fields(names))
            .unwrap_or([Self::default(); N])
    }

    pub fn scan<T>(self, read: impl FnOnce(&mut Cursor<'a>) -> Option<T>) -> Option<T> {
        Cursor::whole(self.0?, read)
    }

    /// The entries of a list, each as it was written. Anything else has none.
    pub fn entries(self) -> Vec<Self> {
        self.scan(|cursor| cursor.items(Cursor::field))
            .unwrap_or_default()
    }

    pub fn is_true(self) -> bool {
        self.0 == Some("true")
    }

    pub fn to_raw(self) -> Option<Box<RawValue>> {
        self.parse()
    }

    /// The decoded string, unless it is empty.
    pub fn string(self) -> Option<Cow<'a, str>> {
        self.text()
            .map(|text| text.decode())
            .filter(|text| !text.is_empty())
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?).ok()
    }
}
