//! A call at the very end of the reasoning. A server leaves it there if it misses the reasoning's end.

use super::leak_formats::{self, OPENERS};
use super::think::CLOSER;
use crate::conversation::Toolbox;
use crate::conversation::delta::WireCall;

/// Each parse may read the rest of the text.
const MOST_PARSES: usize = 64;

/// The reasoning from its first `<` on. Most has none, and then nothing is kept.
#[derive(Default)]
pub(super) struct LastThought(String);

impl LastThought {
    pub fn push(&mut self, text: &str) {
        if !self.0.is_empty() {
            self.0 += text;
        } else if let Some(start) = text.find('<') {
            self.0 += &text[start..];
        }
    }

    /// Markup with any words after it is a draft, and gives none.
    pub fn calls(&self, tools: &Toolbox) -> Vec<WireCall> {
        let text = self.0.trim_end().trim_end_matches(CLOSER).trim_end();
        let starts = text.rmatch_indices('<').map(|(start, _)| &text[start..]);
        let tails = starts.filter(|tail| OPENERS.iter().any(|opener| tail.starts_with(opener)));
        let whole = tails.take(MOST_PARSES).filter_map(|tail| {
            leak_formats::parse(tail, tools).filter(|(_, length)| *length == tail.len())
        });
        whole.last().map(|(calls, _)| calls).unwrap_or_default()
    }
}
