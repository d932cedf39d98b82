//! JSON that is checked and copied without being rebuilt.

mod body;
mod field;
mod object;
mod scan;
mod splices;
mod strings;
mod text;
mod writer;

use serde::Serialize;
use serde_json::value::RawValue;

pub use self::body::Body;
pub(crate) use self::field::Field;
pub(crate) use self::object::{Object, camel_case};
pub(crate) use self::scan::{Cursor, DEEPEST};
pub(crate) use self::splices::Splices;
pub(crate) use self::text::{Pieces, Text, lossy, may_have_surrogates, with_whole_surrogates};
pub(crate) use self::writer::Writer;

pub(crate) fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    // Only maps with non-string keys can fail, and we have none.
    serde_json::to_string(value).unwrap_or_default()
}

pub(crate) fn is_object(json: &str) -> bool {
    Cursor::whole(json, Cursor::value).is_some_and(|value| value.starts_with('{'))
}

pub(crate) fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}
