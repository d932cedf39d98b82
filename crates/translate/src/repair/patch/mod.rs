//! Syntax-only repairs of `apply_patch` input. Nothing here reads a file, and a valid patch is left
//! alone.

mod operations;
mod unified;

use std::borrow::Cow;

use serde_json::Value;

use self::operations::{BEGIN, END, Marker};
use crate::conversation::FREEFORM_ARGUMENT;

pub(crate) const FORMAT: &str = include_str!("format.txt");

/// The patch among a call's arguments, under whichever key the model chose.
pub(crate) fn find(arguments: &Value) -> Option<String> {
    let members = arguments.as_object()?;
    let strings = members.values().flat_map(|value| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    });
    let mut patches = strings
        .filter_map(Value::as_str)
        .filter(|text| looks_like_a_patch(text));
    let declared = members
        .get(FREEFORM_ARGUMENT)
        .and_then(Value::as_str)
        .filter(|text| !text.trim().is_empty());
    let text = declared.or_else(|| {
        patches
            .next()
            .filter(|first| patches.all(|other| other == *first))
    })?;
    // Some models wrap the patch in JSON twice.
    Some(
        serde_json::from_str(text)
            .ok()
            .and_then(|inner| find(&inner))
            .unwrap_or_else(|| text.to_owned()),
    )
}

fn looks_like_a_patch(text: &str) -> bool {
    text.contains(BEGIN)
        || text
            .lines()
            .any(|line| Marker::of(line).is_some() || line.starts_with("+++ "))
}

/// Whether text that is not inside JSON shows its own beginning and end.
pub(crate) fn is_whole(text: &str) -> bool {
    [Marker::Begin, Marker::End].iter().all(|wanted| {
        text.lines()
            .any(|line| Marker::of(line).as_ref() == Some(wanted))
    })
}

/// The caller must know that `patch` was not cut short, because a missing last line is added.
pub(crate) fn repair(patch: &str) -> Cow<'_, str> {
    let written: Vec<&str> = patch.trim().lines().collect();
    let Some(body) = envelope_body(&written).and_then(|body| operations::repair(&body)) else {
        return patch.into();
    };
    let repaired: Vec<&str> = [BEGIN]
        .into_iter()
        .chain(body.iter().map(String::as_str))
        .chain([END])
        .collect();
    let as_codex_reads_it = match &written[..] {
        ["<<EOF" | "<<'EOF'" | "<<\"EOF\"", inside @ .., "EOF"] => inside,
        all => all,
    };
    if repaired == as_codex_reads_it {
        patch.into()
    } else {
        repaired.join("\n").into()
    }
}

/// The lines of the file operations, without fences, shell wrappers, prose and envelope markers.
fn envelope_body(lines: &[&str]) -> Option<Vec<String>> {
    let starts = |line: &&str| Marker::of(line).is_some() || unified::starts_a_file(line);
    let begin = lines.iter().position(|line| {
        Marker::of(line.trim_start()) == Some(Marker::Begin) || line.ends_with(BEGIN)
    });
    let first = match (begin, lines.iter().position(starts)) {
        (Some(begin), other) if other.is_none_or(|other| begin <= other) => begin + 1,
        (_, other) => other?,
    };
    let mut body = Vec::new();
    let mut inside = true;
    for &line in &lines[first..] {
        match Marker::of(line) {
            Some(Marker::Begin) => inside = true,
            Some(Marker::End) => inside = false,
            Some(Marker::Add(_) | Marker::Update(_) | Marker::Delete(_)) => {
                inside = true;
                body.push(line);
            }
            _ if inside => body.push(line),
            // Changes after the end are not prose, and whose they are is unclear.
            _ if line.starts_with("@@") || line.starts_with('+') => return None,
            _ => {}
        }
    }
    if inside && !drop_closers(&mut body, &lines[..first]) {
        // With nothing to close it, a last line without a sign may be prose.
        let last = body.iter().rfind(|line| !line.trim().is_empty())?;
        if !last.starts_with(['+', '-', ' ', '\\']) && Marker::of(last).is_none() {
            return None;
        }
    }
    let native = body.iter().any(|line| Marker::of(line).is_some());
    if native {
        Some(body.into_iter().map(str::to_owned).collect())
    } else {
        unified::convert(&body)
    }
}

/// With no proper end marker, the last lines may close a wrapper or be a marker that was given a
/// sign. True if so.
fn drop_closers(body: &mut Vec<&str>, opening: &[&str]) -> bool {
    let length = body.len();
    if opening.iter().any(|line| line.starts_with("```"))
        && let Some(fence) = body.iter().rposition(|line| line.trim_end() == "```")
    {
        body.truncate(fence);
    }
    let is_closer = |line: &mut &str| {
        Marker::of(line.trim_start_matches(['+', ' '])) == Some(Marker::End)
            || line.starts_with(END)
            || (!line.is_empty()
                && opening
                    .iter()
                    .any(|open| open.contains("<<") && open.contains(*line)))
    };
    while body.pop_if(is_closer).is_some() {}
    body.len() < length
}
