//! The content of messages and tool results.

use crate::client::parsing::{audio, file, foreign, image};
use crate::conversation::{Few, Part, Request};
use crate::json::{Cursor, Field, Text};

const PART_MEMBERS: [&str; 10] = [
    "type",
    "text",
    "refusal",
    "encrypted_content",
    "image_url",
    "detail",
    "file_data",
    "file_url",
    "filename",
    "input_audio",
];

/// A string or a list of parts, whose path is `holder`. Any other JSON is passed on as its text.
#[inline]
pub(super) fn scan<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    holder: &'static str,
) -> Option<Few<Part<'a>>> {
    let mut parts = Few::new();
    if cursor.peek()? != b'[' {
        let content = cursor.field()?;
        let text = content.text().map(Part::Text);
        parts.extend(text.or_else(|| content.0.map(Part::note)));
        return Some(parts);
    }
    let mut has_only_parts = true;
    let written = cursor.span(|cursor| {
        cursor.array(|cursor| {
            if cursor.peek()? != b'{' {
                has_only_parts = false;
                return cursor.value().map(drop);
            }
            let (members, written) =
                cursor.with_span(|cursor| cursor.flat_in_history(request, holder, PART_MEMBERS))?;
            let [kind, text, ..] = members;
            has_only_parts &= kind.0.or(text.0).is_some();
            parts.push(part(members, written, holder, request).held_by(holder));
            Some(())
        })
    })?;
    Some(if has_only_parts {
        parts
    } else {
        [Part::note(written)].into()
    })
}

fn part<'a>(
    members: [Field<'a>; 10],
    written: &'a str,
    holder: &str,
    request: &mut Request<'a>,
) -> Part<'a> {
    let [
        _,
        text,
        refusal,
        encrypted_content,
        image_url,
        detail,
        file_data,
        file_url,
        filename,
        input_audio,
    ] = members;
    if let Some(text) = text.text().or_else(|| refusal.text()) {
        return Part::Text(text);
    }
    if let Some(url) = image_url
        .text()
        .or_else(|| image_url.fields(["url"])[0].text())
    {
        return image(url, detail, written);
    }
    if let Some(content) = file_data.text().or_else(|| file_url.text()) {
        if detail.0.is_some() {
            request.notices.declare(&format!("{holder}.detail"));
        }
        return file(content, filename, written);
    }
    let [sound, format] = input_audio.fields(["data", "format"]);
    if let Some(sound) = sound.text() {
        return audio(sound, format, written);
    }
    // A sub-agent's task is plain text here, unless an OpenAI model wrote it.
    match encrypted_content.text() {
        Some(text) if !is_openai_ciphertext(&text) => Part::Text(text),
        _ => foreign(written),
    }
}

fn is_openai_ciphertext(text: &Text<'_>) -> bool {
    let text = text.escaped();
    text.starts_with("gAAAAA")
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_=".contains(&byte))
}
