//! A call's output and exit code, from wherever its agent puts them.

use serde_json::Value;

const OVERLAP: usize = 200;
const EXIT_CODES: [&str; 4] = [
    "/rawOutput/metadata/exit",
    "/rawOutput/exit_code",
    "/rawOutput/exitCode",
    "/_meta/terminal_exit/exit_code",
];

pub(super) fn exit_code(call: &Value) -> Option<i64> {
    EXIT_CODES
        .iter()
        .find_map(|place| call.pointer(place)?.as_i64())
}

pub(super) fn text_in(call: &Value) -> String {
    let parts = call["content"].as_array().into_iter().flatten();
    parts
        .filter_map(|part| part["content"]["text"].as_str())
        .collect::<Vec<_>>()
        .join("\n")
}

/// What its content shows. Until a command has printed something, that may be its description.
pub(super) fn so_far(call: &Value) -> String {
    let text = text_in(call);
    if call["rawInput"]["description"] == text {
        String::new()
    } else {
        unfenced(&text).to_owned()
    }
}

/// A command's content may be a report for the model, so the plain output comes first.
pub(super) fn whole(call: &Value) -> String {
    let raw = &call["rawOutput"];
    let streams = ["stdout", "stderr"]
        .map(|stream| raw[stream].as_str().unwrap_or_default())
        .concat();
    let plain = raw["output"].as_str().map_or(streams, str::to_owned);
    let mut places = [
        so_far(call),
        plain,
        raw.as_str().unwrap_or_default().to_owned(),
    ];
    if call["kind"] == "execute" && raw["output"] == "" {
        return String::new();
    } else if call["kind"] == "execute" {
        places.swap(0, 1);
    }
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
        let inside = rest
            .trim_end()
            .strip_suffix(fence)
            .filter(|_| fence.len() >= 3)?;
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
