//! The content of messages and tool results.

use crate::Notices;
use crate::conversation::Part;
use crate::json::{Field, Text};

const PART_MEMBERS: [&str; 6] = ["type", "text", "refusal", "encrypted_content", "image_url", "detail"];

/// Content is a string or a list of parts. Any other JSON is passed on as its text.
pub(super) fn parts<'a>(content: Field<'a>, notices: &mut Notices) -> Vec<Part<'a>> {
    let Some(raw) = content.0 else { return Vec::new() };
    if let Some(text) = content.text() {
        return vec![Part::Text(text)];
    }
    match content.scan(|cursor| cursor.items(|cursor| cursor.fields(PART_MEMBERS))) {
        Some(list) if list.iter().all(|[kind, text, ..]| kind.0.or(text.0).is_some()) => {
            list.into_iter().map(|members| part(members, notices)).collect()
        }
        _ => vec![Part::note(raw)],
    }
}

fn part<'a>(
    [kind, text, refusal, encrypted_content, image_url, detail]: [Field<'a>; 6],
    notices: &mut Notices,
) -> Part<'a> {
    if let Some(text) = text.text().or_else(|| refusal.text()) {
        return Part::Text(text);
    }
    if let Some(url) = image_url.text().or_else(|| image_url.fields(["url"])[0].text()) {
        return Part::Image { url, detail: detail.string() };
    }
    // A sub-agent's task is plain text here, unless an OpenAI model wrote it.
    if let Some(text) = encrypted_content.text() {
        if !is_openai_ciphertext(&text) {
            return Part::Text(text);
        }
        notices.add("replaced a message that only OpenAI can decrypt with a note");
        return Part::note("[This message is encrypted for another provider and cannot be read.]");
    }
    let kind = kind.string().unwrap_or_default();
    notices.add(format!("replaced content of type {kind:.40} with a note"));
    Part::note(&format!("[Content of type {kind:.40} was left out: this model cannot take it.]"))
}

fn is_openai_ciphertext(text: &Text<'_>) -> bool {
    let text = text.escaped();
    text.starts_with("gAAAAA") && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=".contains(&byte))
}
