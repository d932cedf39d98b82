//! Times and numbers as the page shows them.

use crossdex_session::{Time, Tokens};
use maud::{Markup, html};

pub(crate) fn ago(time: Time) -> Markup {
    let words = match Time::now().0.saturating_sub(time.0) / 60_000 {
        0 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..1440 => format!("{} h ago", minutes / 60),
        minutes => format!("{} d ago", minutes / 1440),
    };
    html! { time datetime=(time) title=(time) { (words) } }
}

/// As in 950, 12.4k and 3.1M.
pub(crate) fn short(count: f64) -> String {
    let scaled = [(1e9, "B"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(size, _)| count >= *size);
    scaled.map_or(format!("{count:.0}"), |(size, unit)| {
        format!("{:.1}{unit}", count / size).replace(".0", "")
    })
}

/// As in 1,234,567.
pub(crate) fn in_groups(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", in_groups(count / 1000), count % 1000),
    }
}

pub(crate) fn duration(ms: u64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{:.1} s", ms as f64 / 1e3),
        _ => format!("{} min {} s", ms / 60_000, ms / 1000 % 60),
    }
}

/// As a percentage of the input.
pub(crate) fn cache_hits(tokens: Tokens) -> Option<f64> {
    (tokens.input_tokens > 0).then(|| {
        (100.0 * tokens.cached_input_tokens as f64 / tokens.input_tokens as f64).min(100.0)
    })
}
