//! Noticing a name that occurs twice in an object. Readers disagree on which of the two counts.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use smallvec::SmallVec;

use super::Cursor;

impl<'a> Cursor<'a> {
    /// As [`Self::object`], but `None` if a name is repeated at any depth. `member` gets each value.
    pub fn unique_object(&mut self, mut member: impl FnMut(&str, &'a str)) -> Option<()> {
        self.unique_object_with(|cursor, name| {
            cursor.unique_value().map(|value| member(name, value))
        })
    }

    /// `member` must read the value, and is the one to check it.
    pub fn unique_object_with(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Option<()>,
    ) -> Option<()> {
        let mut names = SmallVec::<[u64; 16]>::new();
        self.object(|cursor, name| {
            names.push(FixedState::default().hash_one(name));
            member(cursor, name)
        })?;
        names.sort_unstable();
        names
            .windows(2)
            .all(|pair| pair[0] != pair[1])
            .then_some(())
    }

    pub fn unique_value(&mut self) -> Option<&'a str> {
        match self.peek()? {
            b'{' => self.span(|cursor| {
                cursor.unique_object_with(|cursor, _| cursor.unique_value().map(drop))
            }),
            b'[' => self.span(|cursor| cursor.array(|cursor| cursor.unique_value().map(drop))),
            _ => self.value(),
        }
    }
}

/// The same JSON with only the last of each repeated name, which is the one that we read.
pub(crate) fn without_repeats(json: &str) -> String {
    if Cursor::whole(json, Cursor::unique_value).is_some() {
        return json.to_owned();
    }
    let mut parts = indexmap::IndexMap::new();
    let rebuilt = Cursor::whole(json, |cursor| match cursor.peek()? {
        b'{' => {
            cursor.object(|cursor, name| {
                cursor
                    .value()
                    .map(|value| _ = parts.insert(name.to_owned(), value))
            })?;
            let members = parts.iter().map(|(name, value)| {
                format!("{}:{}", super::to_json(name), without_repeats(value))
            });
            Some(format!("{{{}}}", members.collect::<Vec<_>>().join(",")))
        }
        b'[' => Some(format!(
            "[{}]",
            cursor
                .items(|cursor| cursor.value().map(without_repeats))?
                .join(",")
        )),
        _ => None,
    });
    rebuilt.unwrap_or_else(|| json.to_owned())
}
