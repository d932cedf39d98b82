//! The content of messages and tool results.

use crate::client::parsing::{file, note_in_place_of};
use crate::conversation::{Few, Notices, Part};
use crate::json::{Cursor, Field, Text};

const PART_MEMBERS: [&str; 9] = [
    "type",
    "text",
    "refusal",
    "encrypted_content",
    "image_url",
    "detail",
    "file_data",
    "file_url",
    "filename",
];

/// A string or a list of parts. Any other JSON is passed on as its text.
#[derive(Default)]
pub(super) struct RawContent<'a> {
    written: Field<'a>,
    /// Picked up on the way, so that a screenshot is scanned once.
    list: Option<Few<[Field<'a>; 9]>>,
}

impl<'a> RawContent<'a> {
    #[inline]
    pub fn scan(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        let is_list = cursor.peek()? == b'[';
        self.list = is_list.then(Few::new);
        self.written = if is_list {
            Field(Some(cursor.span(|cursor| {
                cursor.array(|cursor| self.scan_part(cursor))
            })?))
        } else {
            cursor.field()?
        };
        Some(())
    }

    fn scan_part(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        let members = if cursor.peek()? == b'{' {
            cursor.fields(PART_MEMBERS)?
        } else {
            cursor.value().map(|_| Default::default())?
        };
        match (&mut self.list, members) {
            (Some(list), [kind, text, ..]) if kind.0.or(text.0).is_some() => list.push(members),
            _ => self.list = None,
        }
        Some(())
    }

    pub fn parts(&self, notices: &mut Notices) -> Few<Part<'a>> {
        match (self.list.as_deref(), self.written.0) {
            (Some([only]), _) => [part(*only, notices)].into(),
            (Some(list), _) => list.iter().map(|members| part(*members, notices)).collect(),
            (None, Some(raw)) => [self
                .written
                .text()
                .map_or_else(|| Part::note(raw), Part::Text)]
            .into(),
            (None, None) => Few::new(),
        }
    }
}

fn part<'a>(
    [
        kind,
        text,
        refusal,
        encrypted_content,
        image_url,
        detail,
        file_data,
        file_url,
        filename,
    ]: [Field<'a>; 9],
    notices: &mut Notices,
) -> Part<'a> {
    if let Some(text) = text.text().or_else(|| refusal.text()) {
        return Part::Text(text);
    }
    if let Some(url) = image_url
        .text()
        .or_else(|| image_url.fields(["url"])[0].text())
    {
        return Part::Image {
            url,
            detail: detail.string(),
        };
    }
    if let Some(content) = file_data.text().or_else(|| file_url.text()) {
        return file(content, filename.text().unwrap_or(Text::plain("file")));
    }
    // A sub-agent's task is plain text here, unless an OpenAI model wrote it.
    if let Some(text) = encrypted_content.text() {
        if !is_openai_ciphertext(&text) {
            return Part::Text(text);
        }
        notices.add("replaced a message that only OpenAI can decrypt with a note");
        return Part::note("[This message is encrypted for another provider and cannot be read.]");
    }
    note_in_place_of(&kind.string().unwrap_or_default(), notices)
}

fn is_openai_ciphertext(text: &Text<'_>) -> bool {
    let text = text.escaped();
    text.starts_with("gAAAAA")
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_=".contains(&byte))
}
