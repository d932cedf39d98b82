//! What a reply costs: its tokens at their rates, and the fees for what the provider did beside.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossdex_translate::Usage;
use serde::Deserialize;
use serde_json::Value;

/// What is taken for a search that has no known fee. It is the fee of OpenAI and of Anthropic.
const USUAL_SEARCH_FEE: f64 = 0.01;
/// What a long cache with no known rate is taken to cost, as a multiple of the short one.
const USUAL_LONG_CACHE_FACTOR: f64 = 2.0;

/// All that is known of what a model costs.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct Price {
    usual: Rates,
    more: Option<Arc<More>>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Rates {
    input: f64,
    output: f64,
    /// The rate of input, if these two are not given.
    cached: Option<f64>,
    cache_write: Option<f64>,
    long_cache_write: Option<f64>,
    /// The rate of output, if it is not given.
    reasoning: Option<f64>,
}

/// The parts of a price beside the usual rates.
#[derive(Debug, Default, PartialEq)]
struct More {
    bands: Vec<Band>,
    /// The tiers that cost a multiple of the standard one.
    factors: BTreeMap<String, f64>,
    /// The multiple for processing in a chosen region.
    regional: Option<f64>,
    search: Option<SearchFee>,
}

/// The rates on one tier, for a prompt of more than so many tokens. The standard tier's name is empty.
#[derive(Debug, PartialEq)]
struct Band {
    tier: String,
    above: u64,
    rates: Rates,
}

/// In US dollars.
#[derive(Clone, Copy, Debug, PartialEq)]
enum SearchFee {
    EachSearch(f64),
    /// Once, for a reply that searched at all.
    EachReply(f64),
    /// The model searches for every reply, and does not say so.
    Always(f64),
}

/// A price as the config file has it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    input: Amount,
    output: Amount,
    cached: Option<Amount>,
    cache_write: Option<Amount>,
    long_cache_write: Option<Amount>,
    reasoning: Option<Amount>,
    search: Option<Amount>,
    #[serde(default)]
    tiers: BTreeMap<String, Amount>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        (amount.is_finite() && amount >= 0.0)
            .then_some(Self(amount))
            .ok_or("a price is a number of zero or more")
    }
}

fn amount_in(text: &str) -> Option<f64> {
    Some(Amount::try_from(text.parse::<f64>().ok()?).ok()?.0)
}

/// What is known beforehand of a call's cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pricing {
    Free,
    Known,
    Unknown,
}

/// How a reply was served. The default is the standard tier, anywhere.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Service {
    /// Empty for the standard one.
    pub tier: String,
    pub is_regional: bool,
}

/// A cost in US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Charge {
    pub dollars: f64,
    /// Some part had no rate of its own.
    pub is_estimated: bool,
}

impl Charge {
    pub fn add(&mut self, more: Self) {
        self.dollars += more.dollars;
        self.is_estimated |= more.is_estimated;
    }
}

impl From<Written> for Price {
    fn from(written: Written) -> Self {
        let given = |amount: Option<Amount>| amount.map(|amount| amount.0);
        let factors = written
            .tiers
            .into_iter()
            .map(|(tier, factor)| (tier.trim().to_lowercase(), factor.0));
        let more = More {
            factors: factors.collect(),
            search: given(written.search).map(SearchFee::EachSearch),
            ..More::default()
        };
        let usual = Rates {
            input: written.input.0,
            output: written.output.0,
            cached: given(written.cached),
            cache_write: given(written.cache_write),
            long_cache_write: given(written.long_cache_write),
            reasoning: given(written.reasoning),
        };
        Self::of(usual, more)
    }
}

