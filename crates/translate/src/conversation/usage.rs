//! What a reply used, as its provider reported it or as we estimate it.

use serde_json::Value;

const BYTES_PER_TOKEN: usize = 4;

/// `input` is the whole prompt, cached part included, because Codex compacts by it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub cached: u64,
    /// The part of the prompt that was written to a cache, where that has a price of its own.
    pub cache_written: u64,
    pub output: u64,
    pub reasoning: u64,
    /// What the provider says that it charged, in US dollars.
    pub billed: Option<f64>,
    /// The provider did not give all the counts.
    pub is_estimated: bool,
}

impl Usage {
    /// From a Responses document, which both a client and a provider may deal in.
    pub(crate) fn of_response(response: &Value) -> Option<Self> {
        let count = |place| response["usage"].pointer(place).and_then(Value::as_u64);
        Some(Self {
            input: count("/input_tokens")?,
            cached: count("/input_tokens_details/cached_tokens").unwrap_or(0),
            cache_written: count("/input_tokens_details/cache_write_tokens").unwrap_or(0),
            output: count("/output_tokens").unwrap_or(0),
            reasoning: count("/output_tokens_details/reasoning_tokens").unwrap_or(0),
            billed: billed_in(&response["usage"]),
            is_estimated: false,
        })
    }

    /// Fills in what is missing. The output of a reply that broke off was last counted too early.
    pub(crate) fn completed(mut self, input: u64, output_bytes: usize, is_whole: bool) -> Self {
        if self.input == 0 {
            self.input = input;
            self.is_estimated = true;
        }
        let output = tokens_in(output_bytes);
        if output > self.output && (self.output == 0 || !is_whole) {
            self.output = output;
            self.is_estimated = true;
        }
        self
    }
}

pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// The charge in a `usage` object, as OpenRouter, Perplexity, DeepInfra or xAI states it.
pub(crate) fn billed_in(usage: &Value) -> Option<f64> {
    let amount = |place: &str| {
        usage
            .pointer(place)?
            .as_f64()
            .filter(|amount| *amount >= 0.0)
    };
    let in_dollars = ["/cost", "/cost/total_cost", "/estimated_cost"]
        .into_iter()
        .find_map(amount);
    let charged = in_dollars.or_else(|| Some(amount("/cost_in_usd_ticks")? / 1e10))?;
    // With the user's own key, a router charges only its fee, and the model's maker the rest.
    let by_the_maker =
        amount("/cost_details/upstream_inference_cost").filter(|_| usage["is_byok"] == true);
    Some(charged + by_the_maker.unwrap_or(0.0))
}
