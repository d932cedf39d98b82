//! The members of a `generateContent` response that we read, in one pass. One of an odd type counts
//! as missing.

use super::usage::{COUNTS, Counts};
use crate::conversation::Few;
use crate::json::{Cursor, Field};

const PART_MEMBERS: [&str; 8] = [
    "text",
    "thought",
    "thoughtSignature",
    "functionCall",
    "inlineData",
    "fileData",
    "executableCode",
    "toolCall",
];
pub(super) type Part<'a> = [Field<'a>; PART_MEMBERS.len()];

pub(super) struct Chunk<'a> {
    pub error: Field<'a>,
    pub feedback: Field<'a>,
    pub counts: Option<Counts<'a>>,
    /// We ask for one.
    pub candidate: Option<Candidate<'a>>,
}

pub(super) struct Candidate<'a> {
    pub parts: Few<Part<'a>>,
    pub finish_reason: Field<'a>,
    pub grounding: Field<'a>,
}

impl<'a> Chunk<'a> {
    pub fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (mut counts, mut candidates) = (None, None);
        let [error, feedback] =
            cursor.fields_with(["error", "promptFeedback"], |cursor, name| match name {
                "usageMetadata" => {
                    cursor.nested_if(b'{', &mut counts, |cursor| cursor.fields(COUNTS))
                }
                "candidates" => cursor.nested_if(b'[', &mut candidates, |cursor| {
                    objects(cursor, Candidate::scan)
                }),
                _ => cursor.field(),
            })?;
        Some(Self {
            error,
            feedback,
            counts,
            candidate: candidates.into_iter().flatten().next(),
        })
    }
}

impl<'a> Candidate<'a> {
    fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let mut parts = None;
        let names = ["finishReason", "groundingMetadata"];
        let [finish_reason, grounding] = cursor.fields_with(names, |cursor, name| match name {
            "content" => cursor.nested_if(b'{', &mut parts, Self::scan_content),
            _ => cursor.field(),
        })?;
        Some(Self {
            parts: parts.unwrap_or_default(),
            finish_reason,
            grounding,
        })
    }

    fn scan_content(cursor: &mut Cursor<'a>) -> Option<Few<Part<'a>>> {
        let scan_part = |cursor: &mut Cursor<'a>| cursor.fields(PART_MEMBERS);
        let mut parts = None;
        cursor.fields_with([], |cursor, name| match name {
            "parts" => cursor.nested_if(b'[', &mut parts, |cursor| objects(cursor, scan_part)),
            _ => cursor.field(),
        })?;
        Some(parts.unwrap_or_default())
    }
}

/// Those entries of a list that are objects.
fn objects<'a, T>(
    cursor: &mut Cursor<'a>,
    read: impl Fn(&mut Cursor<'a>) -> Option<T>,
) -> Option<Few<T>> {
    let mut objects = Few::new();
    cursor.array(|cursor| match cursor.peek()? {
        b'{' => read(cursor).map(|object| objects.push(object)),
        _ => cursor.value().map(drop),
    })?;
    Some(objects)
}
