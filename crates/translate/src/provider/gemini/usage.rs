//! What a `generateContent` reply says that it used.

use std::collections::BTreeSet;

use crate::conversation::Usage;
use crate::conversation::usage::{Label, Terms, Tokens, narrowed};
use crate::json::Field;

/// The members of `usageMetadata` that we read.
pub(super) const COUNTS: [&str; 7] = [
    "promptTokenCount",
    "cachedContentTokenCount",
    "candidatesTokenCount",
    "thoughtsTokenCount",
    "toolUsePromptTokenCount",
    "serviceTier",
    "trafficType",
];
pub(super) type Counts<'a> = [Field<'a>; COUNTS.len()];

/// What the chunks so far say of a reply's usage.
#[derive(Default)]
pub(super) struct Tally {
    counted: Option<Usage>,
    tier: Label,
    tool_results: u64,
    /// Google charges once for each query, however many chunks name it.
    queries: BTreeSet<String>,
}

impl Tally {
    pub fn count(&mut self, [counts @ .., tier, traffic]: Counts<'_>) {
        if let Some(tier) = traffic.string().or_else(|| tier.string()) {
            self.tier = Label::new(&tier);
        }
        let [input, cached, answer, reasoning, tool_results] =
            counts.map(|count| count.0.and_then(|n| n.parse().ok()).unwrap_or(0));
        self.tool_results = self.tool_results.max(tool_results);
        if input > 0 {
            self.counted = Some(Usage {
                input,
                cached,
                output: u64::saturating_add(answer, reasoning),
                reasoning,
                ..Usage::default()
            });
        }
    }

    /// Takes the searches from a candidate's `groundingMetadata`.
    pub fn ground(&mut self, grounding: Field<'_>) {
        let [queries] = grounding.fields(["webSearchQueries"]);
        let queries: Vec<String> = queries.parse().unwrap_or_default();
        self.queries
            .extend(queries.into_iter().filter(|query| !query.is_empty()));
    }

    pub fn usage(&self) -> Option<Usage> {
        // The fee for a search covers what it found. What other tools return is paid as input.
        let paid_results = if self.queries.is_empty() {
            self.tool_results
        } else {
            0
        };
        let terms = Terms {
            tier: self.tier,
            searches: narrowed(self.queries.len() as u64),
            aside: Tokens {
                fresh: narrowed(paid_results),
                ..Tokens::default()
            },
            ..Terms::default()
        };
        self.counted.map(|usage| Usage { terms, ..usage })
    }
}
