//! JSON that is checked and copied without being rebuilt.

mod field;
mod scan;
mod strings;
mod text;
mod unique;
mod writer;

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(crate) use self::field::Field;
pub(crate) use self::scan::{Cursor, DEEPEST};
pub(crate) use self::text::{Pieces, Text, lossy, may_have_surrogates};
pub(crate) use self::unique::without_repeats;
pub(crate) use self::writer::Writer;

pub(crate) fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    // Only maps with non-string keys can fail, and we have none.
    serde_json::to_string(value).unwrap_or_default()
}

pub(crate) fn is_object(json: &str) -> bool {
    Cursor::whole(json, Cursor::value).is_some_and(|value| value.starts_with('{'))
}

/// The members of an object, each still as it was written.
type Members<'a> = IndexMap<String, Cow<'a, RawValue>>;

fn members(json: &str) -> Option<Members<'_>> {
    let members: IndexMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    Some(
        members
            .into_iter()
            .map(|(name, value)| (name, Cow::Borrowed(value)))
            .collect(),
    )
}

pub(crate) fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

/// Objects merge, and anything else in `top` replaces what was there.
pub(crate) fn overlaid(object: Vec<u8>, top: &Map<String, Value>) -> Vec<u8> {
    fn merged(object: &str, top: &Map<String, Value>) -> Option<Box<RawValue>> {
        let mut members = members(object)?;
        for (name, value) in top {
            let inner = members
                .get(name)
                .zip(value.as_object())
                .and_then(|(inner, top)| merged(inner.get(), top));
            members.insert(
                name.clone(),
                Cow::Owned(inner.unwrap_or_else(|| raw(value))),
            );
        }
        Some(raw(&members))
    }
    let changed = (!top.is_empty())
        .then(|| merged(std::str::from_utf8(&object).ok()?, top))
        .flatten();
    changed.map_or(object, |changed| changed.get().into())
}

/// The object without one member. Dots part the names of a nested one.
pub(crate) fn without(object: Vec<u8>, path: &str) -> Vec<u8> {
    fn removed(object: &str, path: &str) -> Option<Box<RawValue>> {
        let mut members = members(object)?;
        match path.split_once('.') {
            Some((outer, inner)) => {
                let member = members.get_mut(outer)?;
                *member = Cow::Owned(removed(member.get(), inner)?);
            }
            None => drop(members.shift_remove(path)?),
        }
        Some(raw(&members))
    }
    let changed = std::str::from_utf8(&object)
        .ok()
        .and_then(|object| removed(object, path));
    changed.map_or(object, |changed| changed.get().into())
}
