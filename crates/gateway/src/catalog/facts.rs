//! What is known about a model. Presets, the provider's listing and the user each supply a layer.

use std::num::NonZeroU64;

use crossdex_translate::{Effort, Quirks};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::catalog::price::Price;

/// What one source says of a model. `None` means that it does not say.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    pub context_window: Option<NonZeroU64>,
    pub images: Option<bool>,
    /// Empty if the model has no effort setting.
    pub efforts: Option<Vec<Effort>>,
    pub max_output_tokens: Option<NonZeroU64>,
    pub price: Option<Price>,
    pub quirks: Quirks,
    /// Models that take over, in this order.
    pub fallback: Option<Vec<String>>,
    pub extra_body: Map<String, Value>,
}

impl Facts {
    #[must_use]
    pub(crate) fn overlaid(self, top: &Self) -> Self {
        Self {
            context_window: top.context_window.or(self.context_window),
            images: top.images.or(self.images),
            efforts: top.efforts.clone().or(self.efforts),
            max_output_tokens: top.max_output_tokens.or(self.max_output_tokens),
            price: top.price.or(self.price),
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
