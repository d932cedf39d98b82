//! What tokens cost.

use crossdex_translate::Usage;
use serde::Deserialize;
use serde_json::Value;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Dollars,
    output: Dollars,
    /// The price of input, if these are not given.
    cached: Option<Dollars>,
    cache_write: Option<Dollars>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        (amount.is_finite() && amount >= 0.0)
            .then_some(Self(amount))
            .ok_or("a price is a number of zero or more")
    }
}

/// What is known beforehand of a call's cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pricing {
    Free,
    Known,
    Unknown,
}

impl Price {
    pub(crate) const FREE: Self = Self {
        input: Dollars(0.0),
        output: Dollars(0.0),
        cached: None,
        cache_write: None,
    };

    /// From input, output, cached input and cache writes, with commas between them.
    pub(crate) fn in_table(cell: &str) -> Option<Self> {
        let mut amounts = cell
            .split(',')
            .map(|amount| Dollars::try_from(amount.parse::<f64>().ok()?).ok());
        Some(Self {
            input: amounts.next()??,
            output: amounts.next()??,
            cached: amounts.next().flatten(),
            cache_write: amounts.next().flatten(),
        })
    }

    /// From a listing's `pricing`. OpenRouter's is per token, and negative if it varies. Others'
    /// are per million.
    pub(crate) fn listed(pricing: &Value) -> Option<Self> {
        let amount = |names: &[&str]| {
            let amount = names.iter().find_map(|name| pricing.get(name))?;
            Dollars::try_from(amount.as_f64().or_else(|| amount.as_str()?.parse().ok())?).ok()
        };
        let (input, output) = (
            amount(&["prompt", "input"])?,
            amount(&["completion", "output"])?,
        );
        // Together lists zeros for the models that it rents by the hour.
        if pricing.get("prompt").is_none() && output.0 == 0.0 {
            return None;
        }
        // No model costs $5,000 a million tokens, and none half a cent.
        let scaled = |Dollars(amount)| {
            Dollars(if input.0.max(output.0) < 0.005 {
                amount * 1e6
            } else {
                amount
            })
        };
        Some(Self {
            input: scaled(input),
            output: scaled(output),
            cached: amount(&["input_cache_read", "cache_prompt", "cached_input"]).map(scaled),
            cache_write: amount(&["input_cache_write"]).map(scaled),
        })
    }

    pub(crate) fn of(&self, usage: Usage) -> f64 {
        let fresh = usage
            .input
            .saturating_sub(usage.cached)
            .saturating_sub(usage.cache_written);
        let parts = [
            (fresh, self.input),
            (usage.cached, self.cached.unwrap_or(self.input)),
            (usage.cache_written, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        parts
            .iter()
            .map(|(tokens, price)| *tokens as f64 * price.0)
            .sum::<f64>()
            / 1e6
    }
}
