//! The content of messages and tool results.

use serde::Deserialize;

use crate::Notices;
use crate::conversation::Part;
use crate::json::{Field, Text};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RawPart<'a> {
    #[serde(rename = "type")]
    kind: Field<'a>,
    text: Field<'a>,
    refusal: Field<'a>,
    encrypted_content: Field<'a>,
    image_url: Field<'a>,
    url: Field<'a>,
    detail: Field<'a>,
}

/// Content is a string or a list of parts. Any other JSON is passed on as its text.
pub(super) fn parts<'a>(content: Field<'a>, notices: &mut Notices) -> Vec<Part<'a>> {
    let Some(raw) = content.0 else { return Vec::new() };
    if let Some(text) = content.text() {
        return vec![Part::Text(text)];
    }
    match content.parse::<Vec<RawPart>>() {
        Some(list) if list.iter().all(|raw| raw.kind.0.or(raw.text.0).is_some()) => {
            list.iter().map(|raw| part(raw, notices)).collect()
        }
        _ => vec![Part::note(raw.get())],
    }
}

fn part<'a>(raw: &RawPart<'a>, notices: &mut Notices) -> Part<'a> {
    if let Some(text) = raw.text.text().or_else(|| raw.refusal.text()) {
        return Part::Text(text);
    }
    if let Some(url) = raw.image_url.text().or_else(|| raw.image_url.parse::<RawPart>()?.url.text()) {
        return Part::Image { url, detail: raw.detail.string() };
    }
    // A sub-agent's task is plain text here, unless an OpenAI model wrote it.
    if let Some(text) = raw.encrypted_content.text() {
        if !is_openai_ciphertext(&text) {
            return Part::Text(text);
        }
        notices.add("replaced a message that only OpenAI can decrypt with a note");
        return Part::note("[This message is encrypted for another provider and cannot be read.]");
    }
    let kind = raw.kind.string().unwrap_or_default();
    notices.add(format!("replaced content of type {kind:.40} with a note"));
    Part::note(&format!("[Content of type {kind:.40} was left out: this model cannot take it.]"))
}

fn is_openai_ciphertext(text: &Text<'_>) -> bool {
    let text = text.escaped();
    text.starts_with("gAAAAA") && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=".contains(&byte))
}
