//! An object that can be edited while its other members stay as they were written.

use std::borrow::Cow;

use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Body, Cursor, Field, Writer, lossy, to_json};

/// A shorter member is cheaper to copy than to send apart.
const LONG_MEMBER: usize = 8 << 10;

/// The members of an object, each as its JSON. Of a repeated name the last counts, as it does for
/// our parsers.
///
/// A path has dots between the names of a nested member. A name in camel case also finds its
/// spelling in snake case, since Gemini takes both.
#[derive(Clone, Default)]
pub(crate) struct Object<'a>(IndexMap<String, Cow<'a, str>, RandomState>);

impl<'a> Object<'a> {
    /// `None` unless the text is an object.
    pub fn of(json: &'a str) -> Option<Self> {
        let mut object = Self::default();
        Cursor::whole(json, |cursor| {
            cursor.object(|cursor, name| cursor.value().map(|value| object.insert(name, value)))
        })?;
        Some(object)
    }

    pub fn insert(&mut self, name: &str, json: impl Into<Cow<'a, str>>) {
        self.0.insert(name.to_owned(), json.into());
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, json)| (&**name, &**json))
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.0
            .get_index_of(name)
            .or_else(|| self.0.get_index_of(&*snake_case(name)))
    }

    /// The member of exactly this name.
    pub fn member(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|json| &**json)
    }

    /// The same as a piece of the text that it was read from, unless it has been edited.
    pub fn borrowed(&self, name: &str) -> Option<&'a str> {
        match self.0.get(name)? {
            Cow::Borrowed(json) => Some(json),
            Cow::Owned(_) => None,
        }
    }

    /// `None` if the member is missing or null.
    pub fn get(&self, path: &str) -> Option<&str> {
        let mut names = path.split('.');
        let outer = &*self.0[self.place_of(names.next()?)?];
        let inner = names.fold(Field(Some(outer)), |object, name| {
            let [exact, snake] = object.fields([name, &snake_case(name)]);
            Field(exact.0.or(snake.0))
        });
        inner.0.filter(|json| *json != "null")
    }

    pub fn has(&self, path: &str) -> bool {
        self.get(path).is_some()
    }

    /// Adds or replaces a member, and makes the objects on the way to it.
    pub fn set(&mut self, path: &str, json: &str) {
        match path.split_once('.') {
            Some((outer, inner)) => self.edit(outer, |object| object.set(inner, json)),
            None => self.replace(path, json.to_owned()),
        }
    }

    fn replace(&mut self, name: &str, json: String) {
        match self.place_of(name) {
            Some(place) => self.0[place] = json.into(),
            None => self.insert(name, json),
        }
    }

    /// An object that loses its last member goes too.
    pub fn remove(&mut self, path: &str) {
        match path.split_once('.') {
            Some(_) if !self.has(path) => {}
            Some((outer, inner)) => {
                self.edit(outer, |object| object.remove(inner));
                if self.get(outer) == Some("{}") {
                    self.remove(outer);
                }
            }
            None => {
                while let Some(place) = self.place_of(path) {
                    self.0.shift_remove_index(place);
                }
            }
        }
    }

    /// Objects merge, and anything else in `top` replaces what was there.
    pub fn overlay(&mut self, top: &Object<'_>) {
        for (name, json) in top.members() {
            match Object::of(json) {
                Some(inner) => self.edit(name, |object| object.overlay(&inner)),
                None => self.replace(name, json.to_owned()),
            }
        }
    }

    fn edit(&mut self, name: &str, change: impl FnOnce(&mut Object<'_>)) {
        let written = self.place_of(name).map(|place| &*self.0[place]);
        let mut inner = written.and_then(Object::of).unwrap_or_default();
        change(&mut inner);
        let changed = inner.to_json();
        self.replace(name, changed);
    }

    pub fn write_members(&self, object: &mut Writer) {
        for (name, json) in self.members() {
            object.name(name).raw(json);
        }
    }

    pub fn to_json(&self) -> String {
        lossy(&self.to_bytes()).into_owned()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let lengths = self
            .members()
            .map(|(name, json)| name.len() + json.len() + 4);
        let mut writer = Writer::with_capacity(lengths.sum::<usize>() + 2);
        writer.object(|object| self.write_members(object));
        writer.finish()
    }

    /// The same bytes, with no copy of the long members that lie in `source`.
    pub fn to_body(&self, source: &Bytes) -> Body {
        let mut body = Body::default();
        let mut written = String::from("{");
        for (place, (name, json)) in self.members().enumerate() {
            let comma = if place == 0 { "" } else { "," };
            written.extend([comma, &to_json(name), ":"]);
            if json.len() >= LONG_MEMBER && source.as_ptr_range().contains(&json.as_ptr()) {
                body.push(std::mem::take(&mut written));
                body.push(source.slice_ref(json.as_bytes()));
            } else {
                written += json;
            }
        }
        body.push(written + "}");
        body
    }
}

fn snake_case(name: &str) -> Cow<'_, str> {
    if !name.contains(|letter: char| letter.is_ascii_uppercase()) {
        return name.into();
    }
    heck::ToSnakeCase::to_snake_case(name).into()
}

pub(crate) fn camel_case(name: &str) -> Cow<'_, str> {
    if !name.contains('_') {
        return name.into();
    }
    heck::ToLowerCamelCase::to_lower_camel_case(name).into()
}

#[cfg(test)]
mod tests {
    use super::{Bytes, LONG_MEMBER, Object};

    #[test]
    fn a_body_in_pieces_has_the_same_bytes_and_shares_the_long_members() {
        let long = "x".repeat(LONG_MEMBER);
        let source = Bytes::from(format!(r#"{{"a":"{long}", "b\"":1, "c":["{long}"]}}"#));
        let mut object = Object::of(std::str::from_utf8(&source).unwrap()).unwrap();
        object.set("d", &format!("\"{long}\""));
        let body = object.to_body(&source);
        assert_eq!(*body, object.to_bytes());
        assert_eq!(body.size(), body.len());
        let is_shared = |piece: &&Bytes| source.as_ptr_range().contains(&piece.as_ptr());
        assert_eq!(body.pieces().iter().filter(is_shared).count(), 2);
    }
}
