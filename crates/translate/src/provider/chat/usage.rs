//! Token counts, in the spellings that providers use.

use serde_json::Value;

use crate::conversation::Usage;
use crate::conversation::usage::billed_in;

pub(super) fn read(usage: &Value) -> Option<Usage> {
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
        "/cache_creation_input_tokens",
    ]);
    let cache_written = written.unwrap_or(0).min(input - cached);
    let billed = billed_in(usage);
    (input > 0 || output > 0 || billed.is_some()).then_some(Usage {
        input,
        cached,
        cache_written,
        output,
        reasoning,
        billed,
        is_estimated: false,
    })
}

fn number_in(count: &Value) -> Option<f64> {
    count.as_f64().or_else(|| count.as_str()?.parse().ok())
}
