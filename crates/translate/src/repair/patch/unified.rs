//! Rewrites a unified diff's file headers as patch operations. Its hunks are repaired like any
//! others.

use super::operations::Marker;

const NOWHERE: &str = "/dev/null";

pub(super) fn starts_a_file(line: &str) -> bool {
    line.starts_with("diff --git ") || line.starts_with("--- ")
}

/// `None` for a diff with a part that a patch cannot express, such as a binary file or a bare
/// rename.
pub(super) fn convert(mut lines: &[&str]) -> Option<Vec<String>> {
    let mut out = Vec::new();
    let (mut awaits_header, mut renames, mut deleting) = (false, false, false);
    loop {
        lines = match lines {
            [] => return (!awaits_header).then_some(out),
            [old, new, hunk, ..]
                if old.starts_with("--- ") && new.starts_with("+++ ") && hunk.starts_with("@@") =>
            {
                let (old, new) = paths(old, new)?;
                deleting = new == NOWHERE;
                let markers = match (old, new) {
                    (NOWHERE, _) => vec![Marker::Add(new)],
                    (_, NOWHERE) => vec![Marker::Delete(old)],
                    _ if old == new => vec![Marker::Update(old)],
                    _ if renames => vec![Marker::Update(old), Marker::Move(new)],
                    // `diff -u a.orig a` changes one file; other pairs of names may or may not be a
                    // move.
                    _ if old.starts_with(new) => vec![Marker::Update(new)],
                    _ => return None,
                };
                out.extend(markers.iter().map(Marker::line));
                (awaits_header, renames) = (false, false);
                &lines[2..]
            }
            [line, rest @ ..] => {
                if line.starts_with("diff ") {
                    if std::mem::replace(&mut awaits_header, true) {
                        return None;
                    }
                } else if awaits_header {
                    renames |= line.starts_with("rename from ");
                    if line.starts_with("copy from ") || line.starts_with("old mode ") {
                        return None;
                    }
                } else if !deleting {
                    out.push((*line).to_owned());
                }
                rest
            }
        };
    }
}

fn paths<'l>(old: &'l str, new: &'l str) -> Option<(&'l str, &'l str)> {
    let path = |header: &'l str| {
        header[4..]
            .split('\t')
            .next()
            .map(str::trim)
            .filter(|path| !path.starts_with('"'))
    };
    let (old, new) = (path(old)?, path(new)?);
    let without = |path: &'l str, prefix| {
        if path == NOWHERE {
            Some(path)
        } else {
            path.strip_prefix(prefix)
        }
    };
    Some(
        without(old, "a/")
            .zip(without(new, "b/"))
            .unwrap_or((old, new)),
    )
}
