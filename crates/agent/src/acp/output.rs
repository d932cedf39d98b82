//! A call's output and exit code, from wherever its agent puts them.

use super::tool_call::ToolCall;

const OVERLAP: usize = 200;

pub(super) fn exit_code(call: &ToolCall) -> Option<i64> {
    let output = call.output();
    let of_terminal = call.terminal.exit.as_ref().and_then(|exit| exit.code);
    let places = [
        output.metadata.exit,
        output.exit_code_in_snake_case,
        output.exit_code,
        of_terminal,
    ];
    places.into_iter().flatten().next()
}

/// What its content shows. Until a command has printed something, that may be its description.
pub(super) fn so_far(call: &ToolCall) -> String {
    let text = call.text();
    if call.input().description.as_ref() == Some(&text) {
        String::new()
    } else {
        unfenced(&text).to_owned()
    }
}

/// A command's content may be a report for the model, so the plain output comes first.
pub(super) fn whole(call: &ToolCall) -> String {
    let known = call.output();
    let is_command = call.is_of_kind("execute");
    if is_command && known.output.as_deref() == Some("") {
        return String::new();
    }
    let plain = known.output.unwrap_or(known.stdout + &known.stderr);
    let bare = call.raw_output.as_ref().and_then(|raw| raw.as_str());
    let bare = bare.unwrap_or_default().to_owned();
    let places = if is_command {
        [plain, so_far(call), bare]
    } else {
        [so_far(call), plain, bare]
    };
    let output = places
        .into_iter()
        .find(|text| !text.is_empty())
        .unwrap_or_default();
    // Some agents pad a terminal's lines with spaces.
    output
        .split('\n')
        .map(|line| line.trim_end_matches(' '))
        .collect::<Vec<_>>()
        .join("\n")
}

fn unfenced(text: &str) -> &str {
    let inside = || {
        let (opening, rest) = text.split_once('\n')?;
        let fence = &opening[..opening.len() - opening.trim_start_matches('`').len()];
        if fence.len() < 3 {
            return None;
        }
        let inside = rest.trim_end().strip_suffix(fence)?;
        (!inside.contains(fence)).then(|| inside.strip_suffix('\n').unwrap_or(inside))
    };
    inside().unwrap_or(text)
}

/// Each update has the whole output so far, or once that is long, its end.
pub(super) fn continuation<'o>(streamed: &str, output: &'o str) -> &'o str {
    let tail = streamed
        .char_indices()
        .rev()
        .take(OVERLAP)
        .last()
        .map_or("", |(at, _)| &streamed[at..]);
    output
        .strip_prefix(streamed)
        .or_else(|| Some(output.rsplit_once(tail)?.1))
        .unwrap_or(output)
}
