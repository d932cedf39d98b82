//! Writes JSON around [`Text`]s. serde can embed raw text only after scanning it again.

use serde::Serialize;

use super::Text;
use super::strings::is_plain_word;

pub(crate) struct Writer(Vec<u8>);

impl Writer {
    /// With room for a request of this size in any wire's words, since growing would copy it.
    pub fn for_request(size: usize) -> Self {
        Self::with_capacity(size + size / 8 + 4096)
    }

    pub fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }

    #[inline(always)]
    pub fn key(&mut self, key: &'static str) -> &mut Self {
        self.raw("\"");
        self.0.extend(key.as_bytes());
        self.0.extend(b"\":");
        self
    }

    /// A key that came from outside.
    pub fn name(&mut self, name: &str) -> &mut Self {
        self.word(name);
        self.0.push(b':');
        self
    }

    pub fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.raw("{");
        members(self);
        self.0.push(b'}');
    }

    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.raw("[");
        for item in items {
            write(self, item);
        }
        self.0.push(b']');
    }

    #[inline(always)]
    pub fn raw(&mut self, json: &str) {
        self.separate();
        self.0.extend(json.as_bytes());
    }

    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        self.separate();
        // As in `to_json`, this cannot fail.
        let _ = serde_json::to_writer(&mut self.0, value);
    }

    /// An id or a name, which seldom needs escaping.
    pub fn word(&mut self, word: &str) {
        if !is_plain_word(word) {
            return self.value(word);
        }
        self.raw("\"");
        self.0.extend(word.as_bytes());
        self.0.push(b'"');
    }

    /// One string made of paragraphs.
    pub fn paragraphs<'t, 'a: 't>(&mut self, texts: impl IntoIterator<Item = &'t Text<'a>>) {
        self.raw("\"");
        for (index, text) in texts.into_iter().enumerate() {
            if index > 0 {
                self.0.extend(b"\\n\\n");
            }
            self.0.extend(text.escaped().as_bytes());
        }
        self.0.push(b'"');
    }

    /// One string made of pieces that are escaped already.
    pub fn joined(&mut self, pieces: &[&str]) {
        self.raw("\"");
        for piece in pieces {
            self.0.extend(piece.as_bytes());
        }
        self.0.push(b'"');
    }

    /// Adds members to the object that was written last.
    pub fn extend_object(&mut self, members: impl FnOnce(&mut Self)) {
        self.0.pop();
        members(self);
        self.0.push(b'}');
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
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
