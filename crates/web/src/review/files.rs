//! A diff's files: their list, a card for each, and what a card holds.

use axum::extract::{Path, Query};
use crossdex_session::{Diff, DiffScope, FileDiff, Session, SessionId, visible};
use maud::{Markup, html};
use serde::Deserialize;

use super::patch;
use crate::heading::route;
use crate::items::{counts, is_picture};
use crate::state::{Hosted, Reply, invalid, off_thread};

/// A larger change starts folded.
const LINES_SHOWN_UNASKED: u64 = 500;
const BYTES_SHOWN_UNASKED: usize = 64 << 10;
const LINE_SHOWN_UNASKED: usize = 5000;
const FILES_LISTED_UNASKED: std::ops::RangeInclusive<usize> = 4..=40;
/// By name alone, since a job could mark its own files in the repository.
const GENERATED: [&str; 13] = [
    ".lock",
    ".lockb",
    "-lock.json",
    "-lock.yaml",
    "go.sum",
    ".min.js",
    ".min.css",
    ".js.map",
    ".css.map",
    ".pb.go",
    "_pb2.py",
    ".snap",
    ".g.dart",
];

fn mode_in_words(mode: &str) -> &str {
    match mode {
        "100644" => "plain",
        "100755" => "executable",
        "120000" => "link",
        "160000" => "submodule",
        other => other,
    }
}

fn is_generated(file: &FileDiff) -> bool {
    GENERATED.iter().any(|end| file.path.ends_with(end))
}

fn is_huge(file: &FileDiff) -> bool {
    file.added + file.removed > LINES_SHOWN_UNASKED
}

fn heading(file: &FileDiff, diff: &Diff) -> Markup {
    let [before, after] = [&file.before, &file.after]
        .map(|version| version.as_ref().map(|version| mode_in_words(&version.mode)));
    html! {
        code { (visible::all(&file.paths())) }
        span.kinds {
            @if [&diff.conflicts, &diff.marked, &diff.unchosen].iter().any(|paths| paths.contains(&file.path)) { span.state.bad { "conflict" } }
            @if before.is_none() { span.state.good { "added" } }
            @if after.is_none() { span.state.bad { "deleted" } }
            @if file.old_path.is_some() { span.state.working { "renamed" } }
            @match (before, after) {
                (Some(before), Some(after)) if before != after => span.state.waiting { "mode: " (before) " → " (after) },
                (_, Some(mode @ ("link" | "submodule"))) | (None, Some(mode @ "executable")) => span.state { (mode) },
                _ => {},
            }
            @if file.is_binary { span.state { "binary" } } @else { (counts(file.added, file.removed)) }
            @if is_generated(file) { span.state { "generated" } }
        }
    }
}

pub(super) fn all(session: &Session, diff: &Diff) -> Markup {
    let files = &diff.files;
    if files.is_empty() {
        let is_told_above = session.is_merged || !diff.unchosen.is_empty();
        return html! { @if !is_told_above { p { "No file has changed." } } };
    }
    let sum = |count: fn(&FileDiff) -> u64| files.iter().map(count).sum();
    let id = |place| format!("file-{}-{place}", session.session_id);
    html! {
        details.card.files open[FILES_LISTED_UNASKED.contains(&files.len())] {
            summary { strong { (files.len()) @if files.len() == 1 { " file" } @else { " files" } } (counts(sum(|file| file.added), sum(|file| file.removed))) }
            ul { @for (place, file) in files.iter().enumerate() { li { button.plain type="button" data-jump=(id(place)) { (heading(file, diff)) } } } }
        }
        @for (place, file) in files.iter().enumerate() {
            @let [before, after] = [&file.before, &file.after].map(|version| version.as_ref().map_or("none".to_owned(), |version| format!("{}:{:.12}", version.mode, version.id)));
            div.file id=(id(place)) tabindex="-1" data-path=(file.path) data-version={ (before) ".." (after) } {
                details.card open[!is_huge(file) && !is_generated(file)] {
                    summary { (heading(file, diff)) }
                    div data-lines=(file.added + file.removed) data-load={ (route(session, "file")) "?from=" (diff.from) "&tree=" (diff.tree) "&file=" (place) } {}
                }
                label.viewed.choice { input type="checkbox" aria-label={ "Viewed " (file.path) }; "Viewed" }
            }
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Wanted {
    from: String,
    tree: String,
    file: usize,
    #[serde(default)]
    whole: bool,
}

pub(crate) async fn one(
    host: Hosted,
    Path(id): Path<SessionId>,
    Query(wanted): Query<Wanted>,
) -> Reply<String> {
    let scope = DiffScope {
        from: Some(wanted.from.clone()),
        tree: Some(wanted.tree.clone()),
        file: Some(wanted.file),
        ..DiffScope::default()
    };
    let file = host
        .sessions
        .diff(id, scope)
        .await?
        .files
        .pop()
        .ok_or_else(|| invalid("There is no such file."))?;
    let is_long = file.patch.len() > BYTES_SHOWN_UNASKED
        || file
            .patch
            .lines()
            .any(|line| line.len() > LINE_SHOWN_UNASKED);
    // One that started folded has been asked for already.
    if is_long && !wanted.whole && !is_huge(&file) && !is_generated(&file) {
        let fold = html! {
            details.long {
                summary { "Its lines are very long. Show all " (file.patch.len() >> 10) " KiB" }
                div data-load={ "ui/sessions/" (id) "/file?from=" (wanted.from) "&tree=" (wanted.tree) "&file=" (wanted.file) "&whole=true" } {}
            }
        };
        return Ok(fold.0);
    }
    Ok(off_thread(move || content(&file).0).await?)
}

fn content(file: &FileDiff) -> Markup {
    let [before, after] = [&file.before, &file.after].map(Option::as_ref);
    html! {
        @if before.map(|version| &version.id) == after.map(|version| &version.id) {
            p.empty { "Its content is the same." }
        } @else if file.is_binary {
            div.columns.pictures {
                @for (words, version) in [("Before", before), ("After", after)] {
                    figure {
                        figcaption { (words) }
                        @match version.map(|version| version.picture.as_ref().filter(|url| is_picture(url))) {
                            Some(Some(url)) => img src=(url) alt={ (words) ": " (file.path) };,
                            Some(None) => "Binary content, which cannot be shown.",
                            None => "There is no such file.",
                        }
                    }
                }
            }
        } @else if file.patch.is_empty() {
            p.empty.bad { "The change is over 8 MiB, and cannot be shown." }
        } @else if file.added + file.removed == 0 {
            p.empty { "The file is empty." }
        } @else {
            (patch::lines(&file.path, &file.patch))
        }
    }
}