impl Rates {
    const fn plain(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cached: None,
            cache_write: None,
            long_cache_write: None,
            reasoning: None,
        }
    }

    /// From the rates in the order of their fields, with commas between them.
    fn in_table(cell: &str) -> Option<Self> {
        let mut amounts = cell.split(',').map(amount_in);
        Some(Self {
            input: amounts.next()??,
            output: amounts.next()??,
            cached: amounts.next().flatten(),
            cache_write: amounts.next().flatten(),
            long_cache_write: amounts.next().flatten(),
            reasoning: amounts.next().flatten(),
        })
    }

    /// Each rate that it lacks stands to its input or output as that of `usual` does.
    fn filled_from(self, usual: Self) -> Self {
        let as_input = |rate: Option<f64>| Some(rate? * ratio(self.input, usual.input));
        let as_output = |rate: Option<f64>| Some(rate? * ratio(self.output, usual.output));
        Self {
            cached: self.cached.or(as_input(usual.cached)),
            cache_write: self.cache_write.or(as_input(usual.cache_write)),
            long_cache_write: self.long_cache_write.or(as_input(usual.long_cache_write)),
            reasoning: self.reasoning.or(as_output(usual.reasoning)),
            ..self
        }
    }

    fn of(self, usage: &Usage) -> Charge {
        let fresh = usage
            .input
            .saturating_sub(usage.cached)
            .saturating_sub(usage.cache_written);
        let written_for_long = usage.terms.long_cache_written.min(usage.cache_written);
        let reasoning = usage.reasoning.min(usage.output);
        let cache_write = self.cache_write.unwrap_or(self.input);
        let parts = [
            (fresh, self.input),
            (usage.cached, self.cached.unwrap_or(self.input)),
            (usage.cache_written - written_for_long, cache_write),
            (
                written_for_long,
                self.long_cache_write
                    .unwrap_or(cache_write * USUAL_LONG_CACHE_FACTOR),
            ),
            (usage.output - reasoning, self.output),
            (reasoning, self.reasoning.unwrap_or(self.output)),
        ];
        let millionths: f64 = parts
            .iter()
            .map(|(tokens, rate)| *tokens as f64 * rate)
            .sum();
        Charge {
            dollars: millionths / 1e6,
            is_estimated: written_for_long > 0 && self.long_cache_write.is_none(),
        }
    }
}

fn ratio(rate: f64, usual: f64) -> f64 {
    if usual > 0.0 { rate / usual } else { 1.0 }
}

impl Price {
    pub(crate) const FREE: Self = Self {
        usual: Rates::plain(0.0, 0.0),
        more: None,
    };

    fn of(usual: Rates, more: More) -> Self {
        Self {
            usual,
            more: (more != More::default()).then(|| Arc::new(more)),
        }
    }

    pub(crate) fn is_free(&self) -> bool {
        *self == Self::FREE
    }

    /// From the usual rates and any further parts, with semicolons between them. A part is
    /// `TIER>TOKENS:RATES`, `TIER*FACTOR` or `NAME=AMOUNT`.
    pub(crate) fn in_table(cell: &str) -> Option<Self> {
        let mut parts = cell.split(';');
        let usual = Rates::in_table(parts.next()?)?;
        let mut more = More::default();
        for part in parts {
            let (name, rest) = part.split_at(part.find(['>', '*', '='])?);
            match (name, rest.split_at(1)) {
                (tier, (">", band)) => {
                    let (above, rates) = band.split_once(':')?;
                    more.bands.push(Band {
                        tier: tier.to_owned(),
                        above: above.parse().ok()?,
                        rates: Rates::in_table(rates)?,
                    });
                }
                (tier, ("*", factor)) => {
                    more.factors.insert(tier.to_owned(), amount_in(factor)?);
                }
                ("regional", (_, factor)) => more.regional = amount_in(factor),
                ("search", (_, fee)) => more.search = amount_in(fee).map(SearchFee::EachSearch),
                ("search_once", (_, fee)) => more.search = amount_in(fee).map(SearchFee::EachReply),
                ("search_always", (_, fee)) => more.search = amount_in(fee).map(SearchFee::Always),
                _ => return None,
            }
        }
        Some(Self::of(usual, more))
    }

