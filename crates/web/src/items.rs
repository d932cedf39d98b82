//! The items of a transcript.

use std::path::Path;

use crossdex_session::{
    Content, Item, Tool, ToolStatus, Turn, TurnStatus, change_verb, diff_lines, tools, visible,
    without_hints,
};
use maud::{Markup, html};
use serde_json::Value;

use crate::format::duration;
use crate::markdown::markdown;

/// Of each end of a long output. `crossdex sessions logs` has all of it.
const LONGEST_OUTPUT: usize = 16 << 10;
const LINES_SHOWN_UNASKED: usize = 12;

/// The kinds that can hold no script.
const PICTURES: [&str; 4] = ["png", "jpeg", "gif", "webp"];

/// How much of an item is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Length {
    /// All so far, and in such a way that more text changes only the end of the HTML.
    Growing,
    Whole,
    Shortened,
}

pub(crate) fn item(item: &Item, workspace: &Path, length: Length) -> Markup {
    html! {
        @match &item.content {
            Content::User { text, images, .. } => (said_by_user(text, images)),
            Content::Message { text } => {
                div.message.prose { (markdown(text)) }
                @if length != Length::Growing { details.source { summary { "Source" } pre tabindex="0" { (text) } } }
            },
            Content::Reasoning { text } => @if !text.trim().is_empty() {
                details.reasoning { summary { "Reasoning" } div.prose { (markdown(text)) } }
            },
            Content::Notice { text } => p.notice { (without_hints(text)) },
            Content::Tool(tool) => @match tool.changes() {
                Some(changes) => @for change in changes { (file_change(change, tool, workspace)) },
                None => (call(tool, length)),
            },
        }
    }
}

/// Any other address could make the page load something.
pub(crate) fn is_picture(url: &str) -> bool {
    PICTURES
        .iter()
        .any(|kind| url.starts_with(&format!("data:image/{kind};base64,")))
}

pub(crate) fn said_by_user(text: &str, images: &[String]) -> Markup {
    html! {
        div.user {
            (text)
            @for url in images {
                @if is_picture(url) { img src=(url) alt="An attached image"; } @else { " " span.badge { "image" } }
            }
        }
    }
}

pub(crate) fn ending(turn: &Turn) -> Markup {
    html! {
        @match turn.status {
            TurnStatus::Failed => p.notice.bad { "The turn failed: " (without_hints(turn.error.as_deref().unwrap_or_default())) },
            TurnStatus::Interrupted => p.notice { "Interrupted" },
            TurnStatus::Running | TurnStatus::Completed => {},
        }
    }
}

/// Without the shell that only wraps it.
pub(crate) fn script(command: &str) -> String {
    let shells = ["sh", "bash", "zsh"]
        .map(|name| {
            [
                name.to_owned(),
                format!("/bin/{name}"),
                format!("/usr/bin/{name}"),
            ]
        })
        .concat();
    let command = visible::all(command);
    match shlex::split(&command).as_deref() {
        Some([shell, flag, script])
            if shells.contains(shell) && ["-c", "-lc"].contains(&flag.as_str()) =>
        {
            script.clone()
        }
        _ => command.into_owned(),
    }
}

fn call(tool: &Tool, length: Length) -> Markup {
    let command = tool.input["command"]
        .as_str()
        .filter(|_| tool.name == tools::COMMAND)
        .map(script);
    let mcp = tool.input["server"]
        .as_str()
        .zip(tool.input["tool"].as_str())
        .map(|(server, name)| format!("{server}.{name}"));
    let output = if length == Length::Shortened {
        &shortened(&tool.output)
    } else {
        &tool.output
    };
    let output = anstream::adapter::strip_str(output).to_string();
    let is_open =
        tool.status != ToolStatus::Completed || output.lines().count() <= LINES_SHOWN_UNASKED;
    html! {
        details.card open[is_open] {
            summary {
                @match &command {
                    Some(command) => code.command { (command) },
                    None => code { (mcp.as_ref().unwrap_or(&tool.name)) },
                }
                (status(tool))
            }
            @if command.is_none() && !tool.input.is_null() {
                pre tabindex="0" { (shortened(&format!("{:#}", tool.input.get("arguments").unwrap_or(&tool.input)))) }
            }
            @if !output.trim().is_empty() { pre tabindex="0" { (output.trim_end()) } }
        }
    }
}

fn status(tool: &Tool) -> Markup {
    html! {
        @match (tool.status, tool.exit_code) {
            (ToolStatus::Running, _) => span.state.working { "running" },
            (ToolStatus::Waiting, _) => span.state.waiting { "needs approval" },
            (ToolStatus::Declined, _) => span.state.bad { "declined" },
            (ToolStatus::Failed, Some(code)) => span.state.bad { "exit " (code) },
            (ToolStatus::Failed, None) => span.state.bad { "failed" },
            (ToolStatus::Completed, _) => span.state.good { (tool.duration_ms.filter(|ms| *ms > 0).map_or("done".to_owned(), duration)) },
        }
    }
}

pub(crate) fn change_heading(change: &Value, workspace: &Path) -> Markup {
    let path = change["path"].as_str().unwrap_or_default();
    let lines = diff_lines(change);
    let count = |sign| lines.iter().filter(|line| line.starts_with(sign)).count() as u64;
    html! {
        @if let verb @ ("delete" | "overwrite") = change_verb(change) { span.state.bad { (verb) } " " }
        code { (relative(path, workspace)) @if let Some(to) = change["move_to"].as_str() { " → " (relative(to, workspace)) } }
        " " (counts(count('+'), count('-')))
    }
}

/// Whole, since it may be about to be approved.
fn file_change(change: &Value, tool: &Tool, workspace: &Path) -> Markup {
    html! {
        details.card.proposed[tool.status == ToolStatus::Running] open {
            summary {
                (change_heading(change, workspace))
                @if tool.status == ToolStatus::Running { span.state { "proposed" } } @else { (status(tool)) }
            }
            (diff(diff_lines(change)))
        }
    }
}

pub(crate) fn diff(lines: impl IntoIterator<Item = String>) -> Markup {
    html! {
        pre.diff tabindex="0" {
            @for line in lines {
                @match line.chars().next() {
                    Some('+') => ins { (line) },
                    Some('-') => del { (line) },
                    Some('@') => span.hunk { (line) },
                    _ => span { (line) },
                }
            }
        }
    }
}

pub(crate) fn counts(added: u64, removed: u64) -> Markup {
    html! { span.counts { ins { "+" (added) } " " del { "−" (removed) } } }
}

fn relative(path: &str, workspace: &Path) -> String {
    visible::all(
        Path::new(path)
            .strip_prefix(workspace)
            .ok()
            .and_then(Path::to_str)
            .unwrap_or(path),
    )
    .into_owned()
}

fn shortened(text: &str) -> String {
    let boundary = |near: usize| {
        (0..=near)
            .rev()
            .find(|at| text.is_char_boundary(*at))
            .unwrap_or(0)
    };
    match text.len().checked_sub(2 * LONGEST_OUTPUT) {
        Some(left_out @ 1..) => {
            let start = &text[..boundary(LONGEST_OUTPUT)];
            let end = &text[boundary(text.len() - LONGEST_OUTPUT)..];
            format!("{start}\n[{left_out} bytes are left out here]\n{end}")
        }
        _ => text.to_owned(),
    }
}
