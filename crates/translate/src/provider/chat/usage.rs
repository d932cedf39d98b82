//! Token counts, in the spellings that providers use.

use serde_json::Value;

use crate::conversation::Usage;
use crate::conversation::usage::{Label, Terms, billed_in, narrowed, searches_in};
use crate::json::Field;

/// What the chunks so far say of a reply's usage.
#[derive(Default)]
pub(super) struct Tally {
    counted: Option<Usage>,
    tier: Label,
    /// The last chunk with output had counts too, or they came after it.
    is_up_to_date: bool,
    is_in_counted_chunk: bool,
}

impl Tally {
    /// Begins a chunk.
    pub fn chunk(&mut self, tier: Field<'_>) {
        self.is_in_counted_chunk = false;
        if let Some(tier) = tier.string() {
            self.tier = Label::new(&tier);
        }
    }

    pub fn count(&mut self, counts: Field<'_>) {
        let counts = counts.parse().filter(Value::is_object);
        if let Some(usage) = counts.as_ref().and_then(read) {
            self.counted = Some(usage);
            self.is_up_to_date = true;
            self.is_in_counted_chunk = true;
        }
    }

    pub fn note_output(&mut self) {
        self.is_up_to_date = self.is_in_counted_chunk;
    }

    /// Whether output would now leave the counts behind.
    pub fn is_up_to_date(&self) -> bool {
        self.is_up_to_date
    }

    pub fn usage(&self, has_finish_reason: bool) -> Option<Usage> {
        let mut usage = self.counted?;
        usage.is_final = has_finish_reason && self.is_up_to_date;
        if usage.terms.tier.as_str().is_empty() {
            usage.terms.tier = self.tier;
        }
        Some(usage)
    }
}

fn read(usage: &Value) -> Option<Usage> {
    let count = |paths: &[&str]| {
        paths
            .iter()
            .find_map(|path| number_in(usage.pointer(path)?))
            .map(|count| count as u64)
    };

    let output = count(&["/completion_tokens", "/output_tokens"]).unwrap_or(0);
    let rest_of_the_total = || Some(count(&["/total_tokens"])?.saturating_sub(output));
    let input = count(&["/prompt_tokens", "/input_tokens"])
        .or_else(rest_of_the_total)
        .unwrap_or(0);
    let cached = count(&[
        "/prompt_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
        "/num_cached_tokens",
        "/prompt_token_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/cache_read_input_tokens",
        "/cachedContentTokenCount",
    ]);
    let reasoning = count(&[
        "/completion_tokens_details/reasoning_tokens",
        "/reasoning_tokens",
    ]);
    // xAI and Gemini count reasoning beside the completion, which shows in the total.
    let beside = count(&["/total_tokens"])
        .filter(|_| input > 0)
        .unwrap_or(0)
        .saturating_sub(input.saturating_add(output));
    let output = output.saturating_add(beside);
    let reasoning = reasoning.unwrap_or(beside).min(output);
    let cached = cached.unwrap_or(0).min(input);
    let written = count(&[
        "/prompt_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_creation_input_tokens",
        "/cache_creation_input_tokens",
    ]);
    let cache_written = written.unwrap_or(0).min(input - cached);
    let written_for_long = count(&[
        "/prompt_tokens_details/cache_write_tokens_details/ttl_12h_tokens",
        "/prompt_tokens_details/cache_creation_token_details/ephemeral_1h_input_tokens",
        "/cache_creation/ephemeral_1h_input_tokens",
    ]);
    let tier = ["/service_tier", "/extra_properties/google/traffic_type"]
        .into_iter()
        .find_map(|place| usage.pointer(place)?.as_str());
    let terms = Terms {
        tier: Label::new(tier.unwrap_or_default()),
        long_cache_written: written_for_long.unwrap_or(0),
        searches: narrowed(searches_in(usage).unwrap_or(0)),
        ..Terms::default()
    };
    let billed = billed_in(usage);
    (input > 0 || output > 0 || billed.is_some()).then_some(Usage {
        input,
        cached,
        cache_written,
        output,
        reasoning,
        billed,
        terms,
        ..Usage::default()
    })
}

fn number_in(count: &Value) -> Option<f64> {
    count.as_f64().or_else(|| count.as_str()?.parse().ok())
}