    /// From a listing's `pricing`. OpenRouter's is per token, and negative if it varies. Others'
    /// are per million.
    pub(crate) fn listed(pricing: &Value) -> Option<Self> {
        let amount = |names: &[&str]| {
            let amount = names.iter().find_map(|name| pricing.get(name))?;
            let amount = amount.as_f64().or_else(|| amount.as_str()?.parse().ok())?;
            Some(Amount::try_from(amount).ok()?.0)
        };
        let input = amount(&["prompt", "input"])?;
        let output = amount(&["completion", "output"])?;
        // Together lists zeros for the models that it rents by the hour.
        if pricing.get("prompt").is_none() && output == 0.0 {
            return None;
        }
        // No model costs $5,000 a million tokens, and none half a cent.
        let scale = if input.max(output) < 0.005 { 1e6 } else { 1.0 };
        let rate = |names: &[&str]| amount(names).map(|amount| amount * scale);
        // OpenRouter lists a zero for what a model has no rate for.
        let is_given = |amount: &f64| *amount > 0.0;
        let usual = Rates {
            cached: rate(&["input_cache_read", "cache_prompt", "cached_input"]),
            cache_write: rate(&["input_cache_write"]),
            long_cache_write: rate(&["input_cache_write_1h"]).filter(is_given),
            reasoning: rate(&["internal_reasoning"]).filter(is_given),
            ..Rates::plain(input * scale, output * scale)
        };
        let more = More {
            search: amount(&["web_search"])
                .filter(is_given)
                .map(SearchFee::EachSearch),
            ..More::default()
        };
        Some(Self::of(usual, more))
    }

    pub(crate) fn has_tier(&self, tier: &str) -> bool {
        self.tokens_on(tier, &Usage::default()).is_some()
    }

    /// Of the counts and the searches. `None` on a tier that has no rate.
    pub(crate) fn charge(&self, usage: &Usage, service: &Service) -> Option<Charge> {
        if self.is_free() {
            return Some(Charge::default());
        }
        let mut charge = self.tokens_on(&service.tier, usage)?;
        if service.is_regional {
            charge.dollars *= self
                .more
                .as_ref()
                .and_then(|more| more.regional)
                .unwrap_or(1.0);
        }
        let searches = f64::from(usage.terms.searches);
        charge.dollars += match self.more.as_ref().and_then(|more| more.search) {
            Some(SearchFee::EachSearch(fee)) => fee * searches,
            Some(SearchFee::EachReply(fee)) => fee * searches.min(1.0),
            Some(SearchFee::Always(fee)) => fee,
            None => {
                charge.is_estimated |= searches > 0.0;
                USUAL_SEARCH_FEE * searches
            }
        };
        Some(charge)
    }

    fn tokens_on(&self, tier: &str, usage: &Usage) -> Option<Charge> {
        let bands = self.more.as_ref().map_or(&[][..], |more| &more.bands);
        let band_on = |tier: &str| {
            let of_tier = bands.iter().filter(|band| band.tier == tier);
            of_tier
                .filter(|band| band.above == 0 || usage.input > band.above)
                .max_by_key(|band| band.above)
        };
        let long_band = band_on("");
        let standard = long_band.map_or(self.usual, |band| band.rates.filled_from(self.usual));
        if tier.is_empty() {
            return Some(standard.of(usage));
        }
        let Some(own) = band_on(tier) else {
            let mut charge = standard.of(usage);
            charge.dollars *= self.more.as_ref()?.factors.get(tier)?;
            return Some(charge);
        };
        if long_band.is_none_or(|long| long.above <= own.above) {
            return Some(own.rates.filled_from(standard).of(usage));
        }
        // The tier has no rates for so long a prompt. They are taken to rise as the standard ones do.
        let risen = Rates::plain(
            own.rates.input * ratio(standard.input, self.usual.input),
            own.rates.output * ratio(standard.output, self.usual.output),
        );
        Some(Charge {
            is_estimated: true,
            ..risen.filled_from(standard).of(usage)
        })
    }
}
