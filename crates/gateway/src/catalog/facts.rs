//! What is known about a model. Presets, the table, the provider's listing and the user each supply a
//! layer.

use std::num::NonZeroU64;
use std::sync::Arc;

use crossdex_translate::{Change, Effort, Quirks, Toolset, Wire};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::catalog::price::Price;
use crate::catalog::price::Pricing;

/// What one source says of a model. `None` means that it does not say.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    pub context_window: Option<NonZeroU64>,
    pub images: Option<bool>,
    /// Empty if the model has no effort setting.
    pub efforts: Option<Vec<Effort>>,
    pub max_output_tokens: Option<NonZeroU64>,
    /// The most that it can write. `max_output_tokens` is a cap that the user wants sent.
    #[serde(skip)]
    pub output_limit: Option<NonZeroU64>,
    pub price: Option<Price>,
    /// For providers that serve each model on one wire only.
    pub wire: Option<Wire>,
    pub toolset: Option<Toolset>,
    pub quirks: Quirks,
    pub changes: Vec<Change>,
    /// Models that take over, in this order.
    pub fallback: Option<Vec<String>>,
    pub extra_body: Map<String, Value>,
    /// OpenAI's own entry, for a model of the ChatGPT plan.
    #[serde(skip)]
    pub codex_entry: Option<Arc<Value>>,
}

impl Facts {
    pub fn pricing(&self) -> Pricing {
        match &self.price {
            None => Pricing::Unknown,
            Some(price) if price.is_free() => Pricing::Free,
            Some(_) => Pricing::Known,
        }
    }

    #[must_use]
    pub(crate) fn overlaid(self, top: &Self) -> Self {
        Self {
            context_window: top.context_window.or(self.context_window),
            images: top.images.or(self.images),
            efforts: top.efforts.clone().or(self.efforts),
            max_output_tokens: top.max_output_tokens.or(self.max_output_tokens),
            output_limit: top.output_limit.or(self.output_limit),
            wire: top.wire.or(self.wire),
            toolset: top.toolset.or(self.toolset),
            codex_entry: top.codex_entry.clone().or(self.codex_entry),
            changes: [self.changes, top.changes.clone()].concat(),
            price: top.price.clone().or(self.price),
            quirks: self.quirks.overlaid(top.quirks),
            fallback: top.fallback.clone().or(self.fallback),
            extra_body: self
                .extra_body
                .into_iter()
                .chain(top.extra_body.clone())
                .collect(),
        }
    }
}
