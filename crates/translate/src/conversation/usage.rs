//! What a reply used, as its provider reported it or as we estimate it.

use std::fmt;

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
    /// The counts came with the end of the reply, so they cover all of it.
    pub is_final: bool,
    pub terms: Terms,
}

/// What a reply states, beside its counts, that bears on its price.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Terms {
    /// The service tier or speed, in the provider's word. Empty if it names none.
    pub tier: Label,
    /// It was processed in a region of the client's choice.
    pub is_regional: bool,
    /// The part of `cache_written` that is kept for the longer of two lifetimes.
    pub long_cache_written: u64,
    /// Web searches that the provider ran.
    pub searches: u32,
    /// What the model used outside the counts, as for a compaction.
    pub aside: Tokens,
    pub second_model: Option<SecondModel>,
    /// The provider did work that none of these describe, such as making an image.
    pub has_other_work: bool,
}

/// A model that the provider brought in beside the one that was asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SecondModel {
    pub id: Label,
    /// What it used outside the counts, as an adviser.
    pub aside: Tokens,
    /// It wrote the reply, so the counts are its own.
    pub has_answered: bool,
}

/// Tokens by their rates. No count includes another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    pub fresh: u32,
    pub cached: u32,
    pub cache_written: u32,
    pub long_cache_written: u32,
    pub output: u32,
}

impl Tokens {
    #[must_use]
    pub(crate) fn plus(self, more: Self) -> Self {
        Self {
            fresh: self.fresh.saturating_add(more.fresh),
            cached: self.cached.saturating_add(more.cached),
            cache_written: self.cache_written.saturating_add(more.cache_written),
            long_cache_written: self
                .long_cache_written
                .saturating_add(more.long_cache_written),
            output: self.output.saturating_add(more.output),
        }
    }

    /// As the usage of a call of its own.
    pub fn usage(self) -> Usage {
        let cache_written = u64::from(self.cache_written) + u64::from(self.long_cache_written);
        Usage {
            input: u64::from(self.fresh) + u64::from(self.cached) + cache_written,
            cached: self.cached.into(),
            cache_written,
            output: self.output.into(),
            terms: Terms {
                long_cache_written: self.long_cache_written.into(),
                ..Terms::default()
            },
            ..Usage::default()
        }
    }
}

/// A short name from a provider, held in place so that a usage can be copied.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Label([u8; 32]);

impl Label {
    /// In lower case, without what is not printable ASCII, and cut to fit.
    pub(crate) fn new(name: &str) -> Self {
        let mut label = Self::default();
        let printable = name.bytes().filter(u8::is_ascii_graphic);
        for (place, byte) in label.0.iter_mut().zip(printable) {
            *place = byte.to_ascii_lowercase();
        }
        label
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0)
            .unwrap_or_default()
            .trim_end_matches('\0')
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl Usage {
    /// From a Responses document, which both a client and a provider may deal in.
    pub(crate) fn of_response(response: &Value) -> Option<Self> {
        let count = |place| response["usage"].pointer(place).and_then(Value::as_u64);
        let input = count("/input_tokens")?;
        let items = response["output"].as_array().map_or(&[][..], Vec::as_slice);
        let listed_searches = items.iter().filter(|item| is_paid_search(item)).count();
        let searches = response["tool_usage"]["web_search"]["num_requests"]
            .as_u64()
            .or_else(|| searches_in(&response["usage"]))
            .unwrap_or(listed_searches as u64);
        let terms = Terms {
            tier: Label::new(response["service_tier"].as_str().unwrap_or_default()),
            long_cache_written: count(
                "/input_tokens_details/cache_write_tokens_details/ttl_12h_tokens",
            )
            .unwrap_or(0),
            searches: narrowed(searches),
            has_other_work: items.iter().any(is_other_paid_work),
            ..Terms::default()
        };
        Some(Self {
            input,
            cached: count("/input_tokens_details/cached_tokens").unwrap_or(0),
            cache_written: count("/input_tokens_details/cache_write_tokens").unwrap_or(0),
            output: count("/output_tokens").unwrap_or(0),
            reasoning: count("/output_tokens_details/reasoning_tokens").unwrap_or(0),
            billed: billed_in(&response["usage"]),
            terms,
            ..Self::default()
        })
    }

    /// Fills in what is missing. The output of a reply that broke off was last counted too early.
    pub(crate) fn completed(mut self, input: u64, output_bytes: usize, is_whole: bool) -> Self {
        // A reply that is nothing but a compaction has all its counts aside.
        if is_whole && self.terms.aside != Tokens::default() {
            return self;
        }
        if self.input == 0 {
            self.input = input;
            self.is_estimated = true;
        }
        let output = tokens_in(output_bytes);
        if output > self.output && (self.output == 0 || !(is_whole || self.is_final)) {
            self.output = output;
            self.is_estimated = true;
        }
        self
    }
}

/// Whether an item of a Responses reply is a search. Opening a page and looking in one are free.
pub(crate) fn is_paid_search(item: &Value) -> bool {
    item["type"] == "web_search_call"
        && item["status"] != "failed"
        && item["action"]["type"]
            .as_str()
            .is_none_or(|action| action == "search")
}

fn is_other_paid_work(item: &Value) -> bool {
    matches!(
        item["type"].as_str(),
        Some("image_generation_call" | "code_interpreter_call" | "file_search_call")
    )
}

/// The searches in a `usage` object, as Anthropic, OpenRouter, xAI, Perplexity or Alibaba counts them.
pub(crate) fn searches_in(usage: &Value) -> Option<u64> {
    let places = [
        "/server_tool_use/web_search_requests",
        "/server_tool_use_details/web_search_requests",
        "/server_side_tool_usage_details/web_search_calls",
        "/prompt_tokens_details/web_search_requests",
        "/num_search_queries",
        "/plugins/search/count",
    ];
    places
        .into_iter()
        .find_map(|place| usage.pointer(place)?.as_u64())
}

pub(crate) fn narrowed(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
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
