//! Edits at any depth of a long JSON text, which leave every other byte as it is.

use std::ops::Range;

/// Changes to one text. Each names its place by a value that was borrowed from that text.
pub(crate) struct Splices<'a> {
    json: &'a str,
    edits: Vec<(Range<usize>, Edit)>,
}

enum Edit {
    Replace(String),
    Remove,
}

impl<'a> Splices<'a> {
    pub fn new(json: &'a str) -> Self {
        Self {
            json,
            edits: Vec::new(),
        }
    }

    /// `None` for a piece of some other text.
    fn range_of(&self, piece: &str) -> Option<Range<usize>> {
        let start = piece.as_ptr().addr();
        let start = start.checked_sub(self.json.as_ptr().addr())?;
        let end = start + piece.len();
        (end <= self.json.len()).then_some(start..end)
    }

    pub fn replace(&mut self, piece: &str, with: impl Into<String>) {
        if let Some(range) = self.range_of(piece) {
            self.edits.push((range, Edit::Replace(with.into())));
        }
    }

    /// Adds a member at the start of an object that has others.
    pub fn add_member(&mut self, object: &str, name: &'static str, json: &str) {
        if let Some(place) = object.get(1..1) {
            self.replace(place, format!("\"{name}\":{json},"));
        }
    }

    pub fn remove_entry(&mut self, entry: &str) {
        if let Some(range) = self.range_of(entry) {
            self.edits.push((range, Edit::Remove));
        }
    }

    /// Removes the member that has this value. Its name must have no quote in it.
    pub fn remove_member(&mut self, value: &str) {
        let Some(range) = self.range_of(value) else {
            return;
        };
        if let Some((name_start, _)) = self.json[..range.start].rmatch_indices('"').nth(1) {
            self.edits.push((name_start..range.end, Edit::Remove));
        }
    }

    /// `None` if nothing has changed. An edit inside another is passed over.
    pub fn finish(mut self) -> Option<String> {
        if self.edits.is_empty() {
            return None;
        }
        self.edits.sort_by_key(|(range, _)| range.start);
        let mut out = String::with_capacity(self.json.len() + 256);
        let mut copied = 0;
        for (range, edit) in self.edits {
            let Some(before) = self.json.get(copied..range.start) else {
                continue;
            };
            out += before;
            copied = range.end;
            match edit {
                Edit::Replace(with) => out += &with,
                // One comma goes with it: the one before, or else the one after.
                Edit::Remove => match out.trim_end().strip_suffix(',') {
                    Some(kept) => out.truncate(kept.len()),
                    None => {
                        if let Some(rest) = self.json[copied..].trim_start().strip_prefix(',') {
                            copied = self.json.len() - rest.len();
                        }
                    }
                },
            }
        }
        Some(out + &self.json[copied..])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::{Cursor, Field};
    use super::Splices;

    #[test]
    fn any_choice_of_entries_and_members_can_be_removed() {
        let list = r#"[ 0 , 1,2 ,3 ]"#;
        let object = r#"{ "0" : 0 , "1":1,"2":2 ,"3": 3 }"#;
        for chosen in 0..16 {
            let (gone, kept): (Vec<usize>, _) = (0..4).partition(|place| chosen >> place & 1 == 1);
            let entries = Cursor::whole(list, |cursor| cursor.items(Cursor::value)).unwrap();
            let members = Field(Some(object)).fields(["0", "1", "2", "3"]);
            let mut of_list = Splices::new(list);
            let mut of_object = Splices::new(object);
            for place in gone {
                of_list.remove_entry(entries[place]);
                of_object.remove_member(members[place].0.unwrap());
            }
            let read = |splices: Splices<'_>, whole: &str| {
                serde_json::from_str::<Value>(splices.finish().as_deref().unwrap_or(whole)).unwrap()
            };
            assert_eq!(read(of_list, list), json!(kept));
            let named = kept.iter().map(|place| (place.to_string(), *place));
            assert_eq!(read(of_object, object), Value::from_iter(named));
        }
    }
}
