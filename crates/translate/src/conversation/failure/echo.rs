//! What an error repeats of its request. That is the user's text, so it is evidence of nothing.

use serde_json::Value;

/// A text counts as repeated if this many bytes of its start are.
const TEXT_START: usize = 16;
const LONGEST_NAME: usize = 256;

/// The names and texts of a request that occur in an error, in lower case.
#[derive(Clone, Debug, Default)]
pub(super) struct Echoes {
    pub model: Option<String>,
    /// Of the model, of tools and of their parameters.
    pub names: Vec<String>,
    pub texts: Vec<String>,
}

impl Echoes {
    pub fn find(message: &str, model: &str, request: &[u8]) -> Self {
        let message = message.to_ascii_lowercase();
        let mut echoes = Self::default();
        echoes.note_name(&message, model);
        echoes.model = echoes.names.first().cloned();
        let request = serde_json::from_slice(request).unwrap_or_default();
        echoes.search(&message, &request);
        echoes.texts.retain(|text| !echoes.names.contains(text));
        echoes.texts.sort_by_key(|text| usize::MAX - text.len());
        echoes
    }

    pub fn is_name(&self, word: &str) -> bool {
        self.names
            .iter()
            .any(|name| name.eq_ignore_ascii_case(word))
    }

    /// Whether the whole of this text is the request's.
    pub fn is_text(&self, text: &str) -> bool {
        let text = text.trim_end_matches(['.', '…']).to_ascii_lowercase();
        self.texts.iter().any(|echo| echo.starts_with(&text))
    }

    /// A provider's own words come first, so a text at the very start is no echo: the conversation
    /// may well quote the error that it now gets.
    pub fn remove_texts(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for echo in &self.texts {
            while let Some(start @ 1..) = text.to_ascii_lowercase().rfind(echo) {
                text.replace_range(start..start + echo.len(), "_");
            }
        }
        text
    }

    fn search(&mut self, message: &str, value: &Value) {
        match value {
            Value::String(text) => self.note_text(message, text),
            Value::Array(list) => {
                for entry in list {
                    self.search(message, entry);
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    match (key.as_str(), member) {
                        ("name", Value::String(name)) => self.note_name(message, name),
                        ("properties", Value::Object(properties)) => {
                            for name in properties.keys() {
                                self.note_name(message, name);
                            }
                        }
                        _ if key.contains('_') => self.note_name(message, key),
                        _ => {}
                    }
                    self.search(message, member);
                }
            }
            _ => {}
        }
    }

    fn note_name(&mut self, message: &str, name: &str) {
        if !(1..=LONGEST_NAME).contains(&name.len()) {
            return;
        }
        let name = name.to_ascii_lowercase();
        let is_letter = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let stands_alone = |(start, _): (usize, &str)| {
            !message[..start].ends_with(is_letter)
                && !message[start + name.len()..].starts_with(is_letter)
        };
        if message.match_indices(&name).any(stands_alone) && !self.names.contains(&name) {
            self.names.push(name);
        }
    }

    fn note_text(&mut self, message: &str, text: &str) {
        let text = text.trim();
        let end = (TEXT_START..text.len()).find(|end| text.is_char_boundary(*end));
        let start = text[..end.unwrap_or(text.len())].to_ascii_lowercase();
        let is_one_word = start.is_ascii() && !start.contains(' ');
        if start.len() < TEXT_START / 2 || (is_one_word && end.is_none()) {
            return;
        }
        let Some(place) = message.find(&start) else {
            return;
        };
        let rest = &message[place..];
        let shared = rest.chars().zip(text.chars());
        let echo: String = shared
            .take_while(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs))
            .map(|(letter, _)| letter)
            .collect();
        // Two sentences may begin alike. An echo goes on until the text ends or is cut off.
        let after = &rest[echo.len()..];
        let is_cut_off = after.is_empty() || after.starts_with(['.', '…', '\\', '"', '\'', '`']);
        let before = message[..place].trim_end();
        let is_set_off = !before.ends_with(char::is_alphanumeric) || echo.len() >= 2 * TEXT_START;
        if is_set_off && (echo.len() == text.len() || is_cut_off) && !self.texts.contains(&echo) {
            self.texts.push(echo);
        }
    }
}
