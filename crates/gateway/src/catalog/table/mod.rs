//! Facts about hosted models, for providers whose listing gives only ids.
//!
//! A table is sorted lines of tab-separated cells, so that a model is found without reading the rest.

mod litellm;

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crossdex_translate::{Effort, Quirk, Quirks};

pub use self::litellm::{SOURCE_URL, convert};
use crate::catalog::facts::Facts;
use crate::catalog::price::Price;

const BUILT_IN: &str = include_str!("../../../data/models.tsv");
const MOST_REMEMBERED: usize = 256;
/// A reseller that the table lacks is taken to serve a model as its maker does.
const MAKERS: [&str; 10] = [
    "anthropic",
    "openai",
    "gemini",
    "deepseek",
    "moonshot",
    "zai",
    "minimax",
    "xai",
    "mistral",
    "dashscope",
];

/// The built-in table, and the one from `crossdex models --update` if that is not older.
#[derive(Default)]
pub struct ModelTable {
    updated: String,
    /// By provider and id. Each request asks several times, and a model that is not there takes dozens of searches.
    found: Mutex<HashMap<(Option<String>, String), Facts>>,
}

impl ModelTable {
    pub fn with_update(updated: String) -> Self {
        // The first line holds the format and then the day.
        let heads = [&updated, BUILT_IN]
            .map(|table| table.lines().next().and_then(|head| head.rsplit_once(' ')));
        match heads {
            [Some((format, day)), Some((own_format, own_day))]
                if format == own_format && day >= own_day =>
            {
                Self {
                    updated,
                    ..Self::default()
                }
            }
            _ => Self::default(),
        }
    }

    pub(crate) fn facts(&self, provider: Option<&str>, id: &str) -> Facts {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        if found.len() >= MOST_REMEMBERED {
            found.clear();
        }
        // No listed id is longer, and a client may name any.
        let key = (provider.map(str::to_owned), format!("{id:.300}"));
        found
            .entry(key)
            .or_insert_with(|| self.look_up(provider, id))
            .clone()
    }

    /// A model that the provider's own rows lack gets the facts of its nearest kin, but not the price.
    fn look_up(&self, provider: Option<&str>, id: &str) -> Facts {
        let id = id.to_lowercase();
        let own = |id: &str| self.row(provider?, id);
        if let Some(facts) = own(&id).or_else(|| own(without_date(&id)?)) {
            return facts;
        }
        let name = id.rsplit('/').next().unwrap_or(&id);
        let name = name
            .rsplit_once("anthropic.")
            .map_or(name, |(_, name)| name);
        let families = std::iter::successors(Some(name), |name| {
            Some(&name[..name.rfind(['-', '.', '@', ':'])?])
        });
        let mut kin = families.filter(|family| {
            *family == name || family.contains(|letter: char| letter.is_ascii_digit())
        });
        let found = kin.find_map(|family| {
            own(family).or_else(|| MAKERS.iter().find_map(|maker| self.row(maker, family)))
        });
        Facts {
            price: None,
            wire: None,
            ..found.unwrap_or_default()
        }
    }

    fn row(&self, provider: &str, id: &str) -> Option<Facts> {
        let key = format!("{provider}/{id}");
        read(search(&self.updated, &key).or_else(|| search(BUILT_IN, &key))?)
    }
}

/// `gpt-5.5-2026-04-23` and `claude-opus-4-5@20251101` cost what their plain names do.
fn without_date(id: &str) -> Option<&str> {
    let (name, date) = id.split_at(id.rfind("-20").or(id.rfind("@20"))?);
    (date.len() > 8 && !date.contains(char::is_alphabetic)).then_some(name)
}

/// The cells after the key.
fn search<'t>(table: &'t str, key: &str) -> Option<&'t str> {
    let mut lines = table;
    while !lines.is_empty() {
        let start = lines.as_bytes()[..lines.len() / 2]
            .iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |end| end + 1);
        let (before, rest) = lines.split_at(start);
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        let (found, cells) = line.split_once('\t').unwrap_or((line, ""));
        lines = match key.cmp(found) {
            Ordering::Equal => return Some(cells),
            Ordering::Less => before,
            Ordering::Greater => after,
        };
    }
    None
}

