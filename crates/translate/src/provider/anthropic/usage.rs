//! What a Messages reply says that it used.

use serde_json::Value;

use crate::conversation::Usage;
use crate::conversation::usage::{
    Label, SecondModel, Terms, Tokens, billed_in, narrowed, searches_in,
};

const PLACES: [&str; 6] = [
    "/input_tokens",
    "/cache_read_input_tokens",
    "/cache_creation_input_tokens",
    "/cache_creation/ephemeral_1h_input_tokens",
    "/output_tokens",
    "/output_tokens_details/thinking_tokens",
];

/// What the events so far say of a reply's usage.
#[derive(Default)]
pub(super) struct Tally {
    /// In the order of `PLACES`.
    counts: [u64; PLACES.len()],
    billed: Option<f64>,
    /// The speed and the service tier. Both at once have a rate of their own.
    tiers: [Label; 2],
    terms: Terms,
}

impl Tally {
    /// Counts are totals so far, and `input_tokens` leaves out the cache.
    pub fn count(&mut self, usage: &Value) {
        for (known, count) in self.counts.iter_mut().zip(counts_in(usage)) {
            if count > 0 {
                *known = count;
            }
        }
        self.billed = billed_in(usage).or(self.billed);
        for (label, name) in self.tiers.iter_mut().zip(["speed", "service_tier"]) {
            *label = usage[name].as_str().map_or(*label, Label::new);
        }
        self.terms.tier = match self.tiers.each_ref().map(Label::as_str) {
            [speed, ""] => Label::new(speed),
            ["" | "standard", tier] | [tier, "standard"] => Label::new(tier),
            [speed, tier] => Label::new(&format!("{speed}+{tier}")),
        };
        if let Some(place) = usage["inference_geo"].as_str() {
            self.terms.is_regional = !["", "global", "not_available"].contains(&place);
        }
        if let Some(searches) = searches_in(usage) {
            self.terms.searches = self.terms.searches.max(narrowed(searches));
        }
        if let Some(iterations) = usage["iterations"].as_array() {
            self.count_iterations(iterations);
        }
    }

    /// The counts at the top cover only the messages of the model that answered.
    fn count_iterations(&mut self, iterations: &[Value]) {
        let stand_in = iterations
            .iter()
            .rfind(|step| step["type"] == "fallback_message")
            .map(|step| &step["model"]);
        let second_model = |model: &Value| SecondModel {
            id: Label::new(model.as_str().unwrap_or_default()),
            aside: Tokens::default(),
            has_answered: stand_in.is_some(),
        };
        let mut aside = Tokens::default();
        let mut second = stand_in.map(second_model);
        for step in iterations {
            let tokens = tokens_in(step);
            match step["type"].as_str() {
                Some("fallback_message") => {}
                // A model that declined is paid only if it had begun to write.
                Some("message") => {
                    if stand_in.is_some_and(|model| *model != step["model"]) && tokens.output > 0 {
                        aside = aside.plus(tokens);
                    }
                }
                _ if step["model"].is_string() => {
                    let adviser = second_model(&step["model"]);
                    let second = second.get_or_insert(adviser);
                    second.aside = second.aside.plus(tokens);
                    self.terms.has_other_work |= second.id != adviser.id;
                }
                _ => aside = aside.plus(tokens),
            }
        }
        self.terms.aside = aside;
        self.terms.second_model = second;
    }

    pub fn usage(&self) -> Option<Usage> {
        let [
            fresh,
            cached,
            cache_written,
            long_cache_written,
            output,
            reasoning,
        ] = self.counts;
        let input = fresh.saturating_add(cached).saturating_add(cache_written);
        let has_counts = input > 0 || output > 0 || self.terms.aside != Tokens::default();
        has_counts.then_some(Usage {
            input,
            cached,
            cache_written,
            output,
            reasoning,
            billed: self.billed,
            terms: Terms {
                long_cache_written,
                ..self.terms
            },
            ..Usage::default()
        })
    }
}

fn counts_in(usage: &Value) -> [u64; PLACES.len()] {
    PLACES.map(|place| usage.pointer(place).and_then(Value::as_u64).unwrap_or(0))
}

fn tokens_in(step: &Value) -> Tokens {
    let [fresh, cached, written, long_cache_written, output, _] = counts_in(step).map(narrowed);
    Tokens {
        fresh,
        cached,
        cache_written: written.saturating_sub(long_cache_written),
        long_cache_written,
        output,
    }
}