fn read(cells: &str) -> Option<Facts> {
    let [window, output, images, efforts, thinking, wire, prices] =
        Vec::from_iter(cells.trim_end_matches('\r').split('\t'))
            .try_into()
            .ok()?;
    Some(Facts {
        context_window: window.parse().ok(),
        output_limit: output.parse().ok(),
        images: images.parse().ok(),
        efforts: (!efforts.is_empty())
            .then(|| efforts.split(',').filter_map(Effort::from_name).collect()),
        quirks: match thinking {
            "adaptive" => Quirks::default().with(Quirk::AdaptiveThinking),
            "budget" => Quirks::default().without(Quirk::AdaptiveThinking),
            "levels" => Quirks::default().without(Quirk::NoEffort),
            _ => Quirks::default(),
        },
        wire: wire.parse().ok(),
        price: Price::in_table(prices),
        ..Facts::default()
    })
}

#[cfg(test)]
mod tests {
    use crossdex_translate::Usage;
    use serde_json::json;

    use super::*;

    fn table(day: &str) -> ModelTable {
        let model = json!({
            "litellm_provider": "zai", "mode": "chat", "max_input_tokens": 300_000, "max_output_tokens": 9000,
            "reasoning_effort_levels": ["low", "max"], "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6,
            "input_cost_per_token_above_200k_tokens": 3e-6, "output_cost_per_token_above_200k_tokens": 4e-6,
        });
        ModelTable::with_update(
            convert(&json!({ "zai/Made-Up-7": model }).to_string(), day).unwrap(),
        )
    }

    #[test]
    fn every_built_in_row_is_found_and_read() {
        for line in BUILT_IN.lines().filter(|line| !line.starts_with('#')) {
            let (key, cells) = line.split_once('\t').unwrap();
            assert_eq!(search(BUILT_IN, key), Some(cells));
            let facts = read(cells).unwrap();
            assert_eq!(facts.price.is_none(), cells.ends_with('\t'), "{line}");
        }
    }

    #[test]
    fn price_goes_by_the_prompts_length_and_only_with_the_very_model() {
        let table = table("9999-01-01");
        let cost = |provider, id, input| {
            let usage = Usage {
                input,
                ..Usage::default()
            };
            let charge = table
                .facts(provider, id)
                .price?
                .charge(&usage, &Default::default());
            charge.map(|charge| charge.dollars)
        };
        assert_eq!(cost(Some("zai"), "made-up-7", 100_000), Some(0.1));
        assert_eq!(
            cost(Some("zai"), "made-up-7-2030-01-01", 250_000),
            Some(0.75)
        );
        for (provider, id) in [(None, "org/made-up-7"), (Some("zai"), "made-up-7.1-air")] {
            assert_eq!(cost(provider, id, 100_000), None);
            assert_eq!(
                table.facts(provider, id).efforts,
                Some(vec![Effort::Low, Effort::Max])
            );
        }
    }

    #[test]
    fn missing_effort_flag_is_filled_from_the_same_model_elsewhere() {
        let table = ModelTable::default();
        let has = |provider, id, effort| {
            table
                .facts(Some(provider), id)
                .efforts
                .unwrap()
                .contains(&effort)
        };
        assert!(
            has("openai", "gpt-5.6-luna", Effort::Max) && has("azure", "gpt-5.6-sol", Effort::Max)
        );
        assert!(has("gemini", "gemini-2.5-flash", Effort::None));
        assert!(
            !has("gemini", "gemini-2.5-pro", Effort::None) && !has("openai", "gpt-5", Effort::Max)
        );
    }

    #[test]
    fn update_that_is_older_than_the_binary_is_passed_over() {
        assert_eq!(
            table("2020-01-01").facts(Some("zai"), "made-up-7"),
            Facts::default()
        );
    }
}
